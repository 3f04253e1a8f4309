// What the instructions around an access tell of it.
#include "support/decoding.h"

using namespace test::decoding;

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
