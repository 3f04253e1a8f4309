#include "binary/elf_file.h"

#include <elfutils/libdwelf.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <zstd.h>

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
  opened.size_and_time_ = size_and_time_of(status);
  return opened;
}

ElfFile::Handle ElfFile::passing_handle() const {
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

Elf* ElfFile::elf_for_dwarf() const {
  constexpr u32 zstd_kind = 2;
  // libelf has the same bound for zlib, against a small file that claims all of our memory.
  constexpr u64 best_ratio = 1032;
  for (Elf_Scn* each = nullptr; (each = elf_nextscn(elf(), each)) != nullptr;) {
    GElf_Shdr header;
    GElf_Chdr packing;
    if (gelf_getshdr(each, &header) == nullptr || (header.sh_flags & SHF_COMPRESSED) == 0 ||
        gelf_getchdr(each, &packing) == nullptr || packing.ch_type != zstd_kind ||
        packing.ch_size / best_ratio > header.sh_size) {
      continue;
    }
    Elf_Data* data = elf_getdata(each, nullptr);
    const std::size_t skipped = gelf_fsize(elf(), ELF_T_CHDR, 1, EV_CURRENT);
    std::vector<char> bytes(packing.ch_size);
    if (ZSTD_decompress(bytes.data(), bytes.size(), static_cast<char*>(data->d_buf) + skipped,
                        data->d_size - skipped) != bytes.size())
      continue;
    header.sh_flags &= ~GElf_Xword{SHF_COMPRESSED};
    header.sh_size = data->d_size = bytes.size();
    gelf_update_shdr(each, &header);
    data->d_type = ELF_T_BYTE;
    data->d_buf = unpacked_.emplace_back(std::move(bytes)).data();
  }
  return elf();
}

u64 ElfFile::dwarf_size() const {
  // More than anyone would open, yet safe to add up.
  constexpr u64 too_large = u64{1} << 40;
  std::size_t names = 0;
  if (elf_getshdrstrndx(elf(), &names) != 0) return 0;
  u64 total = 0;
  for (Elf_Scn* each = nullptr; (each = elf_nextscn(elf(), each)) != nullptr;) {
    GElf_Shdr section;
    if (gelf_getshdr(each, &section) == nullptr || section.sh_type == SHT_NOBITS) continue;
    const char* text = elf_strptr(elf(), names, section.sh_name);
    const std::string_view name = text != nullptr ? text : "";
    const bool is_gnu_packed = name.starts_with(".zdebug_");
    if (!name.starts_with(".debug_") && !is_gnu_packed) continue;
    u64 size = section.sh_size;
    if (is_gnu_packed || (section.sh_flags & SHF_COMPRESSED) != 0) {
      // libelf would read the whole section to tell this. The GNU form is "ZLIB" and 8 big-endian
      // bytes, and the other has the size after two words.
      const bool is_narrow = !is_gnu_packed && gelf_getclass(elf()) == ELFCLASS32;
      const u64 place = section.sh_offset + (is_gnu_packed || is_narrow ? 4 : 8);
      size = 0;
      if (::pread(fd(), &size, is_narrow ? 4 : 8, static_cast<off_t>(place)) <= 0) return too_large;
      if (is_gnu_packed) size = __builtin_bswap64(size);
    }
    total = std::min(too_large, total + std::min(too_large, size));
  }
  return total;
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
