#pragma once

#include <functional>
#include <map>

#include "binary/binary_cache.h"
#include "formats/zstd.h"

namespace addrtop {

// The binaries and debug files inside one archive, which every search for names finds while this
// lives. They are untrusted: they stay in memory, and their names are never used as paths.
class EmbeddedFiles {
 public:
  EmbeddedFiles();
  EmbeddedFiles(const EmbeddedFiles&) = delete;
  EmbeddedFiles& operator=(const EmbeddedFiles&) = delete;
  ~EmbeddedFiles();

  // Takes the payload of a chunk. Throws Malformed. A file that lacks a piece is never found.
  void take(Bytes piece);
  [[nodiscard]] bool empty() const { return files_.empty(); }

  static std::string name_for(const binary_cache::Key& key, binary_cache::Part part);
  // Gives `write` the payloads that hold `file`.
  static void pack(const ElfFile& file, const std::string& name,
                   const std::function<void(Bytes piece)>& write);
  // Looks in all archives that are open. Any thread may call it.
  static rings::UniqueFd open(const binary_cache::Key& key, binary_cache::Part part);

 private:
  struct Unfinished {
    std::string name;
    u64 size = 0;
    u64 filled = 0;
    rings::UniqueFd file{};
  };

  std::map<std::string, rings::UniqueFd> files_;
  Unfinished unfinished_;
  u64 packed_bytes_ = 0;
  u64 unpacked_bytes_ = 0;
  std::optional<Decompressor> decompressor_;
};

}  // namespace addrtop
