#include "model/process_table.h"

namespace addrtop {
namespace {

// A thread is still sampled while it dies, after its exit was announced.
constexpr u64 remembered_after_exit = 10 * ns_per_second;

}  // namespace

u32 NamePool::intern(std::string_view name) {
  if (const auto found = ids_.find(name); found != ids_.end()) return found->second;
  const auto id = static_cast<u32>(texts_.size());
  ids_.emplace(texts_.emplace_back(name), id);
  return id;
}

void ProcessTable::apply(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  switch (event.kind) {
    case Kind::mapping: add_mapping(event); break;
    case Kind::fork: add_child(event); break;
    case Kind::exec:
      processes_[event.pid].space.reset();
      ++processes_[event.pid].exec_count;
      [[fallthrough]];
    case Kind::rename: living_thread(event.pid, event.tid).name = names_.intern(event.name); break;
    case Kind::exit:
      living_thread(event.pid, event.tid).exit_time = event.time;
      exits_.emplace_back(event.time, event.tid);
      forget_long_dead(event.time);
      break;
    case Kind::cgroup: cgroups_[static_cast<u32>(event.inode)] = names_.intern(event.name); break;
  }
}

void ProcessTable::clear() {
  processes_.clear();
  threads_.clear();
  cgroups_.clear();
  exits_.clear();
}

// The kernel announces no munmap, so a new mapping replaces whatever it overlaps.
void ProcessTable::add_mapping(const ProcessEvent& event) {
  const u64 end = event.start + std::min(event.length, ~event.start);
  if (end == event.start) return;
  auto& shared = processes_[event.pid].space;
  if (shared.use_count() != 1) {
    shared = shared ? std::make_shared<AddressSpace>(*shared) : std::make_shared<AddressSpace>();
  }
  AddressSpace& space = *shared;
  const auto split_at = [&space](u64 address) {
    auto before = space.lower_bound(address);
    if (before == space.begin() || (--before)->second.end <= address) return;
    space.emplace(address, before->second);
    before->second.end = address;
  };
  split_at(event.start);
  split_at(end);
  space.erase(space.lower_bound(event.start), space.lower_bound(end));
  const bool anonymous = event.name.empty() || event.name == "//anon";
  space.emplace(event.start, Region{end, names_.intern(anonymous ? "[anon]" : event.name)});
}

void ProcessTable::add_child(const ProcessEvent& event) {
  const auto parent = threads_.find(event.parent_tid);
  const auto inherited_name = parent == threads_.end() ? std::nullopt : parent->second.name;
  remove_thread(event.tid);
  living_thread(event.pid, event.tid).name = inherited_name;
  if (event.pid != event.parent_pid) {
    const auto from = processes_.find(event.parent_pid);
    auto space = from == processes_.end() ? nullptr : from->second.space;
    Process& child = processes_[event.pid];
    child.space = std::move(space);
    ++child.exec_count;
  }
}

ProcessTable::Thread& ProcessTable::living_thread(u32 pid, u32 tid) {
  const auto known = threads_.find(tid);
  if (known != threads_.end() && known->second.pid != pid) remove_thread(tid);
  const auto [entry, is_new] = threads_.try_emplace(tid);
  if (is_new) ++processes_[pid].threads;
  entry->second.pid = pid;
  entry->second.exit_time.reset();
  return entry->second;
}

void ProcessTable::remove_thread(u32 tid) {
  const auto thread = threads_.find(tid);
  if (thread == threads_.end()) return;
  if (--processes_[thread->second.pid].threads == 0) processes_.erase(thread->second.pid);
  threads_.erase(thread);
}

void ProcessTable::forget_long_dead(u64 now) {
  for (; !exits_.empty() && exits_.front().first + remembered_after_exit < now;
       exits_.pop_front()) {
    const auto [time, tid] = exits_.front();
    const auto thread = threads_.find(tid);
    if (thread != threads_.end() && thread->second.exit_time == time) remove_thread(tid);
  }
}

std::optional<u32> ProcessTable::thread_name(const Sample& sample) const {
  const auto thread = threads_.find(sample.tid);
  if (!has(sample, AT_HAS_TID) || thread == threads_.end()) return {};
  return thread->second.name;
}

std::optional<u32> ProcessTable::mapping_name(const Sample& sample) const {
  if (!has(sample, AT_HAS_ADDR)) return {};
  if (is_kernel_address(sample.addr)) return kernel_name_;
  const auto process = processes_.find(sample.pid);
  if (!has(sample, AT_HAS_PID) || process == processes_.end() || !process->second.space) return {};
  const AddressSpace& space = *process->second.space;
  auto region = space.upper_bound(sample.addr);
  if (region == space.begin() || (--region)->second.end <= sample.addr) return {};
  return region->second.name;
}

std::optional<u32> ProcessTable::cgroup_name(const Sample& sample) const {
  const auto cgroup = cgroups_.find(sample.cgroup);
  if (!has(sample, AT_HAS_CGROUP) || cgroup == cgroups_.end()) return {};
  return cgroup->second;
}

Comm ProcessTable::comm(const Sample& sample) const {
  const auto name = thread_name(sample);
  return name ? pack_comm(names_.text(*name)) : Comm{};
}

u64 ProcessTable::exec_count(const Sample& sample) const {
  const auto process = processes_.find(sample.pid);
  return process == processes_.end() ? 0 : process->second.exec_count;
}

}  // namespace addrtop
