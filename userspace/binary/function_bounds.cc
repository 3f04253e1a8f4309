#include "binary/function_bounds.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>

namespace addrtop::decode {
namespace {

constexpr u64 largest_section = u64{64} << 20;

// Calls `visit` with each section that `is_wanted` by its header.
template <typename Wanted, typename Visit>
void for_sections(Elf* elf, Wanted is_wanted, Visit visit) {
  u64 bytes_left = largest_section;
  for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf, section)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) == nullptr || header.sh_size > bytes_left) continue;
    if (!is_wanted(header)) continue;
    bytes_left -= header.sh_size;
    Elf_Data* data = elf_getdata(section, nullptr);
    if (data != nullptr && data->d_buf != nullptr) visit(header, *data);
  }
}

// libdw walks the entries of .eh_frame, but leaves their addresses encoded.
class FrameFields {
 public:
  FrameFields(std::span<const u8> bytes, std::size_t pointer_size)
      : rest_(bytes), pointer_size_(pointer_size) {}

  // Nothing at the end, and for the variable-length forms, which no toolchain uses here.
  std::optional<u64> read(u32 encoding) {
    const u32 form = encoding & 7;
    if (form == DW_EH_PE_uleb128 || form > DW_EH_PE_udata8) return {};
    const std::size_t size = form == DW_EH_PE_absptr ? pointer_size_ : std::size_t{1} << (form - 1);
    const auto value = read_bytes(size);
    if (!value || (encoding & DW_EH_PE_signed) == 0) return value;
    const u64 sign = u64{1} << (8 * size - 1);
    return (*value ^ sign) - sign;
  }

  std::optional<u64> read_bytes(std::size_t size) {
    if (rest_.size() < size) return {};
    u64 value = 0;
    std::memcpy(&value, rest_.data(), size);
    rest_ = rest_.subspan(size);
    return value;
  }

 private:
  std::span<const u8> rest_;
  std::size_t pointer_size_;
};

// How the entries that refer to `cie` write their addresses.
std::optional<u32> address_encoding(const Dwarf_CIE& cie, std::size_t pointer_size) {
  const std::string_view letters = cie.augmentation;
  if (letters.find('R') == std::string_view::npos) return DW_EH_PE_absptr;
  if (letters[0] != 'z' || cie.augmentation_data == nullptr) return {};
  FrameFields fields({cie.augmentation_data, cie.augmentation_data_size}, pointer_size);
  for (const char letter : letters.substr(1)) {
    if (letter != 'R' && letter != 'L' && letter != 'P') continue;
    const auto encoding = fields.read_bytes(1);
    if (!encoding) break;
    if (letter == 'R') return static_cast<u32>(*encoding);
    if (letter == 'P' && !fields.read(static_cast<u32>(*encoding))) break;
  }
  return {};
}

void read_frames(Elf* elf, const GElf_Shdr& header, Elf_Data& data, std::vector<Bounds>& found) {
  const auto* ident = reinterpret_cast<const unsigned char*>(elf_getident(elf, nullptr));
  const std::size_t pointer_size = gelf_getclass(elf) == ELFCLASS32 ? 4 : 8;
  std::unordered_map<Dwarf_Off, std::optional<u32>> encodings;
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off offset = 0, next = 0;
       dwarf_next_cfi(ident, &data, true, offset, &next, &entry) == 0; offset = next) {
    if (dwarf_cfi_cie_p(&entry)) {
      encodings[offset] = address_encoding(entry.cie, pointer_size);
      continue;
    }
    const auto known = encodings.find(entry.fde.CIE_pointer);
    if (known == encodings.end() || !known->second) continue;
    const u32 encoding = *known->second;
    FrameFields fields({entry.fde.start, entry.fde.end}, pointer_size);
    const auto start = fields.read(encoding);
    const auto size = fields.read(encoding);
    const u32 relative_to = encoding & 0xf0;
    if (!start || !size || (relative_to != DW_EH_PE_pcrel && relative_to != 0)) continue;
    const u64 here =
        header.sh_addr + static_cast<u64>(entry.fde.start - static_cast<const u8*>(data.d_buf));
    if (*size != 0) found.push_back({*start + (relative_to == 0 ? 0 : here), *size});
  }
}

std::vector<Bounds> by_start(std::vector<Bounds> bounds) {
  std::ranges::sort(bounds, {},
                    [](const Bounds& each) { return std::pair(each.start, each.size); });
  bounds.shrink_to_fit();
  return bounds;
}

}  // namespace

std::vector<Bounds> bounds_from_eh_frame(Elf* elf) {
  std::size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return {};
  std::vector<Bounds> found;
  const auto is_eh_frame = [&](const GElf_Shdr& header) {
    const char* name = elf_strptr(elf, names, header.sh_name);
    return name != nullptr && std::string_view(name) == ".eh_frame";
  };
  for_sections(elf, is_eh_frame, [&](const GElf_Shdr& header, Elf_Data& data) {
    read_frames(elf, header, data, found);
  });
  return by_start(std::move(found));
}

std::vector<Bounds> bounds_from_symbols(Elf* elf) {
  std::vector<Bounds> found;
  const auto has_symbols = [](const GElf_Shdr& header) {
    return header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM;
  };
  for_sections(elf, has_symbols, [&](const GElf_Shdr& /*header*/, Elf_Data& data) {
    GElf_Sym symbol;
    for (int index = 0; gelf_getsym(&data, index, &symbol) != nullptr; ++index) {
      if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_shndx != SHN_UNDEF &&
          symbol.st_size != 0) {
        found.push_back({symbol.st_value, symbol.st_size});
      }
    }
  });
  return by_start(std::move(found));
}

}  // namespace addrtop::decode
