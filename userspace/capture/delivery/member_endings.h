#pragma once

#include <map>
#include <utility>
#include <vector>

#include "bpf/control.h"
#include "model/integers.h"

namespace addrtop {

// Gives each life of a member one ending. That is its last news, which comes once it is reaped, or
// else the news of its exit. By the time of the former, its id may be another's.
class MemberEndings {
 public:
  void add_exit(const at_member_news& news, u64 time);
  void add_last(const at_member_news& news);
  // Says that whoever has had `id` so far is gone.
  void release_id(u32 id);

  // Whether the news is of one whose id was released.
  [[nodiscard]] bool is_of_earlier_life(const at_member_news& news) const;
  // Whether the present holder of `id` has had its ending.
  [[nodiscard]] bool has_ended(u32 id) const;

  // The endings since the last call. An exit that was heard by `time` waits no longer.
  std::vector<at_member_news> take(u64 time);

 private:
  using Life = std::pair<u32, u64>;  // the id and the time of birth
  struct Exit {
    at_member_news news;
    u64 heard_at;
    bool is_taken = false;
    bool is_id_released = false;
  };

  std::map<Life, Exit> exits_;  // whose last news is yet to come
  std::vector<at_member_news> endings_;
};

}  // namespace addrtop
