#pragma once

#include <map>

#include "binary/binary_cache.h"
#include "model/process_table.h"

// Finding the files that hold a binary's names. None is returned unless its id or its checksum
// shows that it is the right one.
namespace addrtop {

// A binary as a process knew it.
struct WantedBinary {
  std::string path;
  std::string id;
  u64 inode = 0;
  u32 stamp = 0;

  // `mapping` has an id, and its names are in `names`.
  static WantedBinary of(const Mapping& mapping, const NamePool& names) {
    return {std::string(names.text(mapping.name)),
            std::string(names.text(mapping.build_id.value())), mapping.inode, mapping.stamp};
  }
  [[nodiscard]] binary_cache::Key cache_key() const { return {id, path, inode, stamp}; }
  // The identity of a file that goes with the binary, and has an id of its own.
  [[nodiscard]] WantedBinary with_id(const std::string& own_id) const {
    return {path, own_id, inode, stamp};
  }
};

// Different programs may have one id, so the path counts too. In different containers they may even
// have one path, and differ only by their stamps.
using IdAndPath = std::tuple<std::string_view, std::string_view, u32>;

inline IdAndPath id_and_path_of(const Mapping& mapping, const NamePool& names) {
  return {names.text(mapping.build_id.value()), names.text(mapping.name), mapping.stamp};
}

struct ByIdAndPath {
  using is_transparent = void;
  bool operator()(const IdAndPath& left, const IdAndPath& right) const { return left < right; }
};

template <typename Value>
using BinaryMap = std::map<std::tuple<std::string, std::string, u32>, Value, ByIdAndPath>;

// A separate debug file. DWARF that several binaries share, as dwz makes it, is one too.
struct WantedDebugFile {
  std::string id;
  std::vector<std::string> paths;
  std::optional<u32> checksum;  // for a binary without a build id
  WantedBinary binary{};        // empty for DWARF that is shared
};

struct FoundBinary {
  std::optional<ElfFile> file;
  bool path_has_another = false;
};

// `pid` had the binary at `mapping`, and may be gone.
FoundBinary find_binary(const WantedBinary& wanted, u32 pid, const Mapping& mapping);

WantedDebugFile debug_file_for(const ElfFile& file, const WantedBinary& binary);
// The file with the DWARF that `file` shares with others; nothing if its own is whole.
std::optional<WantedDebugFile> shared_dwarf_for(const ElfFile& file);

std::optional<ElfFile> find_debug_file_in(const rings::UniqueFd& root,
                                          const WantedDebugFile& wanted);
// Looks in open archives, on this host, in the root of `pid`, in our cache, and at last through
// debuginfod.
std::optional<ElfFile> find_debug_file(const WantedDebugFile& wanted, u32 pid);
// A .dwo file or package from an archive or our cache. The caller checks it by its units' ids.
std::optional<ElfFile> find_kept_split_file(const WantedBinary& wanted);

// Where `file` is now; empty if that is unknown.
std::string present_path_of(const ElfFile& file);

}  // namespace addrtop
