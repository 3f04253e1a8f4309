#include "formats/spe/tasks.h"

namespace addrtop::spe {
namespace {

constexpr std::size_t max_states_per_thread = 256;
constexpr std::size_t max_dead_threads = 64 * 1024;
constexpr std::size_t max_waiting_events = 64 * 1024;
// The exit of a thread that only a switch told of may never be heard.
constexpr std::size_t max_threads_from_switches = 256 * 1024;

constexpr at_spe_task nobody{AT_SPE_NOBODY, AT_SPE_NOBODY};
constexpr at_spe_turn unknown_turn{0, nobody};

struct Trailer {
  at_spe_task task;
  u64 time;
  u32 cpu;
};

std::optional<Trailer> trailer_of(const perf_event_attr& attr, const perf::Record& record) {
  const auto [pid, tid, cpu] = perf::origin_of(attr, record);
  const auto time = perf::time_of(attr, record);
  if (!pid || !tid || !time || !cpu) return {};
  return Trailer{{*pid, *tid}, *time, *cpu};
}

at_spe_task task_after(const perf::Record& record, const Trailer& trailer) {
  const bool leaves = (record.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0;
  if (record.type == PERF_RECORD_SWITCH) return leaves ? nobody : trailer.task;
  if (record.type == PERF_RECORD_SWITCH_CPU_WIDE && !leaves) return trailer.task;
  return ByteReader(record.body).read<at_spe_task>();
}

}  // namespace

void Tasks::apply(const ProcessEvent& event) {
  if (event.kind == ProcessEvent::Kind::mapping || event.kind == ProcessEvent::Kind::cgroup) return;
  waiting_.push_back(event);
  ++threads_version_;
  if (waiting_.size() == max_waiting_events) apply_waiting_events();
}

void Tasks::absorb(const perf_event_attr& attr, const perf::Record& record) {
  if (record.type != PERF_RECORD_SWITCH && record.type != PERF_RECORD_SWITCH_CPU_WIDE &&
      record.type != PERF_RECORD_ITRACE_START && record.type != PERF_RECORD_LOST) {
    return;
  }
  const auto trailer = trailer_of(attr, record);
  if (!trailer) return;
  if (record.type != PERF_RECORD_LOST) {
    add_turn(trailer->cpu, trailer->time, task_after(record, *trailer));
  } else if (const auto turns = turns_.find(trailer->cpu); turns != turns_.end()) {
    // The end of the last turn may be among what was lost.
    turns->second.back().task = nobody;
    lacks_turns_ = true;
  }
}

void Tasks::add_turn(u32 cpu, u64 time, at_spe_task task) {
  if (cpu > 0xffff) return;
  std::vector<at_spe_turn>& turns = turns_[cpu];
  if (turns.empty()) turns.push_back(unknown_turn);
  if (turns.size() == most_turns_) {
    turns.erase(turns.begin(), turns.begin() + static_cast<std::ptrdiff_t>(most_turns_ / 2));
    turns.front() = unknown_turn;
    lacks_turns_ = true;
  }
  turns.insert(std::ranges::upper_bound(turns, time, {}, &at_spe_turn::time), {time, task});

  // A context packet needs the pid of a thread that no process event has named.
  if (task.tid != AT_SPE_NOBODY && threads_.size() < max_threads_from_switches &&
      !threads_.contains(task.tid)) {
    threads_[task.tid].push_back({.since = 0, .pid = task.pid, .comm = {}, .exec_count = 0});
    ++threads_version_;
  }
}

void Tasks::forget_turns(u32 cpu, u64 time) {
  const auto found = turns_.find(cpu);
  if (found == turns_.end()) return;
  std::vector<at_spe_turn>& turns = found->second;
  const auto covering = std::ranges::upper_bound(turns, time, {}, &at_spe_turn::time) - 1;
  if (covering == turns.begin()) return;
  turns.erase(turns.begin() + 1, covering);
  // One burst of switches must not stay resident on each of hundreds of CPUs.
  if (turns.capacity() > std::max<std::size_t>(8 * turns.size(), 4096)) turns.shrink_to_fit();
}

std::span<const at_spe_turn> Tasks::turns_from(u32 cpu, u64 time) const {
  const auto found = turns_.find(cpu);
  if (found == turns_.end()) return {&unknown_turn, 1};
  const std::vector<at_spe_turn>& turns = found->second;
  return {std::ranges::upper_bound(turns, time, {}, &at_spe_turn::time) - 1, turns.end()};
}

at_spe_thread Tasks::thread_at(u32 tid, u64 time) {
  apply_waiting_events();
  at_spe_thread thread{};
  thread.last_time = end_of_time;
  thread.task = {AT_SPE_NOBODY, tid};
  const auto found = threads_.find(tid);
  if (tid == AT_SPE_NOBODY || found == threads_.end()) return thread;

  const std::vector<State>& states = found->second;
  const auto next = std::ranges::upper_bound(states, time, {}, &State::since);
  if (next != states.end()) thread.last_time = next->since - 1;
  if (next == states.begin()) {
    // A thread keeps its process, so a later event tells that much.
    thread.task.pid = next->pid;
    return thread;
  }
  const State& state = *(next - 1);
  thread.first_time = state.since;
  thread.task.pid = state.pid;
  thread.exec_count = state.exec_count;
  std::ranges::copy(state.comm, thread.comm);
  return thread;
}

// As late as can be, since a child takes its parent's name and so the order matters.
void Tasks::apply_waiting_events() {
  if (waiting_.empty()) return;
  std::ranges::stable_sort(waiting_, {}, &ProcessEvent::time);
  for (const ProcessEvent& event : waiting_) {
    present_.apply(event);
    remember_state(event);
    if (event.kind == ProcessEvent::Kind::exit) remember_exit(event);
  }
  waiting_.clear();
}

void Tasks::remember_state(const ProcessEvent& event) {
  Sample of_thread{};
  at_spe_set_task(&of_thread, {event.pid, event.tid});
  std::vector<State>& states = threads_[event.tid];
  if (states.size() == max_states_per_thread) states.erase(states.begin());
  states.insert(std::ranges::upper_bound(states, event.time, {}, &State::since),
                {event.time, event.pid, present_.comm(of_thread), present_.exec_count(of_thread)});
}

void Tasks::remember_exit(const ProcessEvent& event) {
  exits_.emplace_back(event.time, event.tid);
  if (exits_.size() <= max_dead_threads) return;
  const auto [time, tid] = exits_.front();
  exits_.pop_front();
  const auto thread = threads_.find(tid);
  if (thread != threads_.end() && thread->second.back().since <= time) threads_.erase(thread);
}

}  // namespace addrtop::spe
