#include "binary/file_search.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <array>
#include <filesystem>

#include "binary/build_id.h"
#include "binary/debuginfod.h"
#include "binary/embedded_files.h"
#include "binary/file_witness.h"
#include "binary/mapped_file.h"
#include "model/text.h"

namespace addrtop {
namespace {

using binary_cache::Part;

constexpr std::string_view debug_folder = "/usr/lib/debug";

std::string by_build_id(std::string_view folder, std::string_view id, std::string_view suffix) {
  return fmt::format("{}/.build-id/{}/{}{}", folder, to_hex(id.substr(0, 1)), to_hex(id.substr(1)),
                     suffix);
}

std::optional<ElfFile> if_id(rings::UniqueFd file, std::string_view id) {
  auto elf = ElfFile::from(std::move(file));
  return elf && elf->has_id(id) ? std::move(elf) : std::nullopt;
}

// A copy has a stamp of its own, so only the name under which it was found tells what it is.
std::optional<ElfFile> if_copy_of(rings::UniqueFd copy, std::string_view id) {
  return is_stamp(id) ? ElfFile::from(std::move(copy)) : if_id(std::move(copy), id);
}

std::optional<ElfFile> from_own_cache(const WantedBinary& wanted, Part part) {
  return if_copy_of(binary_cache::open(wanted.cache_key(), part), wanted.id);
}

std::optional<ElfFile> from_archives(const WantedBinary& wanted, Part part) {
  return if_copy_of(EmbeddedFiles::open(wanted.cache_key(), part), wanted.id);
}

std::optional<ElfFile> from_perfs_cache(std::string_view id) {
  const char* home = ::secure_getenv("HOME");
  if (home == nullptr) return {};
  return if_id(open_regular_file(by_build_id(home + std::string("/.debug"), id, "/elf")), id);
}

// The CRC-32 of .gnu_debuglink.
u32 checksum_of(const ElfFile& file) {
  std::array<u32, 256> table{};
  for (u32 byte = 0; byte < table.size(); ++byte) {
    table[byte] = byte;
    for (int bit = 0; bit < 8; ++bit)
      table[byte] = table[byte] >> 1 ^ (table[byte] & 1) * 0xedb88320;
  }
  std::vector<u8> block(std::size_t{1} << 16);
  u32 sum = ~u32{0};
  off_t offset = 0;
  for (ssize_t size = 0; (size = ::pread(file.fd(), block.data(), block.size(), offset)) > 0;
       offset += size) {
    for (const u8 byte : std::span(block).first(static_cast<std::size_t>(size)))
      sum = table[(sum ^ byte) & 0xff] ^ sum >> 8;
  }
  return ~sum;
}

// Holes cost their maker nothing, and a petabyte of them would keep checksum_of() busy for ever.
bool is_mostly_holes(const ElfFile& file) {
  constexpr off_t block_size = 512;
  constexpr off_t best_compression = 64;
  constexpr off_t quickly_read = off_t{256} << 20;
  struct stat status {};
  return ::fstat(file.fd(), &status) != 0 ||
         (status.st_size - quickly_read) / best_compression > status.st_blocks * block_size;
}

// Shared DWARF may be nothing but strings.
bool has_debug_sections(const ElfFile& file) {
  return file.has_symbols() || file.has_dwarf() || file.section(".debug_str") != nullptr;
}

// A file with the id but another stamp is most likely a copy, and may be another program. So it is
// taken only if the very file is out of reach.
FoundBinary search_for_binary(const WantedBinary& wanted, u32 pid, const Mapping& mapping) {
  // An archive comes first, since this host may have the same build without its symbols.
  FoundBinary found{from_archives(wanted, Part::binary)};
  if (found.file) return found;
  const auto accepts = [&](std::optional<ElfFile> file, u32 stamp) {
    if (!file) return false;
    if (!file->has_id(wanted.id)) {
      found.path_has_another = true;
      return false;
    }
    const bool is_it = file->has_stamp(stamp);
    if (is_it || !found.file) found.file = std::move(file);
    return is_it;
  };
  if (wanted.path == "[vdso]") {
    if (accepts(ElfFile::own_vdso(), 0)) return found;
  } else if (accepts(ElfFile::from(open_regular_file(std::string(plain_path(wanted.path)))),
                     wanted.stamp) ||
             accepts(ElfFile::from(open_regular_file(open_root(pid), wanted.path)), wanted.stamp) ||
             accepts(ElfFile::from(open_mapped_file(pid, wanted.path, mapping.inode, mapping.start,
                                                    mapping.end)),
                     wanted.stamp)) {
    return found;
  }
  const binary_cache::Key key = found.file ? wanted.cache_key().unshared() : wanted.cache_key();
  if (auto copy = if_copy_of(binary_cache::open(key, Part::binary), wanted.id))
    found.file = std::move(copy);
  if (!found.file) found.file = from_perfs_cache(wanted.id);
  if (!found.file) found.file = if_id(debuginfod::fetch_binary(wanted.id), wanted.id);
  return found;
}

// Stripping leaves a binary its id, so the copy from before may have what its path now lacks.
std::optional<ElfFile> unstripped_copy(const WantedBinary& binary) {
  auto copy = from_own_cache(binary, Part::binary);
  return copy && copy->has_dwarf() ? std::move(copy) : std::nullopt;
}

}  // namespace

FoundBinary find_binary(const WantedBinary& wanted, u32 pid, const Mapping& mapping) {
  if (wanted.id.empty()) return {};
  FoundBinary found = search_for_binary(wanted, pid, mapping);
  if (found.file) FileWitness::tell({*found.file, wanted, Part::binary, pid});
  return found;
}

WantedDebugFile debug_file_for(const ElfFile& file, const WantedBinary& binary) {
  WantedDebugFile wanted{is_stamp(binary.id) ? binary.id : file.id(), {}, {}, binary};
  if (!is_stamp(wanted.id)) wanted.paths.push_back(by_build_id(debug_folder, wanted.id, ".debug"));
  GElf_Word checksum = 0;
  if (const char* name = dwelf_elf_gnu_debuglink(file.elf(), &checksum)) {
    const std::string folder = binary.path.substr(0, binary.path.rfind('/'));
    for (const std::string& place :
         {folder, folder + "/.debug", std::string(debug_folder) + folder})
      wanted.paths.push_back(fmt::format("{}/{}", place, name));
    if (is_stamp(wanted.id)) wanted.checksum = checksum;
  }
  return wanted;
}

// The section is a path, a zero byte and a build id.
std::optional<WantedDebugFile> shared_dwarf_for(const ElfFile& file) {
  Elf_Scn* section = file.section(".gnu_debugaltlink");
  const Elf_Data* data = section != nullptr ? elf_getdata(section, nullptr) : nullptr;
  if (data == nullptr || data->d_buf == nullptr) return {};
  const std::string_view link(static_cast<const char*>(data->d_buf), data->d_size);
  const std::string_view path = link.substr(0, link.find('\0'));
  if (path.size() + 1 >= link.size()) return WantedDebugFile{};
  const std::string id(link.substr(path.size() + 1));
  return WantedDebugFile{id,
                         {by_build_id(debug_folder, id, ".debug"),
                          std::filesystem::path(present_path_of(file)).parent_path() / path},
                         {}};
}

std::optional<ElfFile> find_debug_file_in(const rings::UniqueFd& root,
                                          const WantedDebugFile& wanted) {
  for (const std::string& path : wanted.paths) {
    auto file = ElfFile::from(open_regular_file(root, path));
    if (!file || !has_debug_sections(*file)) continue;
    if (wanted.checksum && is_mostly_holes(*file)) continue;
    if (wanted.checksum ? checksum_of(*file) == *wanted.checksum : file->has_id(wanted.id))
      return file;
  }
  return {};
}

std::optional<ElfFile> find_debug_file(const WantedDebugFile& wanted, u32 pid) {
  const WantedBinary identity = wanted.binary.with_id(wanted.id);
  auto file = from_archives(identity, Part::debug_file);
  if (!file) file = find_debug_file_in(rings::UniqueFd(::open("/", O_PATH | O_CLOEXEC)), wanted);
  if (!file) file = find_debug_file_in(open_root(pid), wanted);
  if (!file) file = from_own_cache(identity, Part::debug_file);
  if (!file) file = unstripped_copy(identity);
  if (!file) file = if_id(debuginfod::fetch_debug_file(wanted.id), wanted.id);
  if (file) FileWitness::tell({*file, identity, Part::debug_file, pid});
  return file;
}

std::optional<ElfFile> find_kept_split_file(const WantedBinary& wanted) {
  rings::UniqueFd copy = EmbeddedFiles::open(wanted.cache_key(), Part::debug_file);
  if (!copy) copy = binary_cache::open(wanted.cache_key(), Part::debug_file);
  return ElfFile::from(std::move(copy));
}

std::string present_path_of(const ElfFile& file) {
  std::error_code unknown;
  return std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", file.fd()), unknown);
}

}  // namespace addrtop
