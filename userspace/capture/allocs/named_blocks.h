#pragma once

#include <map>
#include <optional>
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

  struct Survivor {
    Place place;
    u64 size;
    std::string_view site;
    bool is_short_lived;  // others from its site have been freed at about its age
  };

  void add(Place place, u64 size, u64 time, std::string_view site);
  // Returns whether the block had a name.
  bool remove(Place place, u64 time);
  // Removes those with a byte within `length` of `place`, and returns where the first started.
  std::optional<u64> remove_within(Place place, u64 length);
  void remove_process(u32 pid) { blocks_.erase(pid); }

  [[nodiscard]] bool has_process(u32 pid) const { return blocks_.contains(pid); }
  [[nodiscard]] std::vector<u32> processes() const;
  [[nodiscard]] std::vector<Survivor> survivors_at(u64 time) const;

 private:
  // For each site, the longest life of its freed blocks; 0 if there were none.
  using Lives = std::map<std::string, u64, std::less<>>;
  struct Block {
    u64 birth;
    u64 size;
    Lives::iterator site;
  };

  std::unordered_map<u32, std::map<u64, Block>> blocks_;  // by pid and address
  Lives longest_lives_;
};

}  // namespace addrtop::allocs
