#pragma once

#include <unordered_set>

#include "capture/delivery/delivery.h"

namespace addrtop {

// Tells the target's samples from others, where events fire for every task and no BPF program
// picks. The sideband follows exactly the target's processes, as long as no stranger's sample gets
// by.
class MemberPicker {
 public:
  explicit MemberPicker(Sideband& sideband) : sideband_(sideband) {}

  // As Delivery::keep_only().
  void keep_only(Delivery::MemberKind kind, const std::function<std::vector<u32>()>& list) {
    kind_ = kind;
    if (kind == Delivery::MemberKind::processes) return;
    for (const u32 tid : list()) threads_.insert(tid);
    sideband_.listen([this](const ProcessEvent& event) {
      if (event.kind != ProcessEvent::Kind::fork) return;
      threads_.erase(event.tid);
      if (threads_.contains(event.parent_tid)) threads_.insert(event.tid);
    });
  }

  [[nodiscard]] bool takes_everyone() const { return !kind_; }

  [[nodiscard]] bool takes(u32 pid, u32 tid) const {
    if (!kind_) return true;
    return sideband_.follows(pid) &&
           (kind_ == Delivery::MemberKind::processes || threads_.contains(tid));
  }

 private:
  Sideband& sideband_;
  std::optional<Delivery::MemberKind> kind_;
  std::unordered_set<u32> threads_;
};

}  // namespace addrtop
