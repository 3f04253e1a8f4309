#include "capture/allocs/returns.h"

#include <unordered_set>

#if !defined(__aarch64__)
#include <Zydis/Zydis.h>
#endif

namespace addrtop::allocs {
namespace {

constexpr std::size_t most_instructions = 20'000;

// Where control can go from one instruction.
struct Flow {
  bool returns = false;
  std::optional<u64> next{};
  std::optional<u64> target{};
  std::optional<u64> slot{};  // the address at which the loader puts the target
};

#if defined(__aarch64__)

Flow flow_at(int file, u64 offset, u64 address) {
  std::array<u32, 2> pair{};
  if (::pread(file, pair.data(), sizeof pair, static_cast<off_t>(offset)) != sizeof pair) return {};
  const u32 code = pair[0];
  // A PLT entry begins with adrp x16 and ldr x17, [x16, #offset].
  if ((code & 0x9f00001f) == 0x90000010 && (pair[1] & 0xffc003ff) == 0xf9400211) {
    const u64 pages = (code >> 5 & 0x7ffff) << 2 | (code >> 29 & 3);
    return {.slot =
                (address & ~u64{0xfff}) + (pages << 12) + (pair[1] >> 10 & 0xfff) * sizeof(u64)};
  }
  const auto target = [&](unsigned first_bit, unsigned bits) {
    const __s64 words = static_cast<__s64>(u64{code} << (64 - first_bit - bits)) >> (64 - bits);
    return offset + static_cast<u64>(words) * sizeof code;
  };
  const u64 next = offset + sizeof code;
  if (code == 0xd65f03c0) return {.returns = true};
  if ((code & 0xfc000000) == 0x14000000) return {.target = target(0, 26)};
  if ((code & 0xff000000) == 0x54000000 || (code & 0x7e000000) == 0x34000000)
    return {false, next, target(5, 19)};
  if ((code & 0x7e000000) == 0x36000000) return {false, next, target(5, 14)};
  const bool jumps_by_register = (code & 0xfe200000) == 0xd6000000;
  const bool traps = (code & 0xffe00000) == 0xd4200000 || code >> 16 == 0;
  return jumps_by_register || traps ? Flow{} : Flow{.next = next};
}

#else

Flow flow_at(int file, u64 offset, u64 address) {
  std::array<u8, ZYDIS_MAX_INSTRUCTION_LENGTH> code{};
  const ssize_t size = ::pread(file, code.data(), code.size(), static_cast<off_t>(offset));
  ZydisDecoder decoder;
  ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
  ZydisDecodedInstruction instruction;
  if (size <= 0 ||
      ZYAN_FAILED(ZydisDecoderDecodeInstruction(&decoder, nullptr, code.data(),
                                                static_cast<ZyanUSize>(size), &instruction))) {
    return {};
  }
  const ZydisInstructionCategory category = instruction.meta.category;
  if (category == ZYDIS_CATEGORY_RET) return {.returns = true};
  if (category == ZYDIS_CATEGORY_INTERRUPT || instruction.mnemonic == ZYDIS_MNEMONIC_UD2) return {};
  const bool reads_relative_to_ip = instruction.raw.modrm.mod == 0 && instruction.raw.modrm.rm == 5;
  if (category == ZYDIS_CATEGORY_UNCOND_BR && reads_relative_to_ip)
    return {.slot = address + instruction.length + static_cast<u64>(instruction.raw.disp.value)};
  const u64 next = offset + instruction.length;
  Flow flow;
  if (category != ZYDIS_CATEGORY_UNCOND_BR) flow.next = next;
  if (category != ZYDIS_CATEGORY_CALL && instruction.raw.imm[0].is_relative != 0)
    flow.target = next + instruction.raw.imm[0].value.u;
  return flow;
}

#endif

// The slots that stand for the file's own functions, with their addresses.
std::unordered_map<u64, u64> own_functions_by_slot(const ElfFile& file) {
  std::unordered_map<u64, u64> functions;
  Elf_Data* symbols = elf_getdata(file.section(".dynsym"), nullptr);
  for (const char* name : {".rela.plt", ".rela.dyn"}) {
    Elf_Data* relocations = elf_getdata(file.section(name), nullptr);
    GElf_Rela entry;
    for (int index = 0; gelf_getrela(relocations, index, &entry) != nullptr; ++index) {
      GElf_Sym symbol;
      if (gelf_getsym(symbols, static_cast<int>(GELF_R_SYM(entry.r_info)), &symbol) != nullptr &&
          GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF) {
        functions[entry.r_offset] = symbol.st_value;
      }
    }
  }
  return functions;
}

// What to add to an offset of code to get its address.
u64 bias_of_code(const ElfFile& file, u64 offset) {
  for (const GElf_Phdr& segment : file.segments(PT_LOAD)) {
    if (offset - segment.p_offset < segment.p_filesz) return segment.p_vaddr - segment.p_offset;
  }
  return 0;
}

}  // namespace

std::vector<u64> find_returns(unwind::FrameTable& table, std::vector<u64> entries) {
  if (entries.empty()) return {};
  const u64 bias = bias_of_code(table.file(), entries[0]);
  const auto functions = own_functions_by_slot(table.file());
  std::vector<u64> returns;
  std::unordered_set<u64> seen;
  for (std::vector<u64> open = std::move(entries);
       !open.empty() && seen.size() < most_instructions;) {
    const u64 offset = open.back();
    open.pop_back();
    if (!seen.insert(offset).second) continue;
    const Flow flow = flow_at(table.file().fd(), offset, offset + bias);
    if (flow.slot && functions.contains(*flow.slot))
      open.push_back(functions.at(*flow.slot) - bias);
    // A call that never returns can be the end of its function.
    if (table.rule_at(offset) == nullptr) continue;
    if (flow.returns) returns.push_back(offset);
    if (flow.next) open.push_back(*flow.next);
    if (flow.target) open.push_back(*flow.target);
  }
  return returns;
}

}  // namespace addrtop::allocs
