#pragma once

#include <deque>
#include <set>
#include <string>

#include "binary/elf_file.h"

// Copies of binaries that will not be found by their paths, named by their ids. They are in the
// user's private cache, or in a folder beside a recording.
namespace addrtop::binary_cache {

enum class Part { binary, debug_file };

// A copy is named by its id. Some builds give different programs one id, so a file that differs
// from that copy gets a name of its own, from the place in which a process had it.
struct Key {
  Key(std::string_view id, std::string_view path, u64 inode, u32 stamp);

  // For a file that must not be taken for another with its id, even if that has no copy.
  [[nodiscard]] Key unshared() const {
    Key key = *this;
    key.shared_name = own_name;
    return key;
  }

  std::string shared_name;
  std::string own_name;
};

// The cache's path; empty if the user has no home of their own.
std::string folder();

constexpr const char* beside_recordings = "binaries";
// How the name of an unfinished copy begins.
constexpr std::string_view partial_prefix = "partial-";

// The name under which a binary belongs in a folder of copies.
std::string name_in(const rings::UniqueFd& folder, const ElfFile& binary, const Key& key);
// The name of the debug file that goes with a binary's copy.
inline std::string debug_name(const std::string& name) { return name + ".debug"; }
bool have_same_bytes(int first, const ElfFile& second);
// Whether the folder has the bytes of `file` under `name`.
bool has_copy(const rings::UniqueFd& folder, const std::string& name, const ElfFile& file);
// Copies `size` bytes of a file to `name` in `folder`, whole or not at all. Returns 0 or an errno.
int copy(const ElfFile& file, u64 size, const std::string& folder, const std::string& name);

// Makes open() look also in the folder beside a recording, unless another user could have put it
// or its files there.
void look_beside(const std::string& recording);

rings::UniqueFd open(const Key& key, Part part);

// Copies files into the cache, and makes room by dropping the copies that were used longest ago. It
// lists the cache once, so it is for one batch of files.
class Filler {
 public:
  Filler();

  // Returns 0 or an errno.
  int store(const ElfFile& file, const Key& key, Part part);
  // The bytes that the cache's disk has free; nothing without a cache.
  [[nodiscard]] std::optional<u64> free_space() const;

 private:
  struct Copy {
    u64 size;
    std::string name;
  };

  void list_copies();
  void make_room(u64 size);

  rings::UniqueFd held_;
  int error_ = ENOENT;                      // why the cache is not held
  std::optional<std::deque<Copy>> copies_;  // from the one that was used longest ago
  std::set<std::string> just_used_;         // since the listing, whose order they have outdated
  u64 bytes_ = 0;
};

}  // namespace addrtop::binary_cache
