// Root writes where other users can write too, and reads paths that a target has chosen.
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "support/leftovers.h"
#include "support/named_faults.h"
#include "support/perf_data.h"
#include "support/sanitizers.h"

using namespace test;
using namespace test::names;

namespace {

namespace fs = std::filesystem;

void prepare(const std::string& script, const Arguments& arguments = {}) {
  succeed(Arguments{"sh", "-ec", script, "sh"} + arguments);
}

// "shared" is like /tmp, "vault" is root's, and 4242 is the stranger.
class SharedFolder : ScratchFolder {
 public:
  SharedFolder() {
    write_file("input", PerfData().sample({.time = 1}).pipe());
    prepare("chmod 755 .; mkdir -m 1777 shared; mkdir vault; printf precious > vault/out");
  }
  static void check_vault() {
    CHECK(names_in("vault") == std::set<std::string>{"out"});
    CHECK(read_file("vault/out") == "precious");
  }
};

const std::vector<Arguments> writers{
    addrtop_cli + Arguments{"record", "--source", "faults", "--path", "mmap", "--duration", "1ms",
                            "-p", std::to_string(::getpid()), "-o"},
    addrtop_cli + Arguments{"report", "-i", "input", "-o"},
    addrtop_cli + Arguments{"export", "-i", "input", "--format", "pprof", "-o"}};

void check_planted(const Finished& finished) {
  CHECK(finished.status == 1);
  CHECK_THAT(finished.err, contains("may have planted") && contains("\n  fix: "));
}

void check_private(const std::string& path) {
  struct stat status {};
  REQUIRE(::lstat(path.c_str(), &status) == 0);
  CHECK(status.st_mode == (S_IFREG | 0600));
  CHECK(status.st_uid == 0);
  CHECK(status.st_nlink == 1);
  CHECK(status.st_size > 0);
}

// A FIFO that tells whether anyone has opened it. It holds up no reader that does.
class Tripwire {
 public:
  explicit Tripwire(const std::string& path) {
    fs::remove(path);
    REQUIRE(::mkfifo(path.c_str(), 0600) == 0);
    ends_ = ::open(path.c_str(), O_RDWR | O_CLOEXEC);
    REQUIRE(::inotify_add_watch(events_, path.c_str(), IN_OPEN) >= 0);
  }
  Tripwire(const Tripwire&) = delete;
  Tripwire& operator=(const Tripwire&) = delete;
  ~Tripwire() {
    ::close(ends_);
    ::close(events_);
  }

  [[nodiscard]] bool was_opened() const {
    std::array<char, 4096> events{};
    return ::read(events_, events.data(), events.size()) > 0;
  }

 private:
  int ends_ = -1;
  int events_ = ::inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
};

}  // namespace

TEST_CASE("no output goes through a planted link to a folder", "[security]") {
  NEEDS_ROOT();
  const SharedFolder folder;
  prepare(
      "cd shared; ln -s ../vault link; mkdir theirs; ln -s ../../vault theirs/link;"
      "ln -s theirs to-theirs; chown -h 4242 link theirs theirs/link to-theirs;"
      "ln -s link ours; ln -s ../vault ../roots; ln -P ../roots hard");
  const std::string around_dev = "/dev/.." + fs::current_path().string() + "/shared/link/out";
  for (const std::string& path :
       Arguments{"shared/link/out", "shared/link/new", "shared/theirs/link/out",
                 "shared/to-theirs/out", "shared/ours/out", "shared/hard/out", around_dev}) {
    CAPTURE(path);
    for (const Arguments& writer : writers) check_planted(run(writer + Arguments{path}));
  }
  SharedFolder::check_vault();
}

TEST_CASE("a planted link in the place of an output or its .old is replaced", "[security]") {
  NEEDS_ROOT();
  const SharedFolder folder;
  const std::string plant = GENERATE("ln -s ../vault/out", "ln vault/out", "ln -s /dev/null");
  CAPTURE(plant);
  for (const Arguments& writer : writers) {
    prepare("rm -f shared/*; for name in out out.old; do " + plant +
            " shared/$name; done; find shared -type l -exec chown -h 4242 {} +");
    CHECK(run(writer + Arguments{"shared/out"}, [] { ::umask(0); }).status == 0);
    check_private("shared/out");
    SharedFolder::check_vault();
  }
}

TEST_CASE("no output goes into a planted FIFO or device", "[security]") {
  NEEDS_ROOT();
  const SharedFolder folder;
  prepare("mkfifo shared/fifo; chown 4242 shared/fifo; mknod null c 1 3; ln null shared/device");
  for (const Arguments& writer : writers) {
    for (const char* path : {"shared/fifo", "shared/device"})
      check_planted(run(writer + Arguments{path}));
  }
}

TEST_CASE("the user's own links, pipes and devices serve as outputs", "[security]") {
  NEEDS_ROOT();
  const SharedFolder folder;
  const Arguments& reporting = writers[1];
  const std::string expected = succeed(reporting + Arguments{"-"}).out;
  prepare(
      "mkdir real; ln -s ../real shared/ours; ln -s $PWD/real shared/invokers; mkdir -p home/v2;"
      "ln -s v2 home/current; chown -hR 4242 home; chown -h 4343 shared/invokers");
  const std::string through_proc = "/proc/self/root" + fs::current_path().string() + "/real/c";
  for (const auto& [path, place] :
       std::map<std::string, std::string>{{"shared/ours/a", "real/a"},
                                          {"shared/invokers/b", "real/b"},
                                          {through_proc, "real/c"},
                                          {"shared/ours/../real/./d", "real/d"},
                                          {"home/current/e", "home/v2/e"}}) {
    succeed(Arguments{"env", "SUDO_UID=4343"} + reporting + Arguments{path});
    CHECK(read_file(place) == expected);
  }
  for (const char* script : {"\"$@\" /dev/stdout", "\"$@\" /dev/stdout | cat",
                             "\"$@\" /dev/fd/3 3>&1 | cat", "\"$@\" /proc/self/fd/1 | cat",
                             "mkfifo shared/fifo; \"$@\" shared/fifo & cat shared/fifo"}) {
    CHECK(succeed(Arguments{"sh", "-c", script, "sh"} + reporting).out == expected);
  }
  succeed(reporting + Arguments{"/dev/null"});
  CHECK(fs::is_character_file("/dev/null"));
  CHECK_THAT(run(Arguments{"sh", "-c", "\"$@\" /dev/fd/3 3>file", "sh"} + reporting).err,
             contains("the file's own name"));
  prepare("ln -s loop loop");
  CHECK_THAT(run(reporting + Arguments{"loop/out"}).err, contains("Too many levels"));
}

TEST_CASE("an output arrives by a rename, and is closed under its name", "[security]") {
  NEEDS_ROOT();
  const SharedFolder folder;
  fs::create_directory("watched");
  const std::string name = GENERATE(std::string("out"), std::string(255, 'x'));
  const int watch = ::inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
  ::inotify_add_watch(watch, "watched", IN_MOVED_TO | IN_CLOSE_WRITE);
  succeed(writers[1] + Arguments{"watched/" + name});
  alignas(inotify_event) std::array<char, 4096> bytes{};
  const ssize_t size = ::read(watch, bytes.data(), bytes.size());
  ::close(watch);
  std::vector<std::uint32_t> told;
  for (const char* next = bytes.data(); next < bytes.data() + size;) {
    const auto* event = reinterpret_cast<const inotify_event*>(next);
    if (event->name == name) told.push_back(event->mask);
    next += sizeof *event + event->len;
  }
  CHECK(told == std::vector<std::uint32_t>{IN_MOVED_TO, IN_CLOSE_WRITE});
}

TEST_CASE("without /proc, an output is still private and leaves no temporary file", "[security]") {
  NEEDS_ROOT();
  NEEDS_PLAIN_BUILD("a sanitizer needs /proc");
  SKIP_UNLESS(run({"unshare", "-m", "true"}).status == 0, "cannot make namespaces");
  const SharedFolder folder;
  succeed(Arguments{"unshare", "-m", "sh", "-ec", "mount -t tmpfs none /proc; \"$@\"", "sh"} +
          writers[1] + Arguments{"vault/out"});
  check_private("vault/out");
  CHECK(names_in("vault") == std::set<std::string>{"out", "out.old"});
}

TEST_CASE("the agent's spool is not made behind a planted link", "[security]") {
  NEEDS_ROOT();
  const SharedFolder folder;
  prepare("ln -s ../vault shared/link; chown -h 4242 shared/link");
  const Process target({"cat"});
  check_planted(run(addrtop_cli + Arguments{"agent", "--listen", "127.0.0.1:0", "--source",
                                            "faults", "--duration", "10ms", "-p", target.pid_text(),
                                            "--spool", "shared/link/spool"}));
  SharedFolder::check_vault();
}

TEST_CASE("copies of binaries are private, and go only into a folder of our own", "[security]") {
  NEEDS_ROOT();
  const SharedFolder folder;
  prepare("cp $1 app", {paths::workload});
  Process target({"./app", "pages", "1", "1", "wait"});
  target.wait_for("ready");
  fs::remove("app");
  const auto record_with_cache = [&target] {
    const std::string variable = "XDG_CACHE_HOME=" + fs::absolute("shared").string();
    return run(Arguments{"env", variable} + record_faults +
                   Arguments{"--path", "mmap", "--duration", "1ms", "-p", target.pid_text()},
               [] { ::umask(0); })
        .err;
  };
  for (const char* plant :
       {"ln -s ../vault addrtop", "mkdir addrtop; ln -s ../../vault addrtop/binaries",
        "mkdir -p addrtop/binaries"}) {
    prepare("cd shared; rm -rf addrtop; " + std::string(plant) + "; chown -hR 4242 addrtop");
    CHECK_THAT(record_with_cache(), contains("warning: cannot copy"));
    SharedFolder::check_vault();
    CHECK(shell("find shared -type f").out.empty());
  }
  fs::remove_all("shared/addrtop");
  CHECK_THAT(record_with_cache(), contains("holds copies"));
  for (const char* each : {"shared/addrtop", "shared/addrtop/binaries"})
    CHECK(fs::status(each).permissions() == fs::perms::owner_all);
  const auto copies = names_in("shared/addrtop/binaries");
  REQUIRE(copies.size() == 1);
  check_private("shared/addrtop/binaries/" + *copies.begin());

  prepare("rm -r shared/addrtop/binaries; mkdir disk; ln -s ../../disk shared/addrtop/binaries");
  CHECK_THAT(record_with_cache(), contains("holds copies"));
  CHECK(names_in("disk") == copies);
}

TEST_CASE("no path in a binary or its DWARF opens a FIFO", "[security]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  write_file("app.c", "struct { long first, rest[9999]; } big; int main() { big.rest[5000] = 1; }");
  // Returns whether the member is named, as only DWARF can.
  const auto has_field = [] {
    record_truth({"./app"});
    return succeed(addrtop_cli + Arguments{"trace", "-i", "addrtop.data", "--filter",
                                           "object == big", "--format", "csv", "--fields", "field"})
               .out.find("big.rest[5000]") != std::string::npos;
  };
  const std::string link_to_trap = R"(printf '%s/trap\0%020d' "$PWD" 7 > link;)";
  const Tripwire trap("trap");
  SECTION("in the place of a .dwo file") {
    prepare("gcc -g -gsplit-dwarf -c app.c; gcc -o app app.o");
    CHECK(has_field());
    prepare("ln -sf trap app.dwo");
    CHECK(!has_field());
  }
  SECTION("as shared DWARF, under a section name that only libdw knows") {
    SKIP_UNLESS(shell("command -v dwz").status == 0, "dwz is not installed");
    prepare("gcc -g -o app app.c; cp app twin; dwz -m shared app twin;" + link_to_trap +
            "objcopy -R .gnu_debugaltlink --add-section .zgnu_debugaltlink=link app");
    CHECK(!has_field());
  }
  CHECK(!trap.was_opened());
}

TEST_CASE("a debug link to a terabyte of holes is not read", "[security]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  prepare(
      "objcopy --only-keep-debug $1 app.debug; strip -o app $1;"
      "objcopy --add-gnu-debuglink=app.debug app; truncate -s 1T app.debug",
      {program("gcc4")});
  const std::string truth = record_truth({"./app"});
  CHECK_THAT(pair_up(truth, trace_names().out).at(0).traced.at("function"), contains("app+0x"));
}

TEST_CASE("under sudo, --allocs runs a command's own loader as the invoking user", "[security]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  write_file("loader.c", R"(#include <fcntl.h>
    int main(int count, char** words) { return count == 3 && creat("listed", 0600) < 0; })");
  write_file("app.c", "int main() {}");
  prepare("gcc -static -o loader loader.c; gcc -o app app.c -Wl,--dynamic-linker=$PWD/loader");
  run(Arguments{"env", "SUDO_UID=4242", "SUDO_GID=4242"} + record_faults +
      Arguments{"--allocs", "--", "./app"});
  struct stat status {};
  REQUIRE(::stat("listed", &status) == 0);
  CHECK(status.st_uid == 4242);
}
