#include "binary/elf_file.h"

#include <elfutils/libdwelf.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "binary/build_id.h"

namespace addrtop {
namespace {

// A mapped file that someone truncates kills its reader, so only those are mapped that would take
// too much memory to read.
constexpr off_t largest_read_file = off_t{128} << 20;

std::pair<u64, u64> size_and_time_of(const struct stat& status) {
  return {status.st_size, nanoseconds_of(status.st_mtim)};
}

}  // namespace

std::optional<ElfFile> ElfFile::from(rings::UniqueFd file) {
  [[maybe_unused]] static const unsigned version = elf_version(EV_CURRENT);
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) return {};
  ElfFile opened;
  opened.file_ = std::move(file);
  const Elf_Cmd access = status.st_size > largest_read_file ? ELF_C_READ_MMAP : ELF_C_READ;
  opened.elf_.reset(elf_begin(opened.fd(), access, nullptr));
  if (elf_kind(opened.elf()) != ELF_K_ELF) return {};
  const void* id = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(opened.elf(), &id);
  opened.id_ = size > 0 ? std::string(static_cast<const char*>(id), static_cast<std::size_t>(size))
                        : stamp_of(status);
  opened.size_and_time_ = size_and_time_of(status);
  return opened;
}

std::optional<ElfFile> ElfFile::own_vdso() {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel tells it as a number
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(::getauxval(AT_SYSINFO_EHDR));
  if (header == nullptr) return {};
  const std::size_t size = header->e_shoff + std::size_t{header->e_shnum} * header->e_shentsize;
  rings::UniqueFd copy(::memfd_create("vdso", MFD_CLOEXEC));
  if (::write(copy.get(), header, size) != static_cast<ssize_t>(size)) return {};
  return from(std::move(copy));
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

Elf_Scn* ElfFile::section(std::string_view name) const {
  std::size_t names = 0;
  if (elf_getshdrstrndx(elf(), &names) != 0) return nullptr;
  for (Elf_Scn* each = nullptr; (each = elf_nextscn(elf(), each)) != nullptr;) {
    GElf_Shdr header;
    if (gelf_getshdr(each, &header) == nullptr || header.sh_type == SHT_NOBITS) continue;
    const char* text = elf_strptr(elf(), names, header.sh_name);
    if (text != nullptr && text == name) return each;
  }
  return nullptr;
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
