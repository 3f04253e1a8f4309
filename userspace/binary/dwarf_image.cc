#include "binary/dwarf_image.h"

#include <array>
#include <map>

namespace addrtop {
namespace {

template <typename FileHeader, typename SectionHeader>
std::string image_with(std::span<const NamedSection> sections, const GElf_Ehdr& model) {
  using Offset = decltype(SectionHeader::sh_offset);
  std::map<std::string_view, std::vector<Bytes>> parts_by_name;
  for (const NamedSection& section : sections) parts_by_name[section.name].push_back(section.bytes);

  std::string image(sizeof(FileHeader), '\0');
  std::string names(1, '\0');
  std::vector<SectionHeader> table(1);
  const auto add = [&](std::size_t name, u32 type, std::span<const Bytes> parts) {
    SectionHeader& header = table.emplace_back();
    header.sh_name = static_cast<u32>(name);
    header.sh_type = type;
    header.sh_offset = static_cast<Offset>(image.size());
    for (const Bytes part : parts) image += as_text(part);
    header.sh_size = static_cast<Offset>(image.size() - header.sh_offset);
  };
  for (const auto& [name, parts] : parts_by_name) {
    add(names.size(), SHT_PROGBITS, parts);
    names.append(name) += '\0';
  }
  add(0, SHT_STRTAB, std::array{std::as_bytes(std::span(names))});
  image.resize((image.size() + 7) / 8 * 8);

  FileHeader header{};
  std::memcpy(header.e_ident, model.e_ident, sizeof header.e_ident);
  header.e_type = ET_DYN;
  header.e_machine = model.e_machine;
  header.e_version = EV_CURRENT;
  header.e_shoff = static_cast<Offset>(image.size());
  header.e_ehsize = sizeof header;
  header.e_shentsize = sizeof(SectionHeader);
  header.e_shnum = static_cast<u16>(table.size());
  header.e_shstrndx = static_cast<u16>(table.size() - 1);
  std::memcpy(image.data(), &header, sizeof header);
  return image.append(as_text(std::as_bytes(std::span(table))));
}

// What a section holds in an image until lend_bytes() gives it its true bytes.
Bytes placeholder_bytes() {
  static constexpr std::array<std::byte, 1> zero{};
  return zero;
}

void lend_bytes(Elf* elf, const NamedSection& section) {
  Elf_Scn* place = section_of(elf, section.name);
  if (section.bytes.empty()) return;
  // libelf has two descriptors for a section, and the versions of libdw differ in which they take.
  for (Elf_Data* data : {elf_getdata(place, nullptr), elf_rawdata(place, nullptr)}) {
    if (data == nullptr) continue;
    data->d_buf = const_cast<std::byte*>(section.bytes.data());
    data->d_size = section.bytes.size();
  }
}

}  // namespace

std::string elf_image_of(std::span<const NamedSection> sections, const GElf_Ehdr& model) {
  return model.e_ident[EI_CLASS] == ELFCLASS32
             ? image_with<Elf32_Ehdr, Elf32_Shdr>(sections, model)
             : image_with<Elf64_Ehdr, Elf64_Shdr>(sections, model);
}

DwarfImage::DwarfImage(std::span<const NamedSection> sections, const GElf_Ehdr& model) {
  // libdw refuses a file without entries, lines or frames, and shared DWARF may be only strings.
  std::vector<NamedSection> placeholders{{".debug_line", placeholder_bytes()}};
  for (const NamedSection& section : sections) {
    if (!section.bytes.empty()) placeholders.push_back({section.name, placeholder_bytes()});
  }
  headers_ = elf_image_of(placeholders, model);
  elf_.reset(elf_memory(headers_.data(), headers_.size()));
  for (const NamedSection& section : sections) lend_bytes(elf_.get(), section);
  dwarf_.reset(dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr));
}

}  // namespace addrtop
