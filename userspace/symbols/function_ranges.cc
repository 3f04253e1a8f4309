#include "symbols/function_ranges.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <cstring>
#include <span>
#include <unordered_map>

namespace addrtop {
namespace {

using FrameBytes = std::span<const u8>;

constexpr u8 format_bits = 0x0f;

template <typename Number>
std::optional<u64> take_number(FrameBytes& bytes) {
  if (bytes.size() < sizeof(Number)) return {};
  Number number;
  std::memcpy(&number, bytes.data(), sizeof number);
  bytes = bytes.subspan(sizeof number);
  return static_cast<u64>(number);
}

// Nothing for the formats that no linker uses for addresses.
std::optional<u64> take_encoded(FrameBytes& bytes, u8 encoding) {
  switch (encoding & format_bits) {
    case DW_EH_PE_udata4: return take_number<u32>(bytes);
    case DW_EH_PE_sdata4: return take_number<std::int32_t>(bytes);
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8: return take_number<u64>(bytes);
    default: return {};
  }
}

// Each letter of the augmentation has its data in turn, and R's says how addresses are written.
u8 address_encoding(const Dwarf_CIE& common) {
  FrameBytes data(common.augmentation_data, common.augmentation_data_size);
  for (const char letter : std::string_view(common.augmentation)) {
    if (letter != 'R' && letter != 'L' && letter != 'P') continue;
    const auto encoding = static_cast<u8>(take_number<u8>(data).value_or(DW_EH_PE_omit));
    if (letter == 'R') return encoding;
    if (letter == 'P' && !take_encoded(data, encoding)) return DW_EH_PE_omit;
  }
  return DW_EH_PE_absptr;
}

}  // namespace

FunctionRanges read_function_ranges(const ElfFile& file) {
  FunctionRanges ranges;
  Elf_Scn* section = file.section(".eh_frame");
  Elf_Data* data = section != nullptr ? elf_rawdata(section, nullptr) : nullptr;
  GElf_Shdr header;
  if (data == nullptr || data->d_buf == nullptr || gelf_getshdr(section, &header) == nullptr)
    return ranges;
  const auto* identity = reinterpret_cast<const u8*>(elf_getident(file.elf(), nullptr));

  std::unordered_map<Dwarf_Off, u8> encodings;
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off offset = 0, next = 0;
       dwarf_next_cfi(identity, data, true, offset, &next, &entry) == 0 && next > offset;
       offset = next) {
    if (dwarf_cfi_cie_p(&entry)) {
      encodings[offset] = address_encoding(entry.cie);
      continue;
    }
    const u8 encoding = encodings.try_emplace(entry.fde.CIE_pointer, DW_EH_PE_omit).first->second;
    const int relation = encoding & ~format_bits;
    FrameBytes bytes(entry.fde.start, entry.fde.end);
    auto start = take_encoded(bytes, encoding);
    const auto length = take_encoded(bytes, encoding);
    if (!start || !length || (relation != DW_EH_PE_pcrel && relation != DW_EH_PE_absptr)) continue;
    if (relation == DW_EH_PE_pcrel)
      *start += header.sh_addr + static_cast<u64>(entry.fde.start - static_cast<u8*>(data->d_buf));
    ranges.add(*start, *start + *length, {});
  }
  ranges.sort();
  return ranges;
}

}  // namespace addrtop
