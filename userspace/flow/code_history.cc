#include "flow/code_history.h"

#include "binary/mapped_code.h"
#include "formats/read_limits.h"
#include "model/clock.h"

namespace addrtop::flow {

void CodeHistory::add(const ProcessEvent& event) {
  static constexpr ReadLimit changes_of_code{u64{1} << 20, "changes of code in a processor trace"};
  // Only a new process, or a new program, has other code than its threads had.
  const bool is_of_thread =
      event.kind == ProcessEvent::Kind::exit ||
      (event.kind == ProcessEvent::Kind::fork && event.pid == event.parent_pid);
  if (auto change = is_of_thread ? std::nullopt : as_change_of_code(event)) {
    changes_of_code.add(count_, 1);
    waiting_.push_back(std::move(*change));
  }
}

void CodeHistory::take_in() {
  std::ranges::stable_sort(waiting_, {}, &ProcessEvent::time);
  for (const ProcessEvent& event : waiting_) {
    present_.apply(event);
    std::vector<State>& states = states_[event.pid];
    if (states.empty() || states.back().since < event.time) states.push_back({event.time, {}});
    states.back().space = present_.mappings(event.pid);
  }
  waiting_.clear();
}

std::optional<CodeHistory::Found> CodeHistory::find(u32 pid, u64 address, u64 time) const {
  constexpr std::ptrdiff_t farthest_look = 256;
  const auto process = states_.find(pid);
  if (process == states_.end()) return {};
  const std::vector<State>& states = process->second;
  auto state = std::ranges::upper_bound(states, time, {}, &State::since);
  if (state != states.begin()) --state;
  for (const auto end = state + std::min(farthest_look, states.end() - state); state != end;
       ++state) {
    if (const Mapping* mapping = state->space.covering(address))
      return Found{mapping, state->since, state + 1 == states.end() ? end_of_time : state[1].since};
  }
  return {};
}

}  // namespace addrtop::flow
