#pragma once

#include <functional>

#include "system/target.h"

namespace addrtop::counting {

// Whose events are counted: a target as on the command line, or else some threads without those
// that they start.
struct Scope {
  std::optional<Target> target{};
  u32 command_pid = 0;  // where the target is a command; it has not called exec yet
  std::vector<u32> threads{};

  [[nodiscard]] bool is(Target::Kind kind) const { return target && target->kind() == kind; }
  [[nodiscard]] bool is_on_cpus() const {
    return is(Target::Kind::system) || is(Target::Kind::cgroup);
  }
  [[nodiscard]] bool follows_children() const { return target && !is_on_cpus(); }
  // The threads in the scope at this moment, sorted.
  [[nodiscard]] std::vector<u32> list_threads() const;
};

// Calls `take` with the scope's threads, and again if one was born meanwhile, since nothing says
// what that one has inherited. Returns false if that happened each time.
bool take_settled_threads(const Scope& scope,
                          const std::function<void(const std::vector<u32>&)>& take);

}  // namespace addrtop::counting
