// The encodings come from clang's assembler, and the expected addresses from the instructions'
// text.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <random>
#include <sstream>

#include "decode/carried_code.h"
#include "decode/function_code.h"
#include "decode/recipe_writer.h"
#include "model/vocabulary.h"
#include "support/catch.h"
#include "support/process.h"

namespace {

using namespace addrtop;
using namespace addrtop::decode;

constexpr u64 code_base = 0x400000;
constexpr u64 kernel_half = 0xffff'ffff'8000'0000;

struct Assembled {
  std::vector<u8> bytes;
  u64 here;  // the address of the label of that name
};

// One for each of `sources`, which may use the local labels 1 to 6.
std::vector<Assembled> assemble(const std::string& target,
                                const std::vector<std::string>& sources) {
  const test::ScratchFolder folder;
  constexpr std::size_t slot = 256;
  std::string text = target == "aarch64" ? ".arch armv8.4-a+sve\n" : ".intel_syntax noprefix\n";
  for (std::string source : sources) {
    source.replace(source.find("here:"), 5, "8:");
    text += ".long 8f - 7f, 9f - 7f\n7: " + source + "\n9:\n.balign " + std::to_string(slot) + "\n";
  }
  test::write_file("code.s", text);
  const auto assembled =
      test::shell("clang --target=" + target + "-linux-gnu -c code.s && objcopy -I elf" +
                  (target == "i386" ? "32" : "64") + "-little -O binary -j .text code.o code.bin");
  INFO(assembled.err);
  REQUIRE(assembled.status == 0);
  const std::string all = test::read_file("code.bin");
  REQUIRE(all.size() == slot * sources.size());
  std::vector<Assembled> results;
  for (const char* next = all.data(); results.size() < sources.size(); next += slot) {
    std::array<u32, 2> here_and_size{};
    std::memcpy(&here_and_size, next, sizeof here_and_size);
    results.push_back({{next + 8, next + 8 + here_and_size[1]}, code_base + here_and_size[0]});
  }
  return results;
}

// Register N of perf's numbering holds (N + 1) * 0x10000, but for the two that test the upper half.
at_machine machine_at(u64 ip, u32 conditions) {
  at_machine machine{};
  for (u64 number = 0; number < AT_REGISTER_IP; ++number)
    machine.registers[number] = (number + 1) << 16;
  machine.registers[20] = 0x5'ffff'fffe;          // r12 and x20
  machine.registers[21] = 0x2a00'0000'0000'1000;  // r13 and x21
  machine.registers[AT_REGISTER_IP] = ip;
  machine.registers[AT_REGISTER_FS] = 0x7000'0000;
  machine.conditions = conditions;
  machine.has_reread = 1;
  return machine;
}

// As in "exact load 8 at 0x20008 by +4", which ends with the instruction's place in the code.
// Memory that is read again holds its own address, plus 2^32 + 2^31.
std::string describe_following(const Ways& ways, at_machine machine) {
  at_recipe recipe{};
  recipe.ways = ways;
  at_make_cut(&ways.cut, &machine);
  for (int i = AT_MOST_REREADS - 1; i >= 0; --i) {
    if (ways.reread_widths[i] == 0) continue;
    const u64 word = at_address_of(&ways.rereads[i], 0, &machine) + 0x1'8000'0000;
    machine.registers[AT_REGISTER_REREAD + i] = word & ~u64{0} >> (64 - 8 * ways.reread_widths[i]);
  }
  Sample sample{};
  sample.ip = machine.registers[AT_REGISTER_IP];
  at_follow_recipe(&recipe, &machine, &sample);
  std::ostringstream text;
  text << word_for(recovery_words, u64{1} << at_recovery_of(&sample));
  constexpr std::array operations{"", " load", " store", " load+store", " prefetch"};
  text << operations.at(sample.op);
  if (at_width_of(&sample) != 0) text << ' ' << at_width_of(&sample);
  if (has(sample, AT_HAS_ADDR)) text << " at 0x" << std::hex << sample.addr << std::dec;
  text << " by +" << sample.ip % code_base;
  return text.str();
}

std::optional<ElfFile> open_code() {
  return ElfFile::from(rings::UniqueFd(::open("code", O_RDONLY)), ElfFile::Access::never_mapped);
}

struct DecodingCase {
  std::string source;
  std::string expected;
  u32 conditions = 0;
};

void check_decoding(Isa isa, const std::string& target, const std::vector<DecodingCase>& cases,
                    Mode mode = Mode::user) {
  std::vector<std::string> sources;
  sources.reserve(cases.size());
  for (const DecodingCase& each : cases) {
    const bool has_label = each.source.find("here:") != std::string::npos;
    sources.push_back(each.source + (has_label ? "" : "; here:") + " ; ret");
  }
  const std::vector<Assembled> assembled = assemble(target, sources);
  for (std::size_t i = 0; i < cases.size(); ++i) {
    INFO(cases[i].source);
    const auto& [bytes, here] = assembled[i];
    const u64 side = mode == Mode::kernel ? kernel_half : 0;
    const Ways ways = ways_to(FunctionCode(isa, side + code_base, bytes), side + here, mode);
    CHECK(describe_following(ways, machine_at(side + here, cases[i].conditions)) ==
          cases[i].expected);
  }
}

}  // namespace

TEST_CASE("arm64 loads and stores give their addresses", "[timer]") {
  check_decoding(
      Isa::arm64, "aarch64",
      {
          {"ldr x0, [x1, #8]", "exact load 8 at 0x20008 by +0"},
          {"strb w0, [x1, #4095]", "exact store 1 at 0x20fff by +0"},
          {"ldrsw x0, [sp, #12]", "exact load 4 at 0x20000c by +0"},
          {"ldursh w0, [x1, #-3]", "exact load 2 at 0x1fffd by +0"},
          {"ldr x0, [x21]", "exact load 8 at 0x1000 by +0"},
          {"ldr x0, [x1, #16]!", "exact load 8 at 0x20000 by +0"},
          {"str w0, [x1], #-4", "exact store 4 at 0x20004 by +0"},
          {"ldr x0, [x1, x2, lsl #3]", "exact load 8 at 0x1a0000 by +0"},
          {"ldr w0, [x1, w20, sxtw #2]", "exact load 4 at 0x1fff8 by +0"},
          {"ldrb w0, [x1, w20, uxtw]", "exact load 1 at 0x10001fffe by +0"},
          {"ldr x0, [sp, xzr]", "exact load 8 at 0x200000 by +0"},
          {"ldr xzr, [sp]", "exact load 8 at 0x200000 by +0"},
          {"ldr x1, [x1]", "register-overwritten load 8 by +0"},
          {"ldr w2, [x1, x2]", "register-overwritten load 4 by +0"},
          {"str x1, [x1]", "exact store 8 at 0x20000 by +0"},
          {"prfm pldl1strm, [x1, #64]", "exact prefetch at 0x20040 by +0"},
          {"nop; ldr x0, .+64", "exact load 8 at 0x400044 by +4"},
          {"ldrsw x0, .-8", "exact load 4 at 0x3ffff8 by +0"},
          {"ldr q0, .+16", "exact load 16 at 0x400010 by +0"},
          {"ldr q1, [x1, #32]", "exact load 16 at 0x20020 by +0"},
          {"str q1, [x1, x2, lsl #4]", "exact store 16 at 0x320000 by +0"},
          {"ldr d1, [x1], #8", "exact load 8 at 0x1fff8 by +0"},
          {"ldp x2, x3, [x1, #-16]", "exact load 16 at 0x1fff0 by +0"},
          {"stp x29, x30, [sp, #-32]!", "exact store 16 at 0x200000 by +0"},
          {"ldp x29, x30, [sp], #32", "exact load 16 at 0x1fffe0 by +0"},
          {"ldpsw x2, x3, [x1, #8]", "exact load 8 at 0x20008 by +0"},
          {"stnp q0, q1, [x1, #64]", "exact store 32 at 0x20040 by +0"},
          {"ldp x2, x1, [x1]", "register-overwritten load 16 by +0"},
          {"ldaxr w0, [x1]", "exact load 4 at 0x20000 by +0"},
          {"ldxr x1, [x1]", "register-overwritten load 8 by +0"},
          {"stlxr w2, x0, [x1]", "exact store 8 at 0x20000 by +0"},
          {"ldxp x2, x3, [x1]", "exact load 16 at 0x20000 by +0"},
          {"ldarb w0, [x1]", "exact load 1 at 0x20000 by +0"},
          {"stlr x1, [x1]", "exact store 8 at 0x20000 by +0"},
          {"ldapr x0, [x1]", "exact load 8 at 0x20000 by +0"},
          {"stlur w0, [x1, #-4]", "exact store 4 at 0x1fffc by +0"},
          {"ldaddal x1, x0, [x1]", "exact load+store 8 at 0x20000 by +0"},
          {"stset w0, [sp]", "exact load+store 4 at 0x200000 by +0"},
          {"swp x0, x1, [x1]", "register-overwritten load+store 8 by +0"},
          {"casal x0, x1, [x1]", "exact load+store 8 at 0x20000 by +0"},
          {"cas x1, x0, [x1]", "register-overwritten load+store 8 by +0"},
          {"casp x2, x3, x4, x5, [x1]", "exact load+store 16 at 0x20000 by +0"},
          {"casp x0, x1, x4, x5, [x1]", "register-overwritten load+store 16 by +0"},
          {"ld1 {v0.16b, v1.16b}, [x1], #32", "exact load 32 at 0x1ffe0 by +0"},
          {"st3 {v0.8b-v2.8b}, [x1], #24", "exact store at 0x1ffe8 by +0"},
          {"ld1 {v0.4s}, [x3], x0", "exact load 16 at 0x30000 by +0"},
          {"ld2 {v0.d, v1.d}[1], [x1], #16", "exact load 16 at 0x1fff0 by +0"},
          {"ld1r {v0.8h}, [x1], #2", "exact load 2 at 0x1fffe by +0"},
          {"dc zva, x3", "exact store at 0x40000 by +0"},
          {"ld1d z0.d, p0/z, [x1, z1.d]", "gather by +0"},
          {"ld1w z0.s, p0/z, [x1]", "unsupported by +0"},
          {"add x0, x1, x2", "no-memory-operand by +0"},
          {"bl .+64", "unknown-predecessor by +4"},
          {"blr x3", "unknown-predecessor by +4"},
          {"cbz x0, 1f; ldr x0, [x1]; 1: here:", "branch-target load 8 at 0x20000 by +4"},
          {"tbz x0, #3, 1f; ldr x0, [x1]; 1: here:", "branch-target load 8 at 0x20000 by +4"},
          {"ldr x0, [x1]; 1: here: subs x2, x2, #1; b.ne 1b", "no-memory-operand by +8"},
          {"ldr x0, [x1]; here: br x3", "branch-target load 8 at 0x20000 by +0"},
      });
}

TEST_CASE("x86 operands give their addresses, or the reason why not", "[timer]") {
  check_decoding(
      Isa::x86_64, "x86_64",
      {
          {"mov rax, [rbx + rcx*4 - 8]", "exact load 8 at 0xdfff8 by +0"},
          {"lock add dword ptr [r8], 1", "exact load+store 4 at 0x110000 by +0"},
          {"nop; mov byte ptr [rip + 16], 1", "exact store 1 at 0x400018 by +1"},
          {"mov rax, fs:[-16]", "exact load 8 at 0x6ffffff0 by +0"},
          {"mov rax, gs:[16]", "unsupported load 8 by +0"},
          {"mov eax, [r12d + 4]", "exact load 4 at 0x2 by +0"},
          {"movabs al, [0x1122334455]", "exact load 1 at 0x1122334455 by +0"},
          {"vmovdqu64 [rbx + 128], zmm1", "exact store 64 at 0x20080 by +0"},
          {"prefetchw [rbx]", "exact prefetch at 0x20000 by +0"},
          {"push rbx", "exact store 8 at 0x80000 by +0"},
          {"pop rbx", "exact load 8 at 0x7fff8 by +0"},
          {"pop rsp", "register-overwritten load 8 by +0"},
          {"mov rax, [rax]", "register-overwritten load 8 by +0"},
          {"mov cl, [rbx + rcx]", "register-overwritten load 1 by +0"},
          {"mul qword ptr [rdx]", "register-overwritten load 8 by +0"},
          {"lock cmpxchg [rax], rbx", "register-overwritten load+store 8 by +0"},
          {"vpgatherdd ymm0, [rbx + ymm1*4], ymm2", "gather load 4 by +0"},
          {"bt [rbx], eax", "unsupported load 4 by +0"},
          {"lea rax, [rbx]", "no-memory-operand by +0"},
          {"nop dword ptr [rbx]", "no-memory-operand by +0"},
          {"syscall", "no-memory-operand by +0"},
          {"movsq", "exact store 8 at 0x5fff8 by +0"},
          {"lodsw", "exact load 2 at 0x50002 by +0", AT_DOWNWARD},
          {"mov al, [rbx]; here: rep stosb", "exact store 1 at 0x60000 by +2", AT_COUNT_LEFT},
          {"mov al, [rbx]; here: rep stosb", "exact load 1 at 0x20000 by +0"},
      });
  check_decoding(Isa::x86_32, "i386",
                 {
                     {"mov eax, [ebx - 0x20004]", "exact load 4 at 0xfffffffc by +0"},
                     {"inc eax; mov eax, [0x8000]", "exact load 4 at 0x8000 by +1"},
                     {"pop ebx", "exact load 4 at 0x7fffc by +0"},
                     {"mov eax, gs:[20]", "unsupported load 4 by +0"},
                 });
}

TEST_CASE("the instruction that ran last follows from the jumps and the flags", "[timer]") {
  const std::string either = "cmp [rbx], al; je 1f; ret; nop; 1: here:";
  const std::string both = "cmp [rbx], al; jl 1f; mov al, [rcx]; 1: here:";
  const std::string loop = "mov al, [rbx]; 1: here: inc rcx; cmp [rcx], al; jne 1b";
  check_decoding(Isa::x86_64, "x86_64",
                 {
                     {"here: mov al, [rbx]", "unknown-predecessor by +0"},
                     {"mov al, [rbx]; call qword ptr [rcx]", "unknown-predecessor by +4"},
                     {"mov al, [rbx]; ret", "unknown-predecessor by +3"},
                     {"mov al, [rbx]; jmp qword ptr [rip]", "unknown-predecessor by +8"},
                     {".byte 0x8a; here: .byte 0x03", "no-boundaries by +1"},
                     {".byte 0x06; mov al, [rbx]", "no-boundaries by +3"},
                     {"cmp [rbx], al; je 1f; here: nop; 1:", "exact load 1 at 0x20000 by +0"},
                     {"mov al, [rbx]; je 1f; here: nop; 1:", "no-memory-operand by +2"},
                     {"cmp [rcx], al; loop 1f; here: nop; 1:", "no-memory-operand by +2"},
                     {either, "branch-target load 1 at 0x20000 by +0", AT_ZERO},
                     {either, "unknown-predecessor by +6"},
                     {both, "branch-target load 1 at 0x30000 by +4", AT_SIGN | AT_OVERFLOW},
                     {both, "unknown-predecessor by +6", AT_SIGN},
                     {loop, "branch-target load 1 at 0x30000 by +5"},
                     {loop, "branch-target load 1 at 0x20000 by +0", AT_ZERO},
                     {"mov al, [rbx]; 1: here: mov rax, [rax]; jmp 1b", "no-memory-operand by +5"},
                     {"jc 2f; mov al, [rbx]; 1: here: ret; 2: jmp 1b",
                      "branch-target load 1 at 0x20000 by +2"},
                     {"mov al, [rbx]; here: jmp rcx", "branch-target load 1 at 0x20000 by +0"},
                 });
}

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

TEST_CASE("a recipe is used only whole, and only for its own ip and code", "[timer]") {
  at_machine machine = machine_at(code_base, 0);
  std::ranges::fill(machine.code, 0x90);
  at_recipe_set set{};
  at_recipe& recipe = set.places[1];
  recipe.ip = code_base;
  std::ranges::fill(recipe.code, 0x90);
  recipe.ways = no_ways(AT_GATHER);
  recipe.checksum = at_recipe_checksum(&recipe);
  const auto is_found_with_change = [&](auto& object, std::size_t byte) {
    at_recipe copy;
    reinterpret_cast<u8*>(&object)[byte] ^= 1;
    const bool is_found = at_find_recipe(&set, &machine, &copy);
    reinterpret_cast<u8*>(&object)[byte] ^= 1;
    return is_found;
  };
  CHECK(is_found_with_change(machine.registers[0], 0));
  CHECK_FALSE(is_found_with_change(machine.registers[AT_REGISTER_IP], 0));
  for (std::size_t byte = 0; byte < sizeof recipe; ++byte)
    CHECK_FALSE(is_found_with_change(recipe, byte));
  // NOLINTNEXTLINE(bugprone-sizeof-expression): the loop is over bytes
  for (std::size_t byte = 0; byte < sizeof machine.code; ++byte)
    CHECK_FALSE(is_found_with_change(machine.code, byte));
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

TEST_CASE("an overwritten x86-64 base is found where its inputs survive", "[timer]") {
  check_decoding(
      Isa::x86_64, "x86_64",
      {
          {"mov rcx, rsi; shl rcx, 6; mov rcx, [rcx + rbx + 8]", "exact load 8 at 0x1420008 by +7"},
          {"lea rax, [rsi + 2*rsi]; mov rax, [rax + 1]", "exact load 8 at 0xf0001 by +4"},
          {"movsxd rax, r12d; mov rax, [rbx + 8*rax]", "exact load 8 at 0x1fff0 by +3"},
          {"mov eax, r12d; mov al, [rbx + rax]", "exact load 1 at 0x10001fffe by +3"},
          {"lea rax, [rip + 9]; add rax, rdx; mov eax, [rax]", "exact load 4 at 0x440010 by +10"},
          {"mov rdx, rax; mov rax, [rax + 16]", "exact load 8 at 0x40010 by +3"},
          {"mov rax, rsi; inc rsi; mov rax, [rax]", "exact load 8 at 0x4ffff by +6"},
          {"mov rax, rsi; inc esi; mov rax, [rax]", "register-overwritten load 8 by +5"},
          {"mov rax, r12; and rax, 63; mov rax, [rax]", "exact load 8 at 0x3e by +7"},
          {"mov rax, r12; and rax, 62; mov rax, [rax]", "register-overwritten load 8 by +7"},
          {"mov rax, r12; shr rax, 28; and eax, 31; mov eax, [rbx + 4*rax]",
           "exact load 4 at 0x2007c by +10"},
          {"mov rax, r12; and rax, 255; shr rax, 4; mov al, [rbx + rax]",
           "exact load 1 at 0x2000f by +13"},
          {"mov eax, r12d; shr rax, 28; mov al, [rbx + rax]", "exact load 1 at 0x2000f by +7"},
          {"mov rax, r12; shr eax, 28; mov al, [rbx + rax]", "exact load 1 at 0x2000f by +6"},
          {"mov rax, r12; shr rax, 16; and rax, rsi; mov al, [rbx + rax]",
           "exact load 1 at 0x70000 by +10"},
          {"mov rax, r12; and rax, rsi; shr rax, 16; mov al, [rbx + rax]",
           "register-overwritten load 1 by +10"},
          {"mov rax, r12; and rax, rsi; xor esi, esi; mov al, [rbx + rax]",
           "register-overwritten load 1 by +8"},
          {"mov rax, r12; and eax, 7; inc r12; mov al, [rbx + rax]",
           "register-overwritten load 1 by +9"},
          {"mov rax, rsi; 1: mov rax, [rax]; here: dec rcx; jnz 1b",
           "register-overwritten load 8 by +3"},
          {"mov rax, rsi; call rbx; mov rax, [rax]", "register-overwritten load 8 by +5"},
          {"mov rax, rsi; add rax, rdi; mov rax, [rax + rbx]", "exact load 8 at 0xd0000 by +6"},
          {"lea rax, [rsi + rdi]; add rax, rdx; mov rax, [rax + rbx]",
           "register-overwritten load 8 by +7"},
      });
}

TEST_CASE("an overwritten base that was loaded is read again", "[timer]") {
  const std::string lost = "register-overwritten load 8 by +";
  const std::string link = "mov rax, [rax]; ";
  check_decoding(
      Isa::x86_64, "x86_64",
      {
          {"mov rdx, [rax + rcx*8]; mov rdx, [rdx + 0x80]", "reread load 8 at 0x180190080 by +4"},
          {"mov rax, r12; and eax, 7; mov rax, [rbx + 8*rax]; mov rax, [rax]",
           "reread load 8 at 0x180020030 by +10"},
          {"mov eax, [rbx]; mov eax, [rdx + rax*8 + 16]", "reread load 4 at 0x400140010 by +2"},
          {"movsxd rax, dword ptr [rbx]; mov al, [rax]",
           "reread load 1 at 0xffffffff80020000 by +3"},
          {"movzx eax, byte ptr [rbx + 7]; mov al, [rcx + rax]", "reread load 1 at 0x30007 by +4"},
          {"mov rax, [rip + 9]; mov rax, [rax]", "reread load 8 at 0x180400010 by +7"},
          {"mov rax, fs:[8]; mov rax, [rax]", "reread load 8 at 0x1f0000008 by +9"},
          {"mov [rbp - 8], rax; mov rax, [rax + 1]", "reread load 8 at 0x18006fff9 by +4"},
          {"mov rax, [rbx]; jmp 1f; ret; 1: mov rax, [rax]", "reread load 8 at 0x180020000 by +6"},
          {"mov rax, [rbx];" + link + link + link + "here:", "reread load 8 at 0x480020000 by +9"},
          {"mov rax, [rbx];" + link + link + link + link + "here:", lost + "12"},
          {"mov rax, [rbx]; mov [rbx + 8], rcx; mov rax, [rax]",
           "reread load 8 at 0x180020000 by +7"},
          {"mov rax, [rbx]; mov [rbx + 4], ecx; mov rax, [rax]", lost + "6"},
          {"mov rax, [rbx]; shr rbx, 1; mov rax, [rax]", lost + "6"},
          {"mov rax, [rbx + rcx*8]; inc rcx; mov rax, [rax]", "reread load 8 at 0x18019fff8 by +7"},
          {"mov rax, [rbx]; lea rcx, [rbx + 8]; xor ebx, ebx; mov rax, [rax]",
           "reread load 8 at 0x18002fff8 by +9"},
          {"mov rax, [rbx]; jc 1f; nop; 1: mov rax, [rax]", "reread load 8 at 0x180020000 by +6"},
          {"mov rax, [rbx]; jc 1f; mov rax, [rcx]; 1: mov rax, [rax]", lost + "8"},
          {"mov al, [rbx]; mov rax, [rax]", lost + "2"},
          {"xchg rax, [rbx]; mov rax, [rax]", lost + "3"},
          {"pop rax; mov rax, [rax]", lost + "1"},
      });
  check_decoding(Isa::arm64, "aarch64",
                 {
                     {"ldr x0, [x1, #8]; ldr x0, [x0, #16]", "reread load 8 at 0x180020018 by +4"},
                     {"ldrsw x0, [x1]; ldr x0, [x0]", lost + "4"},
                     {"ldp w0, w2, [x1]; ldr x0, [x0]", lost + "4"},
                 });

  // As in the first samples at an ip, and on the mmap path.
  const auto [bytes, here] = assemble("x86_64", {"mov rax, [rbx];" + link + "here: ret"})[0];
  at_machine machine = machine_at(here, 0);
  machine.has_reread = 0;
  CHECK(describe_following(ways_to(FunctionCode(Isa::x86_64, code_base, bytes), here), machine) ==
        lost + "3");
}

TEST_CASE("in the kernel, a tick that waited for interrupts blames no access", "[timer]") {
  check_decoding(
      Isa::x86_64, "x86_64",
      {
          {"mov rax, [rbx]", "kernel-exact load 8 at 0x20000 by +0"},
          {"jc 1f; mov rax, [rbx]; 1: here:", "kernel-likely load 8 at 0x20000 by +2"},
          {"mov rax, [rbx]; mov rax, [rax]", "kernel-likely load 8 at 0x180020000 by +3"},
          {"mov eax, [rbx]; mov rax, [rcx + rax]", "kernel load 8 by +2"},
          {"mov rax, gs:[8]", "kernel load 8 by +0"},
          {"nop", "kernel by +0"},
          {"call rax", "kernel by +2"},
          {"sti; pop rbx", "interrupts-off by +2"},
          {"popfq", "interrupts-off by +1"},
          {"je 1f; sti; 1: dec dword ptr [rbx]", "interrupts-off by +5"},
          {"sti; cmp [rbx], al; je 1f; here: nop; 1:", "interrupts-off by +5"},
          {"jc 2f; mov al, [rbx]; 1: here: ret; 2: sti; jmp 1b", "interrupts-off by +4"},
          {"sti; nop; pop rbx", "kernel-exact load 8 at 0x7fff8 by +2"},
      },
      Mode::kernel);
  check_decoding(Isa::arm64, "aarch64",
                 {
                     {"msr daifclr, #3", "interrupts-off by +4"},
                     {"msr daif, x3", "interrupts-off by +4"},
                     {"msr daifset, #3", "kernel by +0"},
                     {"ldur x0, [x1, #-8]", "kernel-exact load 8 at 0x1fff8 by +0"},
                 },
                 Mode::kernel);
}

TEST_CASE("a copy in the kernel gives the user's side, which is never hidden", "[timer]") {
  const Assembled copy = assemble("x86_64", {"nop; here: rep movsb; ret"})[0];
  const bool shows_addresses = GENERATE(false, true);
  NamePool names;
  const ProcessTable processes(names);
  RecipeWriter writer(processes, Isa::x86_64);
  writer.read_kernel_with({[&](u64) {
                             return Bounds{kernel_half + code_base, copy.bytes.size()};
                           },
                           [&](u64, u64) { return copy.bytes; }},
                          shows_addresses);
  const auto describe_copy = [&](u64 from, u64 to) {
    at_machine machine = machine_at(kernel_half + copy.here, AT_COUNT_LEFT);
    machine.registers[4] = from;
    machine.registers[5] = to;
    return describe_following(writer.ways_for(1, machine, true), machine);
  };
  CHECK(describe_copy(0x1000, kernel_half) == "kernel-exact load 1 at 0x1000 by +1");
  CHECK(describe_copy(kernel_half, 0x2000) == "kernel-exact store 1 at 0x2000 by +1");
  CHECK(describe_copy(kernel_half + 64, kernel_half) ==
        (shows_addresses ? "kernel-exact store 1 at 0xffffffff80000000 by +1"
                         : "kernel store 1 by +1"));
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

TEST_CASE("a load that is stored back at once is an update", "[timer]") {
  check_decoding(
      Isa::x86_64, "x86_64",
      {
          {"mov rax, [rbx]; here: inc rax; mov [rbx], rax", "exact load+store 8 at 0x20000 by +0"},
          {"mov rax, [rbx]; here: mov [rbx + 8], rax", "exact load 8 at 0x20000 by +0"},
          {"mov rax, [rbx]; here: inc rbx; mov [rbx], rax", "exact load 8 at 0x20000 by +0"},
          {"mov rax, [rbx]; here: jrcxz 1f; mov [rbx], rax; 1:", "exact load 8 at 0x20000 by +0"},
      });
}

TEST_CASE("arm64 registers are followed to and from an access too", "[timer]") {
  const std::string lost = "register-overwritten load 8 by +";
  check_decoding(
      Isa::arm64, "aarch64",
      {
          {"add x0, x1, x2, lsl #4; ldr x0, [x0, #8]", "exact load 8 at 0x320008 by +4"},
          {"add x0, x1, w20, sxtw #2; ldr x0, [x0]", "exact load 8 at 0x1fff8 by +4"},
          {"sub x0, sp, #1, lsl #12; cmp x0, #1; ldr x0, [x0]", "exact load 8 at 0x1ff000 by +8"},
          {"lsl x0, x2, #6; ldr x0, [x1, x0]", "exact load 8 at 0xc20000 by +4"},
          {"sxtw x0, w20; ldr x0, [x1, x0]", "exact load 8 at 0x1fffe by +4"},
          {"mov w0, w20; ldr x0, [x1, x0]", "exact load 8 at 0x10001fffe by +4"},
          {"mov x0, #0x30000; ldr x0, [x1, x0]", "exact load 8 at 0x50000 by +4"},
          {"mov x3, x0; fadd d3, d1, d2; ldr x0, [x0]", "exact load 8 at 0x40000 by +8"},
          {"adr x0, .+64; ldr x0, [x0]", "exact load 8 at 0x400040 by +4"},
          {"adrp x0, #4096; ldr x0, [x0]", lost + "4"},
          {"mov x0, x1; and x0, x0, #7; ldr x0, [x0]", lost + "8"},
          {"mov x0, x1; fmov x1, d0; ldr x0, [x0]", lost + "8"},
          {"mov x0, x1; umov w1, v0.b[1]; ldr x0, [x0]", lost + "8"},
          {"mov x0, x1; str x2, [x1], #8; ldr x0, [x0]", lost + "8"},
          {"mov x0, x1; mrs x1, tpidr_el0; ldr x0, [x0]", lost + "8"},
          {"ldr w0, [x1]; here: add w0, w0, #1; str w0, [x1]",
           "exact load+store 4 at 0x20000 by +0"},
      });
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
