#include "decode/disassembly.h"

#include <vector>

#include "support/catch.h"

using namespace addrtop;

TEST_CASE("instructions are printed as an assembler reads them", "[decode]") {
  using decode::Isa;
  const auto [isa, bytes, text] = GENERATE(table<Isa, std::vector<u8>, std::string>({
      {Isa::x86_64, {0x48, 0x8b, 0x47, 0x7a}, "mov rax, [rdi+0x7a]"},
      {Isa::x86_64, {0xeb, 0x0e}, "jmp 0x1010"},
      {Isa::x86_64, {0x48}, ""},
      {Isa::x86_32, {0x8b, 0x03}, "mov eax, [ebx]"},
      {Isa::arm64, {0x20, 0x08, 0x40, 0xf9}, "ldr x0, [x1, #0x10]"},
      {Isa::arm64, {0xc0, 0x03, 0x5f, 0xd6}, "ret"},
      {Isa::arm64, {0xff, 0xff, 0xff, 0xff}, ""},
  }));
  CHECK(decode::disassemble(isa, bytes, 0x1000) == text);
}
