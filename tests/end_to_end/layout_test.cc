// report --layout. The compiler judges each proposal: it is pasted into the program and built.
#include <set>

#include "support/browser.h"
#include "support/made_up_run.h"
#include "support/report_rows.h"
#include "support/visited_items.h"

using namespace test;

namespace {

namespace items = visited_items;

json layout_of_item() { return items::rows_of({"--layout", "Item"}).at(0); }

json field_named(const json& layout, const std::string& name) {
  for (const json& member : layout["members"]) {
    if (member["name"] == name) return member;
  }
  FAIL("no member " << name << " in " << layout.dump(1));
  return {};
}

json proposal_of(const json& layout, const std::string& kind) {
  for (const json& proposal : layout["proposals"]) {
    if (proposal["kind"] == kind) return proposal;
  }
  FAIL("no proposal " << kind << " in " << layout.dump(1));
  return {};
}

std::string pasted(const json& proposal) {
  std::string text;
  for (const json& line : proposal["declaration"]) text += line.get<std::string>() + '\n';
  return text;
}

std::set<std::string> layout_advice() {
  std::set<std::string> given;
  const json result = report();
  for (const json& advice : result["advice"]) {
    const std::string kind = advice["kind"];
    if (kind == "reorder" || kind == "split")
      given.insert(kind + " " + advice["subject"].get<std::string>());
  }
  return given;
}

void check_hot_members_adjoin(const json& layout) {
  std::set<int> offsets;
  for (const char* name : {"id", "price", "stock"})
    offsets.insert(field_named(layout, name)["offset"].get<int>());
  CHECK(*offsets.rbegin() - *offsets.begin() <= 16);
}

}  // namespace

TEST_CASE("a layout has the offsets, the holes and the use of each member",
          "[layout][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  items::build("gcc", items::scattered, "(item->id + item->price + item->stock++)");
  CHECK(items::record() == 248);
  const json layout = items::rows_of({"--layout"}).at(0);
  CHECK(layout["type"] == "Item");
  CHECK(layout["size"] == 248);
  CHECK(layout["declared_at"] == "item.h:1");
  CHECK(layout["share"] > 0.4);
  const std::vector<std::tuple<std::string, int, int, int, int, bool>> expected{
      {"id", 0, 8, 0, 0, true},      {"name", 8, 100, 4, 0, false},
      {"price", 112, 8, 0, 1, true}, {"note", 120, 120, 0, 1, false},
      {"flag", 240, 1, 3, 3, false}, {"stock", 244, 4, 0, 3, true}};
  REQUIRE(layout["members"].size() == expected.size());
  double shares = 0;
  for (std::size_t index = 0; index < expected.size(); ++index) {
    const json& member = layout["members"][index];
    const auto& [name, offset, size, hole, line, is_used] = expected[index];
    CHECK(json::array({member["name"], member["offset"], member["size"], member["hole_after"],
                       member["line"], member["used"]}) ==
          json::array({name, offset, size, hole, line, is_used}));
    shares += member["share"].get<double>();
    if (member["samples"] == 0) continue;
    CHECK(member["threads"] == 1);
    CHECK(member["functions"] == json::array({"visit_items"}));
    CHECK(member["latency_mean"].is_null());
    CHECK((member["writes"] > 0) == (name == "stock"));
  }
  CHECK(shares == Approx(1).margin(0.001));

  const std::string table = succeed(addrtop_cli + Arguments{"report", "--layout"}).out;
  for (const char* part :
       {"Item (item.h:1): 248 bytes, 7 of them in holes", "char name[100]", "(hole)",
        "--- line 3 ---", "reorder: Put id, price and stock of Item next to each other"})
    CHECK_THAT(table, contains(part));
  const auto rows = parse_table(
      succeed(addrtop_cli + Arguments{"report", "--layout", "--format", "csv"}).out, ',');
  CHECK(rows.at(2).at("declaration") == "long price");

  const Finished unknown = run(addrtop_cli + Arguments{"report", "--layout", "Iten"});
  CHECK(unknown.status == 2);
  CHECK_THAT(unknown.err,
             contains("no sample falls on a type 'Iten'") && contains("can draw are Item"));
  CHECK(items::rows_of({"--layout", "struct Item"}).size() == 1);
}

TEST_CASE("advice on a layout is given for many objects, and ends once it is followed",
          "[layout][statistical]") {
  NEEDS_ROOT();
  using Given = std::set<std::string>;
  const std::string compiler = GENERATE("gcc", "clang++");
  const ScratchFolder folder;
  items::build(compiler, items::scattered);
  items::record(64);
  CHECK(layout_advice().empty());
  items::record();
  CHECK(layout_advice() == Given{"reorder Item", "split Item"});
  const json layout = layout_of_item();
  const json order = proposal_of(layout, "reorder");
  CHECK(order["lines_before"] >= 2.8);
  CHECK(order["lines_after"] <= 1.3);

  items::build(compiler, pasted(order));
  CHECK(items::record() == order["size"]);
  check_hot_members_adjoin(layout_of_item());
  CHECK(layout_advice() == Given{"split Item"});

  items::build(compiler, pasted(proposal_of(layout, "split")));
  CHECK(items::record() == 24);
  CHECK(layout_advice().empty());
}

TEST_CASE("small objects are to be split only where they are read in order",
          "[layout][statistical]") {
  NEEDS_ROOT();
  const bool is_in_order = GENERATE(false, true);
  const ScratchFolder folder;
  items::build(
      "gcc", "struct Item { long id; char name[40]; };",
      is_in_order ? "items[(state + visit) & (count - 1)].id; random = state + visit" : "item->id");
  items::record(1 << 21);
  CHECK(layout_advice().contains("split Item") == is_in_order);
}

TEST_CASE("members that different threads write are not brought together",
          "[layout][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  write_file("app.c", R"(#include <pthread.h>
#include <stdlib.h>
struct Link { long received; char peer[120]; long sent; char host[120]; long step; } *links;
#define COUNT(member, random) \
  for (long turn = 0; turn < 10000000; ++turn) { \
    random = random * 6364136223846793005UL + 1; \
    struct Link* link = &links[random >> 47]; \
    __atomic_fetch_add(&link->member, link->step, 0); \
  }
void* receive(void* none) { unsigned long random = 1; COUNT(received, random) return none; }
void* send(void* none) { unsigned long random = 2; COUNT(sent, random) return none; }
int main(int count, char** words) {
  links = calloc(1 << 17, sizeof *links);
  pthread_t other;
  pthread_create(&other, 0, words[1][0] == 's' ? send : receive, 0);
  receive(0);
  return pthread_join(other, 0);
})");
  succeed({"gcc", "-O2", "-g", "app.c", "-o", "app"});
  for (const std::string other : {"send", "receive"}) {
    succeed(addrtop_cli +
            Arguments{"record", "--source", "timer", "-F", "3900", "--", "./app", other});
    CHECK(items::rows_of({"--layout", "Link"}).at(0)["proposals"].empty() == (other == "send"));
  }
}

TEST_CASE("a proposal declares each member with the type that it had", "[layout]") {
  NEEDS_ROOT();
  const std::string compiler = GENERATE("g++", "clang++", "g++ -gdwarf-4 -fdebug-types-section");
  const std::string others = R"(#include <array>
#include <atomic>
#include <cstdint>
#include <map>
#include <string>
#include <type_traits>
namespace shop { enum class Tier : char { low }; struct Empty {}; struct Base { int kind; virtual void f() {} }; }
)";
  const std::string members = R"( : shop::Base {
  long id;
  const char* const names[3] = {};
  volatile std::uint16_t grid[2][5];
  int (*compare)(const void*, Item&, ...);
  char (*window)[7];
  long Item::*cursor;
  void (Item::*method)(int);
  std::map<long, std::string> index;
  std::array<short, 3> sizes;
  unsigned low : 3;
  unsigned high : 9;
  shop::Tier tier;
  shop::Empty empty;
  long price;
  union { float ratio; std::int8_t bytes[4]; };
  alignas(32) std::atomic<int> users;
  mutable unsigned long long cache;
  static int instances;
  char note[200];
  int stock;
 private:
  double hidden;
};)";
  const ScratchFolder folder;
  // A class with virtual functions is in DWARF only where an object of it is made.
  items::build(compiler, others + "struct Item" + members + "\nItem made;", items::scattered_visit,
               "Item");
  items::record();
  const json order = proposal_of(layout_of_item(), "reorder");
  std::string checks = "#define Item Old\nstruct Old" + members + "\n#undef Item\n";
  for (const char* name : {"id", "names", "grid", "window", "index", "sizes", "low", "high", "tier",
                           "empty", "ratio", "bytes", "users", "cache", "note", "kind"})
    checks += std::string("static_assert(std::is_same_v<decltype(Item::") + name +
              "), decltype(Old::" + name + ")>);\n";
  checks +=
      R"(static_assert(std::is_same_v<decltype(Item::compare), int (*)(const void*, Item&, ...)>);
static_assert(std::is_same_v<decltype(Item::cursor), long Item::*>);
static_assert(std::is_same_v<decltype(Item::method), void (Item::*)(int)>);
static_assert(alignof(Item) == 32);
template <typename T> concept Shows = requires(T t) { t.hidden; };
static_assert(!Shows<Item>);
)";
  INFO(pasted(order));
  items::build(compiler,
               others + pasted(order) + checks +
                   "static_assert(sizeof(Item) == " + order["size"].dump() + ");",
               items::scattered_visit, "Item");
}

TEST_CASE("a C struct keeps its header first and its flexible array last", "[layout]") {
  NEEDS_ROOT();
  const std::string header = "struct header { int kind; };\nenum colour { red };\n";
  const ScratchFolder folder;
  items::build("gcc", header + R"(typedef struct {
  struct header base; char name[100]; long id; enum colour colour; void (*done)(void); char note[120];
  long price; char more[90]; _Atomic int stock; char text[];
} Item;)",
               items::scattered_visit, "Item");
  items::record();
  const json order = proposal_of(layout_of_item(), "reorder");
  const json& lines = order["declaration"];
  CHECK(lines[0] == "typedef struct {");
  CHECK(lines[1] == "  struct header base;");
  CHECK(lines[lines.size() - 2] == "  char text[];");
  items::build("gcc -Werror=strict-prototypes", header + pasted(order), items::scattered_visit,
               "Item");
  CHECK(items::record() == order["size"]);
}

TEST_CASE("nothing is proposed for a packed struct or a union", "[layout]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const auto [declaration, type, reason] = GENERATE(table<std::string, std::string, std::string>(
      {{"struct __attribute__((packed)) Item { char c; long id; char a[100]; long price; char "
        "b[99]; int stock; };",
        "struct Item", "packed"},
       {"union Item { char all[256]; struct { long id; char a[100]; long price; char b[100]; int "
        "stock; }; };",
        "union Item", "union"}}));
  items::build("gcc", declaration, items::scattered_visit, type);
  items::record();
  const json layout = layout_of_item();
  CHECK(layout["proposals"].empty());
  CHECK_THAT(layout["note"], contains(reason));
  CHECK(layout_advice().empty());
}

TEST_CASE("proposals are in Rust and in Go for their programs", "[layout]") {
  NEEDS_ROOT();
  const auto [tool, suffix, declaration, command] =
      GENERATE(table<std::string, std::string, std::string, std::string>(
          {{"rustc", "rs",
            "#[repr(C)] struct Item { id: i64, name: [u8; 100], next: Option<Box<Item>>, price: "
            "i64, note: [[u16; 6]; 10], stock: i32 }",
            "rustc --edition=2021 -Copt-level=3 -g visit.rs -o app"},
           {"go", "go",
            "type Item struct { id int64; name [100]byte; next *Item; price int64; tags "
            "map[string]*Item; note [15]uint64; stock int32 }",
            "go build -o app visit.go item.go"}}));
  SKIP_UNLESS(shell("command -v " + tool).status == 0, tool + " is not installed");
  const ScratchFolder folder;
  const auto build = [suffix = suffix, command = command](const std::string& text) {
    items::copy_source("visit." + suffix);
    write_file("item." + suffix, (suffix == "go" ? "package main\n" : "") + text);
    succeed({"sh", "-ec", command});
  };
  build(declaration);
  items::record();
  const json order = proposal_of(layout_of_item(), "reorder");
  INFO(pasted(order));
  build(pasted(order));
  CHECK(items::record() == order["size"]);
  check_hot_members_adjoin(layout_of_item());
}

TEST_CASE("members that threads share falsely get padding, and no other order",
          "[layout][statistical]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const auto build = [](const std::string& declaration) {
    items::copy_source("count_apart.cc");
    write_file("item.h", "#include <atomic>\n" + declaration);
    succeed({"g++", "-std=c++20", "-O2", "-g", "-pthread", "-I",
             paths::source_folder + std::string("/tests/workloads"), "count_apart.cc", "-o",
             "app"});
  };
  build(
      "struct Item { int id; std::atomic<long> sent; std::atomic<long> received; char name[20]; "
      "};");
  items::record();
  const json layout = layout_of_item();
  CHECK(layout["proposals"].size() == 1);
  const json padding = proposal_of(layout, "pad");
  CHECK_THAT(pasted(padding),
             contains(") std::atomic<long> received;") && contains("\n  std::atomic<long> sent;"));
  build(pasted(padding));
  CHECK(items::record() == padding["size"]);
  CHECK(field_named(layout_of_item(), "received")["offset"].get<int>() % 64 == 0);
  CHECK(items::rows_of({"--sharing"}).empty());
}

TEST_CASE("--layout says why it has nothing to draw", "[layout]") {
  const ScratchFolder folder;
  MadeUpRun().mapping(100, 0x10000, 0x1000, "data").tick({.addr = 0x10000}, 50).save();
  CHECK_THAT(succeed(addrtop_cli + Arguments{"report", "--layout"}).out,
             contains("No sample falls on a struct or class of the program's own."));
  CHECK(items::rows_of({"--layout"}).empty());
}

TEST_CASE("the page has a type's layout, the code that waits and the working set",
          "[layout][html][statistical]") {
  NEEDS_ROOT();
  NEEDS_CHROMIUM();
  const ScratchFolder folder;
  items::build("gcc", items::scattered);
  items::record();
  const json seen = ask_browser(report_text({"--format", "html"}), R"js(
      const layout = all("#layouts details")[0];
      const within = (selector) => [...layout.querySelectorAll(selector)].map((each) => each.textContent);
      return {members: within("tr:not(.remark) td:nth-child(3)"), remarks: within(".remark"),
              declaration: within("pre")[0], code: texts("#annotation details")[0],
              working_set: texts("#working-set tbody tr")[0]};)js");
  CHECK(seen["members"] == json{"long id", "char name[100]", "long price", "char note[120]",
                                "char flag", "int stock"});
  CHECK(seen["remarks"] ==
        json{"a hole of 4 bytes", "cache line 1", "cache line 3", "a hole of 3 bytes"});
  CHECK(seen["declaration"].get<std::string>() + '\n' ==
        pasted(proposal_of(layout_of_item(), "reorder")));
  CHECK_THAT(seen["code"], contains("sum += VISIT;") && contains("Item.price"));
  CHECK_THAT(seen["working_set"], contains("app") && contains("MiB"));
}
