// Finding where functions, blocks and instructions begin.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>

#include "decode/carried_code.h"
#include "support/decoding.h"

using namespace test::decoding;

namespace {

std::optional<ElfFile> open_code() {
  return ElfFile::from(rings::UniqueFd(::open("code", O_RDONLY)), ElfFile::Access::never_mapped);
}

}  // namespace

TEST_CASE("arm64 code needs no file, since its instructions have one width", "[timer]") {
  const auto [bytes, here] = assemble("aarch64", {"ldr x0, [x1, #8]; here: ret"})[0];
  at_machine machine = machine_at(here, 0);
  std::memcpy(&machine.code[AT_CODE_WORDS_BEFORE], bytes.data(), bytes.size());
  NamePool names;
  const ProcessTable nothing_mapped(names);
  RecipeWriter writer(nothing_mapped, Isa::arm64);
  CHECK(describe_following(writer.ways_for(1, machine, true), machine) ==
        "inferred load 8 at 0x20008 by +0");
  machine.is_32_bit = 1;
  CHECK(describe_following(writer.ways_for(1, machine, true), machine) == "unsupported by +4");
}

TEST_CASE("functions are found without symbols, and jumps from their cold parts count", "[timer]") {
  const test::ScratchFolder folder;
  test::write_file("code.s", R"(.intel_syntax noprefix
    .cfi_startproc; jc 2f; mov al, [rbx]; 1: mov al, [rcx]; ret; .cfi_endproc
    .cfi_startproc; 2: jmp 1b; .cfi_endproc; nop
  )");
  REQUIRE(test::shell("clang --target=x86_64-linux-gnu -c code.s && mold -s -e 0x400000 "
                      "--section-start=.text=0x400000 code.o -o code")
              .status == 0);
  Binary binary(open_code().value());
  DecodedFunctions functions(binary);
  const auto describe_at = [&functions](u64 ip) {
    const FunctionCode* function = functions.function_at(ip);
    return function == nullptr ? "" : describe_following(ways_to(*function, ip), machine_at(ip, 0));
  };
  CHECK(describe_at(code_base + 4) == "branch-target load 1 at 0x20000 by +2");
  CHECK(describe_at(code_base + 6) == "exact load 1 at 0x30000 by +4");
  CHECK(describe_at(code_base + 9).empty());

  SECTION("and a damaged file gives a function that holds the address, or none") {
    const std::string whole = test::read_file("code");
    std::mt19937 random(1);
    for (int round = 0; round < 200; ++round) {
      std::string damaged =
          whole.substr(0, round % 10 == 0 ? random() % whole.size() + 1 : whole.size());
      for (std::size_t i = 0; i < damaged.size() / 100; ++i)
        damaged[random() % damaged.size()] = static_cast<char>(random());
      test::write_file("code", damaged);
      auto file = open_code();
      if (!file) continue;
      Binary damaged_binary(std::move(*file));
      DecodedFunctions found(damaged_binary);
      const FunctionCode* function = found.function_at(code_base + 4);
      CHECK((function == nullptr || function->contains(code_base + 4)));
      if (function != nullptr) ways_to(*function, code_base + 4);
    }
  }
}

TEST_CASE("a symbol serves for the code that lies beyond its entry in .eh_frame", "[timer]") {
  const test::ScratchFolder folder;
  test::write_file("code.s", R"(.intel_syntax noprefix
    .type f, @function; f: .cfi_startproc; nop; .cfi_endproc; mov al, [rbx]; ret; .size f, . - f
  )");
  REQUIRE(test::shell("clang --target=x86_64-linux-gnu -c code.s && mold -e 0x400000 "
                      "--section-start=.text=0x400000 code.o -o code")
              .status == 0);
  Binary binary(open_code().value());
  DecodedFunctions functions(binary);
  for (const auto& [offset, size] : {std::pair{0U, 1U}, {3U, 4U}, {0U, 1U}}) {
    const FunctionCode* function = functions.function_at(code_base + offset);
    REQUIRE(function != nullptr);
    CHECK(function->bytes().size() == size);
  }
}

TEST_CASE("code without a file is decoded from where decodings agree", "[timer]") {
  // Both loads end in the same four bytes, the first of which is once a prefix and once a number.
  const auto pieces =
      assemble("x86_64", {".fill 32, 1, 0x90; mov rax, [r8 + 8]; here: ret",
                          ".fill 32, 1, 0x90; mov eax, 0x49000000; mov eax, [rax + 8]; here: ret",
                          ".fill 32, 1, 0; here: ret"});
  const auto describe_carried = [](const Assembled& piece) {
    at_machine machine = machine_at(piece.here, 0);
    const u64 first = at_code_start(piece.here) - code_base;
    std::memcpy(machine.code, &piece.bytes[first], piece.bytes.size() - first);
    return describe_following(ways_from_carried_code(Isa::x86_64, machine, Mode::user), machine);
  };
  CHECK(describe_carried(pieces[0]) == "inferred load 8 at 0x110008 by +32");
  CHECK(describe_carried(pieces[1]) == "inferred load 4 at 0x49000008 by +37");
  CHECK(describe_carried(pieces[2]) == "no-boundaries by +32");

  // Two decodings that both reach the end, and never meet before it.
  const std::array<u8, 8> apart{0xb8, 0x90, 0x90, 0x90, 0xb0, 0x90, 0xc3};
  CHECK_FALSE(agreed_start(Isa::x86_64, apart, 6));
}

TEST_CASE("a JIT's code is read from its process, with the jumps that lead far", "[timer]") {
  // From anywhere but its start, the function's first instruction hides the comparison.
  const Assembled code = assemble(
      "x86_64", {".fill 60, 1, 0xcc; .byte 0x48, 0xb8; cmp [rbx], al; je 1f; .fill 80, 1, 0x90; "
                 "ret; 1: here: ret"})[0];
  const u64 here = code.here;
  const u32 hidden = GENERATE(0U, 2U);
  alignas(4096) static std::array<u8, 4096> memory;
  std::ranges::copy(code.bytes, memory.begin());
  std::fill_n(&memory[60], 2 - hidden, 0xcc);
  const auto start = reinterpret_cast<u64>(memory.data());
  const auto pid = static_cast<u32>(::getpid());
  NamePool names;
  ProcessTable processes(names);
  processes.apply({.pid = pid, .start = start, .length = memory.size(), .protection = PROT_EXEC});
  RecipeWriter writer(processes, Isa::x86_64);
  at_machine machine = machine_at(start + here - code_base, AT_ZERO);
  const auto describe = [&](bool has_code) {
    std::memcpy(machine.code, &memory[at_code_start(here) - code_base], sizeof machine.code);
    const std::string text = describe_following(writer.ways_for(pid, machine, has_code), machine);
    return text.substr(0, text.find(" by"));
  };
  if (hidden != 0) {
    CHECK(describe(true) == "unknown-predecessor");
    writer.note_functions(
        {.kind = ProcessEvent::Kind::symbol, .pid = pid, .start = start + 62, .length = 100});
  }
  CHECK(describe(true) == "inferred load 1 at 0x20000");
  CHECK(describe(false) == "no-boundaries");
  // The JIT writes `mov al, [rcx]` over the ret.
  memory[here - code_base - 2] = 0x8a;
  memory[here - code_base - 1] = 0x01;
  machine.conditions = 0;
  CHECK(describe(true) == "inferred load 1 at 0x30000");
}

TEST_CASE("a function is cut into blocks at its jumps and their targets", "[timer]") {
  const auto [bytes, here] = assemble("aarch64", {"here: cbz x0, 2f; 1: bl .+400; subs x0, x0, #1; "
                                                  "b.ne 1b; b 2f; nop; 2: ret"})[0];
  const FunctionCode function(Isa::arm64, here, bytes);
  std::ostringstream text;
  for (u32 block = 0; block < function.blocks().size(); ++block) {
    for (const auto& edge : function.predecessors(block)) text << edge.from << ' ';
    text << '[' << function.blocks()[block].first << '-' << function.blocks()[block].last << ']';
    for (const auto& edge : function.successors(block)) text << ' ' << edge.to;
    text << "; ";
  }
  CHECK(text.str() == "[0-0] 1 4; 0 1 [1-3] 1 2; 1 [4-4] 4; [5-5]; 0 2 [6-6]; ");
}
