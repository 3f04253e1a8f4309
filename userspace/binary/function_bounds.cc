#include "binary/function_bounds.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>

#include "binary/elf_symbols.h"

namespace addrtop {
namespace {

// libdw walks the entries of .eh_frame, but leaves their addresses encoded.
class EncodedFields {
 public:
  EncodedFields(std::span<const u8> bytes, std::size_t pointer_size)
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
  EncodedFields fields({cie.augmentation_data, cie.augmentation_data_size}, pointer_size);
  for (const char letter : letters.substr(1)) {
    if (letter != 'R' && letter != 'L' && letter != 'P') continue;
    const auto encoding = fields.read_bytes(1);
    if (!encoding) break;
    if (letter == 'R') return static_cast<u32>(*encoding);
    if (letter == 'P' && !fields.read(static_cast<u32>(*encoding))) break;
  }
  return {};
}

void add_bounds(std::vector<Bounds>& table, Bounds bounds, const ElfFile& file) {
  if (file.ration() != nullptr && table.size() == table.capacity())
    file.ration()->need_room_for(2 * table.size() * sizeof bounds);
  table.push_back(bounds);
}

std::vector<Bounds> read_entries(const ElfFile& file, const GElf_Shdr& header, Elf_Data& data) {
  Elf* elf = file.elf();
  std::vector<Bounds> found;
  const auto* ident = reinterpret_cast<const unsigned char*>(elf_getident(elf, nullptr));
  const std::size_t pointer_size = gelf_getclass(elf) == ELFCLASS32 ? 4 : 8;
  std::unordered_map<Dwarf_Off, std::optional<u32>> encodings;
  Dwarf_CFI_Entry entry;
  for (Dwarf_Off offset = 0, next = 0;
       dwarf_next_cfi(ident, &data, true, offset, &next, &entry) == 0 && next > offset;
       offset = next) {
    if (dwarf_cfi_cie_p(&entry)) {
      encodings[offset] = address_encoding(entry.cie, pointer_size);
      continue;
    }
    const auto known = encodings.find(entry.fde.CIE_pointer);
    if (known == encodings.end() || !known->second) continue;
    const u32 encoding = *known->second;
    EncodedFields fields({entry.fde.start, entry.fde.end}, pointer_size);
    const auto start = fields.read(encoding);
    const auto size = fields.read(encoding);
    const u32 relative_to = encoding & 0xf0;
    if (!start || !size || (relative_to != DW_EH_PE_pcrel && relative_to != 0)) continue;
    const u64 here =
        header.sh_addr + static_cast<u64>(entry.fde.start - static_cast<const u8*>(data.d_buf));
    if (*size != 0) add_bounds(found, {*start + (relative_to == 0 ? 0 : here), *size}, file);
  }
  return found;
}

std::vector<Bounds> by_start(std::vector<Bounds> bounds) {
  std::ranges::sort(bounds, {},
                    [](const Bounds& each) { return std::pair(each.start, each.size); });
  bounds.shrink_to_fit();
  return bounds;
}

}  // namespace

std::vector<Bounds> bounds_from_eh_frame(const ElfFile& file) {
  Elf_Scn* section = file.section(".eh_frame");
  GElf_Shdr header;
  if (gelf_getshdr(section, &header) == nullptr || header.sh_size > file.reading_limit()) return {};
  const ElfFile::Handle elf = file.passing_handle();
  Elf_Data* data = elf_rawdata(elf_getscn(elf.get(), elf_ndxscn(section)), nullptr);
  if (data == nullptr || data->d_buf == nullptr) return {};
  return by_start(read_entries(file, header, *data));
}

std::vector<Bounds> bounds_from_symbols(const ElfFile& file) {
  std::vector<Bounds> found;
  for_each_function_symbol(file, [&](const FunctionSymbol& symbol) {
    if (symbol.entry.st_size != 0)
      add_bounds(found, {symbol.entry.st_value, symbol.entry.st_size}, file);
  });
  return by_start(std::move(found));
}

std::vector<Bounds> bounds_of_variables(const ElfFile& file) {
  const ElfFile::Handle elf = file.passing_handle();
  Elf_Data* table =
      elf_getdata(section_of(elf.get(), file.has_symbols() ? ".symtab" : ".dynsym"), nullptr);
  std::vector<Bounds> found;
  GElf_Sym symbol;
  for (int index = 0; gelf_getsym(table, index, &symbol) != nullptr; ++index) {
    if (GELF_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx != SHN_UNDEF &&
        symbol.st_size != 0)
      add_bounds(found, {symbol.st_value, symbol.st_size}, file);
  }
  return by_start(std::move(found));
}

std::optional<Bounds> bounds_around(std::span<const Bounds> sorted, u64 address) {
  auto entry = std::ranges::upper_bound(sorted, address, {}, &Bounds::start);
  if (entry == sorted.begin()) return {};
  --entry;
  return address - entry->start < entry->size ? std::optional(*entry) : std::nullopt;
}

}  // namespace addrtop
