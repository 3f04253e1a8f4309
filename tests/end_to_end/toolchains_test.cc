// The names of what programs write, from each compiler and each form of debug information. A write
// is to a page of its own, so it faults.
#include <csignal>
#include <filesystem>
#include <set>

#include "support/addrtop.h"

namespace test {
namespace {

struct WrittenNames {
  std::set<std::string> rows;  // the values of each, with spaces between them
  std::string warnings;
};

void run_script(const std::string& script) { succeed({"sh", "-ec", script}); }

WrittenNames names_written_by(const Arguments& command, const std::string& fields,
                              const std::string& filter) {
  const Arguments program =
      Arguments{"env", "XDG_CACHE_HOME=" + std::filesystem::current_path().string()} + addrtop_cli;
  succeed(program + Arguments{"record", "--source", "faults", "-o", "r.data", "--"} + command);
  const Finished traced = succeed(program + Arguments{"trace", "-i", "r.data", "--format", "csv",
                                                      "--fields", fields, "--filter", filter});
  WrittenNames names{{}, traced.err};
  const std::vector<std::string> lines = split(traced.out, '\n');
  for (std::size_t number = 1; number < lines.size(); ++number) {
    std::string row;
    bool is_quoted = false;
    for (const char letter : lines[number]) {
      is_quoted = is_quoted != (letter == '"');
      if (letter != '"' && letter != '\r') row += letter == ',' && !is_quoted ? ' ' : letter;
    }
    if (!row.empty()) names.rows.insert(row);
  }
  return names;
}

using NameSet = std::set<std::string>;

WrittenNames names_in_two_units(const std::string& compiler, const std::string& afterwards) {
  write_file("cell.h", "struct Cell { long key, hits; char pad[8176]; };\nextern Cell arena[4];\n");
  write_file("main.cc", "#include \"cell.h\"\nvoid sweep(Cell*);\nint main() { sweep(arena); }\n");
  write_file("core.cc",
             "#include \"cell.h\"\nCell arena[4];\nvoid dropped(Cell* cell) { cell->key = 1; }\n"
             "static inline void put(Cell* cell) { cell->hits = 1; }\n"
             "void sweep(Cell* cells) { put(cells + 2); }\n");
  run_script(compiler + " -g -O1 main.cc core.cc -o app; " + afterwards);
  return names_written_by({"./app"}, "field,function,srcline,member", "object == arena");
}

TEST_CASE("every form of DWARF gives lines, fields and types", "[names]") {
  NEEDS_ROOT();
  const std::string package = "llvm-dwp *.dwo -o app.dwp; rm *.dwo";
  const std::string fold = " -ffunction-sections -Wl,--gc-sections,--icf=all";
  const auto [compiler, afterwards] = GENERATE_COPY(table<std::string, std::string>({
      {"g++ -gdwarf-4 -gsplit-dwarf", "true"},
      {"g++ -gdwarf-5 -gsplit-dwarf -gz -fdebug-types-section", "true"},
      {"clang++ -gdwarf-5 -gsplit-dwarf", "true"},
      {"g++ -gdwarf-4 -gsplit-dwarf", "dwp -e app; rm *.dwo"},
      {"clang++ -gdwarf-5 -gsplit-dwarf -ffunction-sections", package},
      {"g++ -gdwarf-4 -fdebug-types-section", "true"},
      {"clang++ -gdwarf-5 -fdebug-types-section", "true"},
      {"g++", "cp app twin; dwz -m shared app twin"},
      {"g++ -fuse-ld=gold" + fold, "true"},
      {"clang++ -fuse-ld=mold" + fold, "true"},
  }));
  CAPTURE(compiler, afterwards);
  const ScratchFolder folder;
  const WrittenNames names = names_in_two_units(compiler, afterwards);
  CHECK(names.rows == NameSet{"arena[2].hits put core.cc:4 Cell.hits"});
  CHECK_THAT(names.warnings, !contains("cannot read"));
}

TEST_CASE("a form of DWARF that cannot be read is named, and the symbols remain", "[names]") {
  NEEDS_ROOT();
  const auto [compiler, afterwards, told] = GENERATE(table<std::string, std::string, std::string>({
      {"g++ -gsplit-dwarf", "rm *core.dwo", "core.dwo is missing"},
      {"g++ -gdwarf-4 -gsplit-dwarf -fdebug-types-section", "dwp -e app; rm *.dwo", "type units"},
      {"g++", "cp app twin; dwz -m shared app twin; rm shared", "shared, which is missing"},
      {"g++", "cp app twin; dwz -5 -m shared app twin", ".debug_sup"},
  }));
  CAPTURE(compiler, afterwards);
  const ScratchFolder folder;
  const WrittenNames names = names_in_two_units(compiler, afterwards);
  REQUIRE(names.rows.size() == 1);
  CHECK(names.rows.begin()->starts_with("arena+0x4008 "));
  CHECK_THAT(names.warnings, contains(told) && !contains("debug information for"));
}

TEST_CASE("the symbols in .gnu_debugdata name a stripped program", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const WrittenNames names =
      names_in_two_units("g++",
                         "objcopy --only-keep-debug app mini; strip -g mini; xz mini; "
                         "strip app; objcopy --add-section .gnu_debugdata=mini.xz app");
  REQUIRE(names.rows.size() == 1);
  CHECK(names.rows.begin()->starts_with("arena+0x4008 sweep "));
}

TEST_CASE("Fortran's fields have its indexes, modules and common blocks", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  write_file("app.f90", R"(module shop
  type cell
    integer(8) :: pad(1023), hits
  end type
  type shelf
    integer(8) :: before(1024)
    real, pointer :: items(:)
    integer(8) :: after(1024)
  end type
  type(cell) :: grid(3, -1:2)
  type(shelf) :: top
contains
  subroutine sweep
    integer(8) :: heads(2000), sums(2000)
    common /totals/ heads, sums
    grid(2, 1)%hits = 1
    sums(900) = 1
    nullify(top%items)
  end subroutine
end module
program main
  use shop
  call sweep
end program
)");
  run_script("gfortran -g app.f90 -o app");
  CHECK(names_written_by({"./app"}, "field", "function == shop::sweep").rows ==
        NameSet{"shop::grid(2,1)%hits", "totals_%sums(900)", "shop::top%items"});
}

TEST_CASE("Rust's fields and inlined functions leave out its library", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  write_file("shop.rs", R"(use std::sync::atomic::{AtomicU64, Ordering};
#[repr(C)] pub struct Tally([u64; 2000], AtomicU64, [u64; 2000]);
#[repr(C)] pub struct Cart { tally: Tally }
static CART: Cart = Cart { tally: Tally([0; 2000], AtomicU64::new(0), [0; 2000]) };
trait Count { fn add(&self); }
impl Count for Tally { #[inline(always)] fn add(&self) { self.1.store(1, Ordering::SeqCst); } }
fn main() { unsafe { std::ptr::read_volatile(&&CART) }.tally.add(); }
)");
  run_script("rustc -O -g shop.rs -o app");
  CHECK(names_written_by({"./app"}, "field,function,srcline", "object == shop::CART").rows ==
        NameSet{"shop::CART.tally.1 <shop::Tally as shop::Count>::add shop.rs:6"});
}

TEST_CASE("Go's fields leave out its library", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  write_file("app.go", R"(package main
import "sync/atomic"
var cells [3]struct { pad [4000]int64; hits atomic.Int64 }
func main() { cells[1].hits.Store(1) }
)");
  run_script("HOME=$PWD CGO_ENABLED=0 go build app.go");
  CHECK(names_written_by({"./app"}, "field", "object == main.cells")
            .rows.contains("main.cells[1].hits"));
}

TEST_CASE("statics of one name in different files have different names", "[names]") {
  NEEDS_ROOT();
  const auto [build, first, second] = GENERATE(table<std::string, std::string, std::string>({
      {"gcc a.c b.c", "a.c", "b.c"},
      {"clang -fuse-ld=mold a.c b.c", "a.c", "b.c"},
      {"g++ -fuse-ld=gold a.c b.c", "a.c", "b.c"},
      {"gcc -flto a.c b.c", "#1", "#2"},
      {"mkdir old; mv b.c old/a.c; gcc a.c old/a.c", "a.c#1", "a.c#2"},
  }));
  INFO(build);
  const ScratchFolder folder;
  const auto unit = [](const std::string& name, const std::string& index) {
    return "static volatile long counter[4096];\nstatic void work(void) { counter[" + index +
           "] = 1; }\nvoid " + name + "(void) { work(); }\n";
  };
  write_file("a.c", unit("one", "2000") + "void two(void);\nint main(void) { one(); two(); }\n");
  write_file("b.c", unit("two", "2001"));
  run_script(build + " -g -o app");
  const auto row = [](const std::string& index, const std::string& file) {
    return "counter (" + file + ") counter[" + index + "] (" + file + ") work (" + file + ")";
  };
  const std::string fields = "object,field,function";
  CHECK(names_written_by({"./app"}, fields, "object == counter && function == work").rows ==
        NameSet{row("2000", first), row("2001", second)});
  CHECK(names_written_by({"./app"}, fields, "object == \"counter (" + second + ")\"").rows ==
        NameSet{row("2001", second)});
}

TEST_CASE("statics of one name differ in `member`, and where they are inlined everywhere",
          "[names]") {
  NEEDS_ROOT();
  const auto [build, first, second] = GENERATE(table<std::string, std::string, std::string>({
      {"gcc a.c b.c", "a.c", "b.c"},
      {"clang a.c b.c", "a.c", "b.c"},
      {"g++ a.c b.c", "a.c", "b.c"},
      {"gcc -DFIRST=noinline a.c b.c", "a.c", "b.c"},
      {"mkdir old; mv b.c old/a.c; gcc a.c old/a.c", "a.c#1", "a.c#2"},
  }));
  INFO(build);
  const ScratchFolder folder;
  const auto unit = [](const std::string& name, const std::string& attribute) {
    return "#ifndef " + attribute + "\n#define " + attribute + " always_inline\n#endif\n" +
           "static volatile long counter[4096];\n__attribute__((" + attribute +
           ")) static inline void work(int at) { counter[at] = 1; }\n"
           "void " +
           name + "(int at) { static volatile long own[4096]; work(at); own[at] = 2; }\n";
  };
  write_file("a.c", unit("one", "FIRST") +
                        "void two(int);\nint main(int count, char** words) {\n"
                        "  void (*volatile first)(int) = one; first(2000 + count); two(2000); }\n");
  write_file("b.c", unit("two", "SECOND"));
  run_script(build + " -O2 -g -o app");
  const auto row = [](const std::string& file) {
    return "counter[] (" + file + ") work (" + file + ")";
  };
  CHECK(names_written_by({"./app"}, "member,function", "member == \"counter[]\"").rows ==
        NameSet{row(first), row(second)});
  CHECK(names_written_by({"./app"}, "function",
                         "member == \"one::own[]\" || member == \"two::own[]\"")
            .rows == NameSet{"one", "two"});
}

TEST_CASE("programs with one build id have a copy each in the cache", "[names]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  // Each is deleted before it is sampled, so only a copy can tell its names.
  write_file("app.c",
             "#include <stdio.h>\nvolatile char table[1 << 16];\n"
             "int main(void) { puts(\"ready\"); fflush(stdout); while (getchar() > 0) {\n"
             "  table[1 << 15] = 1; puts(\"written\"); fflush(stdout); } }\n");
  const Arguments program =
      Arguments{"env", "XDG_CACHE_HOME=" + std::filesystem::current_path().string()} + addrtop_cli;
  for (const std::string name : {"one", "two"}) {
    run_script("gcc app.c -Wl,--build-id=0x0011223344556677 -Dtable=table_" + name + " -o " + name);
    Process target({"./" + name});
    target.wait_for("ready");
    std::filesystem::remove(name);
    Process recording(program + Arguments{"record", "--source", "faults", "-o", name + ".data",
                                          "-p", target.pid_text()});
    recording.wait_for("source faults");
    target.send_line();
    target.wait_for("written");
    recording.signal(SIGINT);
    REQUIRE(recording.finish().status == 0);
  }
  for (const std::string name : {"one", "two"}) {
    CHECK_THAT(
        succeed(program + Arguments{"trace", "-i", name + ".data", "--fields", "object"}).out,
        contains("table_" + name));
  }
}

TEST_CASE("programs with one build id and one path, in different containers, have their own names",
          "[names]") {
  NEEDS_ROOT();
  SKIP_UNLESS(run({"unshare", "-m", "true"}).status == 0, "cannot make namespaces");
  const ScratchFolder folder;
  // Each stays until its copy is in the cache, where only its own table's name can be found.
  write_file("app.c",
             "#include <stdlib.h>\nvolatile char table[1 << 16];\n"
             "int main(int count, char** words) { table[1 << 15] = 1;\n"
             "  return count > 1 ? system(words[1]) : 0; }\n");
  write_file("contain",
             "mount -t tmpfs none box; cp $1 box/app\n"
             "box/app \"for i in \\$(seq 300); do grep -rqs table_$1 addrtop && break; sleep 0.05; "
             "done\"\n");
  run_script(
      "mkdir box; for name in one two six; do gcc app.c -Wl,--build-id=0x0011223344556677 "
      "-Dtable=table_$name -o $name; done");
  std::string script = "unshare -m sh -e contain one; unshare -m sh -e contain two";
  NameSet expected{"table_one", "table_two"};
  SECTION("with nothing at that path on the host") {}
  SECTION("with a third at that path on the host") {
    run_script("cp six box/app");
    script = "box/app; " + script;
    expected.insert("table_six");
  }
  CHECK(names_written_by({"sh", "-ec", script}, "object",
                         "object == table_one || object == table_two || object == table_six")
            .rows == expected);
}

}  // namespace
}  // namespace test
