#include "unwind/program_image.h"

#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <sys/auxv.h>

namespace addrtop::unwind {

ProgramImage::ProgramImage() : elf_(nullptr, elf_end) { elf_version(EV_CURRENT); }

std::optional<ProgramImage> ProgramImage::of_file(rings::UniqueFd file) {
  ProgramImage image;
  image.file_ = std::move(file);
  // Read, not mapped: a file that shrinks under a mapping would kill us.
  if (!image.file_ || !image.adopt(elf_begin(image.fd(), ELF_C_READ, nullptr))) return {};
  return image;
}

std::optional<ProgramImage> ProgramImage::of_own_vdso() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as a number
  const auto* start = reinterpret_cast<const char*>(::getauxval(AT_SYSINFO_EHDR));
  if (start == nullptr) return {};
  const auto& header = *reinterpret_cast<const Elf64_Ehdr*>(start);
  ProgramImage image;
  image.memory_.assign(start, start + header.e_shoff + u64{header.e_shnum} * header.e_shentsize);
  if (!image.adopt(elf_memory(image.memory_.data(), image.memory_.size()))) return {};
  return image;
}

bool ProgramImage::adopt(Elf* elf) {
  elf_.reset(elf);
  GElf_Ehdr header;
  if (gelf_getehdr(elf, &header) == nullptr || header.e_ident[EI_CLASS] != ELFCLASS64) return false;
  machine_ = header.e_machine;
  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(elf, index, &segment) != nullptr; ++index) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0)
      code_.push_back({segment.p_vaddr, segment.p_offset, segment.p_filesz});
  }
  return true;
}

std::string_view ProgramImage::build_id() const {
  const void* id = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(elf(), &id);
  if (size <= 0) return {};
  return {static_cast<const char*>(id), static_cast<std::size_t>(size)};
}

std::optional<u64> ProgramImage::address_of(u64 file_offset) const {
  for (const Segment& segment : code_) {
    if (file_offset - segment.offset < segment.size)
      return file_offset - segment.offset + segment.address;
  }
  return {};
}

std::optional<u64> ProgramImage::offset_of(u64 address) const {
  for (const Segment& segment : code_) {
    if (address - segment.address < segment.size) return address - segment.address + segment.offset;
  }
  return {};
}

}  // namespace addrtop::unwind
