#include "binary/elf_file.h"

#include <elfutils/libdwelf.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "binary/build_id.h"

namespace addrtop {
namespace {

constexpr off_t largest_read_file = off_t{128} << 20;

std::pair<u64, u64> size_and_time_of(const struct stat& status) {
  return {status.st_size, nanoseconds_of(status.st_mtim)};
}

}  // namespace

std::optional<ElfFile> ElfFile::from(rings::UniqueFd file, Access access) {
  [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) return {};
  ElfFile opened;
  opened.file_ = std::move(file);
  opened.is_mapped_ = access == Access::mapped_if_large && status.st_size > largest_read_file;
  opened.elf_ = opened.passing_handle();
  if (elf_kind(opened.elf()) != ELF_K_ELF) return {};
  const void* id = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(opened.elf(), &id);
  opened.id_ = size > 0 ? std::string(static_cast<const char*>(id), static_cast<std::size_t>(size))
                        : stamp_of(status);
  opened.stamp_ = short_stamp_of(status);
  opened.size_and_time_ = size_and_time_of(status);
  return opened;
}

void ElfFile::read_within(Ration& ration) {
  ration_ = &ration;
  view_ = ration.pager.view_of(fd(), size());
  elf_ = passing_handle();
}

ElfFile::Handle ElfFile::passing_handle() const {
  if (view_) return {elf_memory(const_cast<char*>(as_text(*view_).data()), size()), elf_end};
  // Only a file with more holes than there is address space has no view.
  if (ration_ != nullptr) return {nullptr, elf_end};
  return {elf_begin(fd(), is_mapped_ ? ELF_C_READ_MMAP : ELF_C_READ, nullptr), elf_end};
}

rings::UniqueFd copy_own_vdso() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel tells it as a number
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(::getauxval(AT_SYSINFO_EHDR));
  if (header == nullptr) return {};
  // The section headers come last.
  const std::size_t size = header->e_shoff + std::size_t{header->e_shnum} * header->e_shentsize;
  rings::UniqueFd copy(::memfd_create("vdso", MFD_CLOEXEC));
  if (::write(copy.get(), header, size) != static_cast<ssize_t>(size)) return {};
  return copy;
}

// An older perf pads a short id with zeroes, and every perf cuts a long one.
bool ElfFile::has_id(std::string_view id) const {
  constexpr std::size_t size_in_perf = 20;
  if (id.size() != size_in_perf) return id == id_;
  std::string as_in_perf = id_;
  as_in_perf.resize(size_in_perf);
  return id == as_in_perf;
}

bool ElfFile::was_rewritten() const {
  struct stat status {};
  return ::fstat(fd(), &status) != 0 || size_and_time_of(status) != size_and_time_;
}

GElf_Ehdr ElfFile::header() const {
  GElf_Ehdr found{};
  gelf_getehdr(elf(), &found);
  return found;
}

bool ElfFile::is_made_for(const Architecture& architecture) const {
  return gelf_getclass(elf()) == ELFCLASS64 && header().e_machine == architecture.machine;
}

// Only programs name an interpreter, apart from the C library, which stays loaded too. A static
// one has no soname either, but neither has many a plugin, so it goes by its type or its flag.
bool ElfFile::stays_loaded() const {
  if (header().e_type == ET_EXEC || !segments(PT_INTERP).empty()) return true;
  Elf_Data* dynamic = elf_getdata(section(".dynamic"), nullptr);
  GElf_Dyn entry;
  for (int index = 0; gelf_getdyn(dynamic, index, &entry) != nullptr; ++index) {
    if (entry.d_tag == DT_FLAGS_1) return (entry.d_un.d_val & (DF_1_PIE | DF_1_NODELETE)) != 0;
  }
  return false;
}

Elf_Scn* section_of(Elf* elf, std::string_view name) {
  std::size_t names = 0;
  if (elf_getshdrstrndx(elf, &names) != 0) return nullptr;
  for (Elf_Scn* each = nullptr; (each = elf_nextscn(elf, each)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(each, &header) == nullptr || header.sh_type == SHT_NOBITS) continue;
    const char* text = elf_strptr(elf, names, header.sh_name);
    if (text != nullptr && text == name) return each;
  }
  return nullptr;
}

Bytes bytes_of(Elf_Scn* section) {
  const Elf_Data* data = elf_getdata(section, nullptr);
  if (data == nullptr || data->d_buf == nullptr) return {};
  return {static_cast<const std::byte*>(data->d_buf), data->d_size};
}

std::vector<GElf_Phdr> ElfFile::segments(u32 type) const {
  std::vector<GElf_Phdr> found;
  GElf_Phdr header;
  for (int index = 0; gelf_getphdr(elf(), index, &header) != nullptr; ++index) {
    if (header.p_type == type) found.push_back(header);
  }
  return found;
}

}  // namespace addrtop
