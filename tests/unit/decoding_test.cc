// The instruction that ran last before a tick, and the address of its operand.
#include "support/decoding.h"

#include <bit>
#include <random>

using namespace test::decoding;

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

TEST_CASE("any bytes have the same outline as their whole x86 instruction", "[timer]") {
  using addrtop::decode::InstructionOutline;
  std::mt19937_64 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): each run is the same
  std::size_t jumps = 0;
  std::size_t differences = 0;
  for (int round = 0; round < 200'000; ++round) {
    const auto bytes = std::bit_cast<std::array<std::uint8_t, 16>>(std::array{random(), random()});
    const bool is_32_bit = round % 4 == 0;
    const auto whole = addrtop::decode::decode_x86(bytes, is_32_bit);
    const auto expected = whole ? std::optional(InstructionOutline::of(*whole)) : std::nullopt;
    differences += addrtop::decode::outline_x86(bytes, is_32_bit) != expected ? 1U : 0U;
    jumps += whole && whole->target != 0 ? 1U : 0U;
  }
  CHECK(differences == 0);
  CHECK(jumps > 10'000);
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
