// Names outlast their binaries: in the cache against a rebuild, and in an archive for another host.
#include <filesystem>

#include "support/recording_data.h"
#include "support/report_rows.h"

using namespace test;

namespace {

// Builds work/app in place. Its sweep() faults on `swept` pages of `arena`, and steady() on 200 of
// `ledger`. `extra` comes first in the source, and so moves the code.
void build_sweeper(int swept, const std::string& extra = "", const std::string& compiler = "gcc",
                   const std::string& afterwards = "true") {
  std::filesystem::create_directory("work");
  write_file("work/app.c", extra + "\n#define SWEPT " + std::to_string(swept) + R"(
struct cell { long key, hits; char pad[4080]; };
struct cell arena[1001] __attribute__((aligned(4096))), ledger[201] __attribute__((aligned(4096)));
__attribute__((noinline)) void sweep(struct cell* cells, int count) {
  for (int i = 1; i <= count; i++) cells[i].hits = i;
}
__attribute__((noinline)) void steady(struct cell* cells, int count) {
  for (int i = 1; i <= count; i++) cells[i].key = i;
}
int prctl(int, long, long, long, long);
int main(void) { prctl(41 /* no huge pages */, 1, 0, 0, 0); sweep(arena, SWEPT); steady(ledger, 200); }
)");
  succeed({"sh", "-ec", "cd work; " + compiler + " -g -O1 app.c -o app; " + afterwards});
}

const std::string code_in_front =
    "int moved[5000];\nvoid unused(int at) { moved[at] = at * at; }\n";

Finished record_sweeper(const std::string& path, const Arguments& flags = {}) {
  return succeed(addrtop_cli + Arguments{"record", "--source", "faults", "-o", path} + flags +
                 Arguments{"--", "work/app"});
}

const Arguments sweepers_own{"--filter", "object == arena || object == ledger"};

json sweepers_names(const std::string& path) {
  const Arguments keys{"-i", path, "--by", "object,function,srcline,member"};
  return pick(any_report(keys + sweepers_own)["rows"],
              {"object", "function", "srcline", "member", "samples"});
}

const json names_of_1000 = rows_of({{"arena", "sweep", "app.c:6", "cell.hits", 1000},
                                    {"ledger", "steady", "app.c:9", "cell.key", 200}});

std::filesystem::path kept_binaries() {
  return std::filesystem::path(::secure_getenv("XDG_CACHE_HOME")) / "addrtop/binaries";
}

std::ptrdiff_t count_kept_binaries() {
  std::error_code missing;
  return std::distance(std::filesystem::directory_iterator(kept_binaries(), missing), {});
}

void make_archive(const std::string& from, const Arguments& flags = {}) {
  succeed(addrtop_cli + Arguments{"export", "--format", "archive", "-i", from} + flags);
}

void remove_sweeper_and_copies() {
  std::filesystem::remove_all("work");
  std::filesystem::remove_all(kept_binaries());
}

}  // namespace

TEST_CASE("a diff over a rebuild in place shows only what changed", "[diff]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  build_sweeper(1000);
  record_sweeper("addrtop.data");
  build_sweeper(100, code_in_front);
  record_sweeper("addrtop.data");

  const Arguments diff{"--diff", "addrtop.data.old", "addrtop.data", "--top", "0"};
  const json whole = any_report(diff);
  json rows = whole["rows"];
  const auto is_noise = [](const json& row) { return row["significant"] == false; };
  rows.erase(std::remove_if(rows.begin(), rows.end(), is_noise), rows.end());
  CHECK(pick(rows, {"object", "function", "most_changed_member", "delta"}) ==
        rows_of({{"arena", "sweep", "cell.hits", -900}}));
  CHECK(whole["unjudged_because"].is_null());

  // The edit has moved steady() down by two lines, which is no change of its cost.
  const json lines = any_report(diff + sweepers_own + Arguments{"--by", "object,srcline"})["rows"];
  for (const json& row : lines) {
    if (row["object"] == "ledger") CHECK(row["significant"] == false);
  }
  CHECK(lines.size() == 4);
}

TEST_CASE("a side whose build is gone is not judged", "[diff]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  build_sweeper(1000);
  record_sweeper("old", {"--no-buildid-cache"});
  CHECK(count_kept_binaries() == 0);
  build_sweeper(1000, code_in_front);
  record_sweeper("new");

  const json diff = any_report({"--diff", "old", "new"});
  CHECK_THAT(diff["unjudged_because"].get<std::string>(), contains("/app that it sampled is gone"));
  REQUIRE(diff["rows"].size() > 2);
  for (const json& row : diff["rows"]) CHECK(row["significant"] == false);
  CHECK(
      run(addrtop_cli + Arguments{"report", "--diff", "old", "new", "--fail-above", "5"}).status ==
      1);
}

TEST_CASE("the offsets of a stripped program are not compared over a rebuild", "[diff]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  build_sweeper(1000, "", "gcc", "strip app");
  record_sweeper("old");
  build_sweeper(1000, code_in_front, "gcc", "strip app");
  record_sweeper("new");
  const json rows = any_report({"--diff", "old", "new", "--by", "function", "--top", "0"})["rows"];
  CHECK(std::ranges::count(pick(rows, {"function"}), json{"app+?"}) == 1);
  for (const json& row : rows) CHECK(row["significant"] == false);
}

TEST_CASE("every form of build keeps its names, in the cache and in an archive", "[diff][export]") {
  NEEDS_ROOT();
  const auto [compiler, afterwards] = GENERATE(table<std::string, std::string>({
      {"gcc -Wl,--build-id=none", "true"},
      {"gcc", "objcopy --only-keep-debug app dbg; strip app; objcopy --add-gnu-debuglink=dbg app"},
      {"gcc -gsplit-dwarf", "true"},
      {"gcc -gdwarf-4 -gsplit-dwarf", "dwp -e app; rm *.dwo"},
      {"gcc", "cp app twin; dwz -m shared app twin"},
  }));
  CAPTURE(compiler, afterwards);
  const ScratchFolder folder;
  build_sweeper(1000, "", compiler, afterwards);
  record_sweeper("old");
  build_sweeper(100, code_in_front, compiler, afterwards);
  CHECK(sweepers_names("old") == names_of_1000);
  make_archive("old");
  remove_sweeper_and_copies();
  CHECK(sweepers_names("addrtop.archive") == names_of_1000);
}

TEST_CASE("a program that is stripped after its run keeps its names", "[diff]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  build_sweeper(1000);
  record_sweeper("old");
  succeed({"strip", "work/app"});
  CHECK(sweepers_names("old") == names_of_1000);
}

TEST_CASE("record keeps one private copy of a build, and none of the system's", "[diff]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  build_sweeper(1000);
  record_sweeper("one");
  CHECK_THAT(record_sweeper("two").err, !contains("binaries"));
  REQUIRE(count_kept_binaries() == 1);
  const std::filesystem::path copy = *std::filesystem::directory_iterator(kept_binaries());
  CHECK(read_file(copy) == read_file("work/app"));
  using std::filesystem::perms;
  CHECK(std::filesystem::status(kept_binaries()).permissions() == perms::owner_all);
  CHECK(std::filesystem::status(copy).permissions() == (perms::owner_read | perms::owner_write));
}

TEST_CASE("a full cache drops the copy that was used longest ago", "[diff]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string cache = kept_binaries();
  // The files are holes, and take no room.
  succeed({"sh", "-ec",
           "umask 77; mkdir -p $0; cd $0; truncate -s 2G older newer; touch -a -d 2001-01-01 older",
           cache});
  build_sweeper(1000);
  record_sweeper("run");
  CHECK(count_kept_binaries() == 2);
  CHECK(std::filesystem::exists(cache + "/newer"));
}

TEST_CASE("a binary that is too large to keep is named, and the run succeeds", "[diff]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  build_sweeper(1000, "", "gcc", "truncate -s 3G app");
  CHECK_THAT(record_sweeper("run").err, contains("/app would take its names"));
  CHECK(count_kept_binaries() == 0);
}

TEST_CASE("an archive reports as its recording did, once the binaries are gone", "[export]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  build_sweeper(1000);
  record_sweeper("run", {"-g"});
  const auto everything_in = [](const std::string& path) {
    const std::string fields = "time,ip,addr,object,field,member,function,srcline,caller,latency";
    json whole = any_report({"-i", path, "--top", "0"});
    return json{whole["rows"], whole["totals"], whole["warnings"], trace(fields, {"-i", path}),
                succeed(addrtop_cli + Arguments{"export", "--format", "folded", "-i", path}).out};
  };
  const json expected = everything_in("run");
  make_archive("run");
  make_archive("run", {"-o", "ledger", "--filter", "object == ledger"});
  remove_sweeper_and_copies();

  CHECK(sweepers_names("run").empty());
  CHECK(sweepers_names("addrtop.archive") == names_of_1000);
  CHECK((everything_in("addrtop.archive") == expected));
  CHECK(sweepers_names("ledger") == json::array({names_of_1000[1]}));
  CHECK_THAT(shell("cat addrtop.archive | " + addrtop_cli[0] + " report -i - --by member").out,
             contains("cell.hits"));
  make_archive("addrtop.archive", {"-o", "again"});
  CHECK(sweepers_names("again") == names_of_1000);
  // What an archive brings is not trusted, and so is kept nowhere.
  CHECK(count_kept_binaries() == 0);
}

TEST_CASE("an archive's malformed files are damage, and leave nothing behind", "[export]") {
  using namespace by_hand;
  const ScratchFolder folder;
  const auto with_file = [](const std::string& name, std::uint64_t size, const std::string& frame) {
    constexpr std::uint32_t embedded_file = 7;
    write_file("archive", file_start() +
                              chunk(embedded_file, sized(name) + varint(size) + varint(0) + frame) +
                              chunk(end, CountsSoFar{}.bytes()));
    return any_report({"-i", "archive"})["complete"];
  };
  CHECK(with_file("planted", 5, zstd_frame("hello")) == true);
  CHECK(with_file("longer than it says", 4, zstd_frame("hello")) == false);
  CHECK(with_file("not packed", 5, "hello") == false);
  CHECK(with_file(std::string(300, 'x'), 5, zstd_frame("hello")) == false);
  CHECK(with_file("large piece", 1 << 30, zstd_frame(std::string(3 << 20, 'x'))) == false);
  CHECK(std::distance(std::filesystem::directory_iterator("."), {}) == 1);
}
