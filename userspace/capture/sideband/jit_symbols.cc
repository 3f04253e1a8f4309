#include "capture/sideband/jit_symbols.h"

#include "system/procfs.h"

namespace addrtop {

void JitSymbols::follow(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  const auto jit = jits_.find(event.pid);
  if (event.kind == Kind::fork && event.pid != event.parent_pid) {
    jits_.erase(event.pid);
    lives_[event.pid] = {event.time, event.time};
    if (jits_.contains(event.parent_pid)) add(event.pid);
  } else if (event.kind == Kind::exec) {
    lives_[event.pid].program_start = event.time;
    if (jit == jits_.end()) return;
    jit->second.reader.restart(event.time);
    if (!jit->second.file) jits_.erase(jit);
  } else if (event.kind == Kind::exit && event.tid == event.pid) {
    lives_.erase(event.pid);
    if (jit != jits_.end()) jit->second.main_thread_is_gone = true;
  } else if (jit == jits_.end() && maps_generated_code(event)) {
    add(event.pid);
  }
}

void JitSymbols::add(u32 pid) {
  const auto known = lives_.find(pid);
  const Life life = known == lives_.end() ? Life{} : known->second;
  jits_.emplace(pid, Jit{{pid, life.program_start}, life.birth});
}

void JitSymbols::take(u64 time, u64 wall_time, std::vector<ProcessEvent>& events) {
  for (auto each = jits_.begin(); each != jits_.end();) {
    auto& [pid, jit] = *each;
    if (!jit.place) jit.place = PerfMapPlace::of_living(pid);
    if (!jit.place) {
      // If we have not seen its birth, it is our command.
      const u64 start = jit.birth
                            ? wall_time - (time - std::min(time, *jit.birth))
                            : start_wall_time_of(static_cast<u32>(::getpid())).value_or(wall_time);
      jit.place = PerfMapPlace::of_gone(pid, start);
    }
    const bool is_gone =
        jit.main_thread_is_gone && task_status(pid).value_or(TaskStatus{}).threads <= 1;
    if (auto file = jit.place->open()) jit.file = std::move(file);
    jit.reader.read(jit.file, time, is_gone, events);
    each = is_gone ? jits_.erase(each) : std::next(each);
  }
}

}  // namespace addrtop
