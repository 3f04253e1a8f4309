// The names of code from each compiler and linker. objdump tells where the code is.
#include <sys/mman.h>

#include <fstream>
#include <regex>

#include "binary/elf_file.h"
#include "binary/mapped_file.h"
#include "support/addrtop.h"
#include "symbols/named_processes.h"

namespace {

// A file that is mapped at address 0, so that an ip is an offset in it.
class MappedProgram {
 public:
  explicit MappedProgram(const std::string& file) {
    named_.table().apply(
        {.pid = 1,
         .length = std::filesystem::file_size(file),
         .protection = PROT_EXEC,
         .name = std::filesystem::absolute(file),
         .build_id = addrtop::ElfFile::from(addrtop::open_regular_file(file))->id()});
  }

  // The innermost function, and its line if it has one.
  std::string place_of(std::uint64_t offset) {
    const addrtop::Frame frame = named_.table().frames(1, offset).front();
    const auto text = [this](addrtop::u32 name) {
      return std::string(named_.table().names().text(name));
    };
    if (!frame.file) return text(frame.function.value());
    return text(frame.function.value()) + " " +
           std::filesystem::path(text(*frame.file)).filename().string() + ":" +
           std::to_string(frame.line);
  }

 private:
  addrtop::NamedProcesses named_;
};

void build_by_script(const std::string& script) { test::succeed({"sh", "-ec", script}); }

// The offset in the file of the first function that matches a pattern.
std::uint64_t offset_by_objdump(const std::string& file, const std::string& function,
                                const std::string& options = "-d") {
  const std::string listing = test::succeed({"objdump", "-F", options, file}).out;
  std::smatch found;
  REQUIRE(std::regex_search(listing, found,
                            std::regex(" <" + function + R"(> \(File Offset: (0x\w+)\):)")));
  return test::number(found[1]);
}

}  // namespace

TEST_CASE("a stub of the PLT has the name of its target", "[names]") {
  const test::ScratchFolder folder;
  const std::string flags = GENERATE("-fuse-ld=bfd", "-fuse-ld=bfd -Wl,-z,now,-z,ibtplt",
                                     "-fuse-ld=gold", "-fuse-ld=mold");
  INFO(flags);
  std::ofstream("app.c")
      << "#include <unistd.h>\nint main(void) { return getpid() + getuid() + getgid(); }\n";
  build_by_script("gcc app.c -o whole " + flags + "; strip -o app whole");
  MappedProgram program("app");
  for (const std::string target : {"getpid", "getuid", "getgid"}) {
    const std::uint64_t stub = offset_by_objdump("whole", target + "[@$]plt");
    CHECK(program.place_of(stub) == target + "@plt");
    CHECK(program.place_of(stub + 15) == target + "@plt");
  }
}

TEST_CASE("the lines of a function that the linker has dropped name no live code", "[names]") {
  const test::ScratchFolder folder;
  const std::string build = GENERATE("gcc -gdwarf-4 -fuse-ld=gold", "gcc -gdwarf-5 -fuse-ld=bfd",
                                     "clang -gdwarf-5 -fuse-ld=mold");
  INFO(build);
  std::ofstream source("app.c");
  source << "volatile int sink;\nint main(void) { sink = 1; sink = 2; return sink; }\nvoid "
            "dropped(void) {\n";
  for (int line = 0; line < 1500; ++line) source << "sink = " << line << ";\n";
  source << "}" << std::endl;
  build_by_script(build + " -g -ffunction-sections -Wl,--gc-sections app.c -o app");
  MappedProgram program("app");
  const std::uint64_t start = offset_by_objdump("app", "main");
  for (std::uint64_t offset = start; offset < start + 24; ++offset)
    CHECK(program.place_of(offset) == "main app.c:2");
}

TEST_CASE("DWARF is read however it is compressed", "[names]") {
  const test::ScratchFolder folder;
  const std::string method = GENERATE("zlib", "zlib-gnu", "zstd");
  INFO(method);
  std::ofstream("app.c") << "#include <stdio.h>\nint main(void) { return fileno(stdin); }\n";
  build_by_script("gcc -g app.c -o app; objcopy --compress-debug-sections=" + method + " app");
  CHECK(MappedProgram("app").place_of(offset_by_objdump("app", "main")) == "main app.c:2");
}

TEST_CASE("a stripped Go program keeps its functions and lines", "[names]") {
  const test::ScratchFolder folder;
  std::ofstream("app.go")
      << "package main\ntype Tally struct{ hits int }\n//go:noinline\n"
         "func (t *Tally) Add() { t.hits++ }\nfunc main() { new(Tally).Add() }\n";
  build_by_script("HOME=$PWD CGO_ENABLED=0 go build -o whole app.go; strip -o app whole");
  MappedProgram program("app");
  CHECK(program.place_of(offset_by_objdump("whole", R"(main\.\(\*Tally\)\.Add)",
                                           "--disassemble=main.(*Tally).Add")) ==
        "main.(*Tally).Add app.go:4");
  CHECK(program.place_of(offset_by_objdump("whole", R"(main\.main)", "--disassemble=main.main") +
                         4) == "main.main app.go:5");
}
