#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/integers.h"

namespace addrtop::allocs {

// The heap blocks that have names, and how long those of each site have lived.
class NamedBlocks {
 public:
  struct Place {
    u32 pid;
    u64 address;
  };

  void add(Place place, u64 time, std::string_view site);
  // Returns whether the block had a name.
  bool remove(Place place, u64 time);
  // Removes those that start within `length` of `place`, and returns whether there were any.
  bool remove_within(Place place, u64 length);
  void remove_process(u32 pid) { blocks_.erase(pid); }

  [[nodiscard]] bool has_process(u32 pid) const { return blocks_.contains(pid); }
  [[nodiscard]] std::vector<u32> processes() const;
  // The blocks that will probably be freed, since others from their site have been at such an age.
  [[nodiscard]] std::vector<Place> short_lived(u64 time) const;

 private:
  struct Block {
    u64 birth;
    u64* longest_life;  // of its site's freed blocks; 0 if there were none
  };

  std::unordered_map<u32, std::map<u64, Block>> blocks_;  // by pid and address
  std::map<std::string, u64, std::less<>> longest_lives_;
};

}  // namespace addrtop::allocs
