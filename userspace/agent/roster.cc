#include "agent/roster.h"

#include "system/cgroups.h"

namespace addrtop::agent {
namespace {

// A thread is still sampled while it dies.
constexpr u64 kept_after_exit = ns_per_second;
constexpr std::size_t few_cgroups = 256;

}  // namespace

Roster::Roster(const RunInfo& info) { named_.begin(info, true); }

void Roster::follow(const ProcessEvent& event) {
  if (event.kind == Kind::cgroup) {
    cgroups_[static_cast<u32>(event.inode)] = {event};
    return;
  }
  if (event.kind == Kind::unmapped) return;
  Process& process = processes_[event.pid];
  if (event.kind == Kind::fork && event.pid != event.parent_pid)
    process = {.parent = event.parent_pid};
  if (event.kind == Kind::exec) process = {.parent = process.parent};
  if (process.life == 0) process.life = ++lives_;
  auto& facts = process.facts;
  switch (event.kind) {
    case Kind::fork:
    case Kind::exec:
    case Kind::rename: process.threads[event.tid].reset(); break;
    case Kind::exit:
      process.threads[event.tid] = event.time;
      facts.erase({Kind::stack, event.tid});
      facts.erase({Kind::region, event.tid});
      exits_.push_back({event.time, event.pid, event.tid});
      reap(event.time);
      break;
    case Kind::stack:
    case Kind::region: facts[{event.kind, event.tid}] = event; break;
    case Kind::symbol:
    case Kind::named_range:
    case Kind::range_ended: {
      const Kind kind = event.kind == Kind::symbol ? Kind::symbol : Kind::named_range;
      const u64 last = event.start + std::min(std::max<u64>(event.length, 1) - 1, ~event.start);
      facts.erase(facts.lower_bound({kind, event.start}), facts.upper_bound({kind, last}));
      if (event.kind == kind) facts[{kind, event.start}] = event;
      break;
    }
    default: break;
  }
}

void Roster::reap(u64 time) {
  for (; !exits_.empty() && exits_.front().time + kept_after_exit < time; exits_.pop_front()) {
    const Exit& exit = exits_.front();
    const auto process = processes_.find(exit.pid);
    if (process == processes_.end()) continue;
    auto& threads = process->second.threads;
    const auto thread = threads.find(exit.tid);
    if (thread == threads.end() || thread->second != exit.time) continue;
    threads.erase(thread);
    if (threads.empty()) processes_.erase(process);
  }
}

void Roster::sweep() {
  if (cgroups_.size() <= few_cgroups) return;
  const auto present = list_cgroups();
  for (auto each = cgroups_.begin(); each != cgroups_.end();) {
    const bool is_gone = !present.contains(each->first);
    const bool was_gone = std::exchange(each->second.seemed_gone, is_gone);
    each = is_gone && was_gone ? cgroups_.erase(each) : std::next(each);
  }
}

u64 Roster::life_of(u32 pid) const {
  const auto process = processes_.find(pid);
  return process == processes_.end() ? 0 : process->second.life;
}

u32 Roster::parent_of(u32 pid) const {
  const auto process = processes_.find(pid);
  return process == processes_.end() ? 0 : process->second.parent;
}

std::string Roster::name_of_thread(u32 tid) {
  Sample sample{};
  sample.flags = AT_HAS_TID;
  sample.tid = tid;
  const auto name = table().thread_name(sample);
  return name ? std::string(table().names().text(*name)) : "";
}

bool Roster::is_running(u32 pid) const {
  const auto process = processes_.find(pid);
  return process != processes_.end() &&
         std::ranges::any_of(process->second.threads,
                             [](const auto& thread) { return !thread.second; });
}

void Roster::describe(u32 pid, u64 time, const Listener& listener) {
  describe_beyond({}, pid, time, listener);
}

void Roster::describe_as_fork(u32 pid, u32 model, u64 time, const Listener& listener) {
  listener({.kind = Kind::fork,
            .time = time,
            .pid = pid,
            .tid = pid,
            .parent_pid = model,
            .parent_tid = model});
  // The model may have named other things at the same addresses since the true fork.
  const auto& facts = processes_.at(model).facts;
  for (const auto& [kind, ending] :
       {std::pair{Kind::symbol, Kind::symbol}, {Kind::named_range, Kind::range_ended}}) {
    const auto fact = facts.lower_bound({kind, 0});
    if (fact != facts.end() && fact->first.first == kind)
      listener({.kind = ending, .time = time, .pid = pid, .tid = pid, .length = ~u64{0}});
  }
  describe_beyond(table().mappings(model), pid, time, listener);
}

void Roster::describe_beyond(const AddressSpace& told, u32 pid, u64 time,
                             const Listener& listener) {
  const auto process = processes_.find(pid);
  if (process == processes_.end()) return;
  ProcessEvent event{.kind = Kind::rename, .time = time, .pid = pid};
  for (const auto& thread : process->second.threads) {
    event.tid = thread.first;
    event.name = name_of_thread(event.tid);
    if (!event.name.empty()) listener(event);
  }
  const NamePool& names = table().names();
  event.kind = Kind::mapping;
  event.tid = pid;
  table().mappings(pid).for_each_not_in(told, [&](const Mapping& mapping) {
    // A .bss that was told again in a smaller piece would be taken for a sign of its library's end.
    const Mapping* larger = mapping.inode == 0 ? told.covering(mapping.start) : nullptr;
    if (larger != nullptr && larger->start == mapping.start && larger->end >= mapping.end &&
        larger->name == mapping.name && larger->protection == mapping.protection)
      return;
    event.start = mapping.start;
    event.length = mapping.end - mapping.start;
    event.file_offset = mapping.file_offset;
    event.device = mapping.device;
    event.inode = mapping.inode;
    event.protection = mapping.protection;
    event.map_flags = mapping.map_flags;
    event.name = names.text(mapping.name);
    if (event.name == "[anon]") event.name.clear();
    event.build_id = mapping.build_id ? names.text(*mapping.build_id) : "";
    event.parent_pid = 0;
    event.parent_tid = mapping.stamp;
    listener(event);
  });
  for (const auto& fact : process->second.facts) {
    event = fact.second;
    event.time = time;
    listener(event);
  }
}

}  // namespace addrtop::agent
