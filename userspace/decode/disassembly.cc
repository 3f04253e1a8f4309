#include "decode/disassembly.h"

#include <Zydis/Zydis.h>
#include <capstone/capstone.h>
#include <fmt/format.h>

#include "model/error.h"
#include "model/text.h"
#include "system/late_library.h"

namespace addrtop::decode {
namespace {

std::string disassemble_x86(Code code, u64 address, bool is_32_bit) {
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, is_32_bit ? ZYDIS_MACHINE_MODE_LEGACY_32 : ZYDIS_MACHINE_MODE_LONG_64,
                   is_32_bit ? ZYDIS_STACK_WIDTH_32 : ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction decoded;
  std::array<ZydisDecodedOperand, ZYDIS_MAX_OPERAND_COUNT> operands{};
  if (!ZYAN_SUCCESS(
          ZydisDecoderDecodeFull(&decoder, code.data(), code.size(), &decoded, operands.data())))
    return {};
  ZydisFormatter formatter;
  ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
  for (const ZydisFormatterProperty property :
       {ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
        ZYDIS_FORMATTER_PROP_DISP_PADDING, ZYDIS_FORMATTER_PROP_IMM_PADDING})
    ZydisFormatterSetProperty(&formatter, property, 0);
  std::array<char, 256> text{};
  ZydisFormatterFormatInstruction(&formatter, &decoded, operands.data(),
                                  decoded.operand_count_visible, text.data(), text.size(), address,
                                  nullptr);
  return text.data();
}

struct Capstone {
  std::string file = fmt::format("libcapstone.so.{}", CS_API_MAJOR);
  LateLibrary library{file};
  ADDRTOP_LATE_FUNCTION(cs_open);
  ADDRTOP_LATE_FUNCTION(cs_disasm);
  ADDRTOP_LATE_FUNCTION(cs_free);
  ADDRTOP_LATE_FUNCTION(cs_close);
};

std::string disassemble_arm64(Code code, u64 address) {
  static const Capstone capstone;
  if (!capstone.library.has_all()) {
    throw failure(fmt::format("cannot print arm64 code without {}", capstone.file),
                  fmt::format("install Capstone; Debian's package is libcapstone{}", CS_API_MAJOR));
  }
  csh handle = 0;
  if (capstone.cs_open(CS_ARCH_ARM64, CS_MODE_ARM, &handle) != CS_ERR_OK) return {};
  cs_insn* decoded = nullptr;
  const std::size_t count =
      capstone.cs_disasm(handle, code.data(), code.size(), address, 1, &decoded);
  std::string text;
  if (count != 0) {
    text = trim(fmt::format("{} {}", decoded->mnemonic, decoded->op_str));
    capstone.cs_free(decoded, count);
  }
  capstone.cs_close(&handle);
  return text;
}

}  // namespace

std::string disassemble(Isa isa, Code code, u64 address) {
  return isa == Isa::arm64 ? disassemble_arm64(code, address)
                           : disassemble_x86(code, address, isa == Isa::x86_32);
}

}  // namespace addrtop::decode
