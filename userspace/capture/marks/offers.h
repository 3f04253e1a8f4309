#pragma once

#include <vector>

#include "capture/marks/closer.h"
#include "model/integers.h"
#include "rings/unique_fd.h"

// A short-lived program is gone before a sampler can look for its log in /proc. So it leaves the
// descriptor in the sampler's socket, which is named after the sampler's pid.
namespace addrtop::marks {

// Offers a log without waiting. Returns whether `pid` is a sampler, of root's or of this user's,
// and has the log.
bool offer_log(int log, u32 pid);
// The pids of this process's nearest few ancestors, any of which may be a sampler.
std::vector<u32> own_ancestors();

class Offers {
 public:
  // Only the first object of this class in a process gets offers.
  Offers();
  Offers(const Offers&) = delete;
  Offers& operator=(const Offers&) = delete;
  ~Offers();

  // The offered log with this inode; empty if there is none.
  rings::UniqueFd take(u64 inode);
  // Accepts new offers, and closes those that nobody took. Call it regularly.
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
