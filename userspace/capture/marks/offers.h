#pragma once

#include <vector>

#include "capture/marks/closer.h"
#include "model/integers.h"
#include "rings/unique_fd.h"

// A short-lived program is gone before a sampler can look for its log in /proc. So it leaves the
// descriptor in the sampler's socket, which is named after the sampler's pid.
namespace addrtop::marks {

// Never waits. Returns whether `pid` is a sampler, of root's or of this user's, and has the log.
bool offer_log(int log, u32 pid);
// The nearest few.
std::vector<u32> own_ancestors();

class Offers {
 public:
  // Only one in a process gets offers.
  Offers();
  Offers(const Offers&) = delete;
  Offers& operator=(const Offers&) = delete;
  ~Offers();

  // Empty if there is none.
  rings::UniqueFd take(u64 inode);
  // Call it regularly, so that those which nobody takes are closed.
  void refresh();

 private:
  struct Offer {
    u64 time;
    rings::UniqueFd connection;
    rings::UniqueFd log{};
    u64 inode = 0;
  };

  [[nodiscard]] rings::UniqueFd accept() const;

  Closer closer_;
  rings::UniqueFd socket_;
  std::vector<Offer> offers_;
};

}  // namespace addrtop::marks
