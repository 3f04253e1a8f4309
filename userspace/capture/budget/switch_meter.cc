#include "capture/budget/switch_meter.h"

#include <algorithm>
#include <utility>

namespace addrtop {

double SwitchMeter::rate() {
  constexpr u64 longest_pause = ns_per_second / 2;
  if (const u64 time = now(); time >= looked_at_ + pause_) {
    look(time);
    pause_ = std::min(2 * pause_, longest_pause);
  }
  return rate_;
}

void SwitchMeter::look(u64 time) {
  constexpr std::size_t threads_in_a_look = 8;
  constexpr double fading = 0.75;
  const std::vector<u32> threads = threads_();
  if (last_readings_.size() > 2 * threads.size() + threads_in_a_look) last_readings_.clear();
  ThreadUsage news;
  for (std::size_t read = 0; read < std::min(threads.size(), threads_in_a_look); ++read) {
    const u32 tid = threads[next_thread_++ % threads.size()];
    const auto usage = usage_of_thread(tid);
    if (!usage) continue;
    // A thread's first reading tells the habits of its whole life, but must not outweigh the
    // present.
    const ThreadUsage before = std::exchange(last_readings_[tid], *usage);
    const u64 cpu_ns = usage->cpu_ns - std::min(usage->cpu_ns, before.cpu_ns);
    const u64 shrinking = before.cpu_ns == 0 ? 1 + cpu_ns / (time - looked_at_) : 1;
    news.cpu_ns += cpu_ns / shrinking;
    news.switches += (usage->switches - std::min(usage->switches, before.switches)) / shrinking;
  }
  if (news.cpu_ns != 0) {
    switches_ = fading * switches_ + static_cast<double>(news.switches);
    cpu_ns_ = fading * cpu_ns_ + static_cast<double>(news.cpu_ns);
  }
  const u64 target_ns = std::max(target_ns_, target_time_());
  const double busy_cpus = static_cast<double>(target_ns - std::exchange(target_ns_, target_ns)) /
                           static_cast<double>(time - std::exchange(looked_at_, time));
  rate_ = cpu_ns_ == 0 ? 0 : busy_cpus * switches_ / cpu_ns_;
}

}  // namespace addrtop
