#include "flow/x86_blocks.h"

#include <Zydis/Zydis.h>

namespace addrtop::flow {
namespace {

using End = Block::End;

// As Intel PT classes instructions.
End end_made_by(const ZydisDecodedInstruction& instruction) {
  switch (instruction.mnemonic) {
    case ZYDIS_MNEMONIC_XBEGIN:
    case ZYDIS_MNEMONIC_XEND:
    case ZYDIS_MNEMONIC_XABORT:
    case ZYDIS_MNEMONIC_BOUND: return End::goes_on;
    case ZYDIS_MNEMONIC_IRET:
    case ZYDIS_MNEMONIC_IRETD:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_UIRET:
    case ZYDIS_MNEMONIC_VMCALL:
    case ZYDIS_MNEMONIC_VMLAUNCH:
    case ZYDIS_MNEMONIC_VMRESUME: return End::far_transfer;
    default: break;
  }
  if (instruction.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR) return End::far_transfer;
  const bool is_direct = instruction.raw.imm[0].is_relative != 0;
  switch (instruction.meta.category) {
    case ZYDIS_CATEGORY_COND_BR: return End::condition;
    case ZYDIS_CATEGORY_UNCOND_BR: return is_direct ? End::jump : End::indirect_jump;
    case ZYDIS_CATEGORY_CALL: return is_direct ? End::call : End::indirect_call;
    case ZYDIS_CATEGORY_RET: return End::near_return;
    case ZYDIS_CATEGORY_SYSCALL:
    case ZYDIS_CATEGORY_SYSRET:
    case ZYDIS_CATEGORY_INTERRUPT: return End::far_transfer;
    default: return End::goes_on;
  }
}

Block read_block(std::span<const u8> code, bool is_32_bit) {
  // Damage can lead into data, which has no branch for megabytes.
  constexpr u32 longest = 1024;
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, is_32_bit ? ZYDIS_MACHINE_MODE_LEGACY_32 : ZYDIS_MACHINE_MODE_LONG_64,
                   is_32_bit ? ZYDIS_STACK_WIDTH_32 : ZYDIS_STACK_WIDTH_64);
  Block block;
  ZydisDecodedInstruction instruction;
  while (block.size < longest &&
         ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, nullptr, code.data() + block.size,
                                                    code.size() - block.size, &instruction))) {
    block.end = end_made_by(instruction);
    block.last = block.size;
    block.size += instruction.length;
    block.target = block.size + instruction.raw.imm[0].value.u;
    if (block.end != End::goes_on) break;
  }
  return block;
}

}  // namespace

const Block& X86Blocks::at(std::span<const u8> code, bool is_32_bit) {
  const auto [block, is_new] =
      known_.try_emplace(reinterpret_cast<std::uintptr_t>(code.data()) << 1 | (is_32_bit ? 1 : 0));
  if (is_new) block->second = read_block(code, is_32_bit);
  return block->second;
}

}  // namespace addrtop::flow
