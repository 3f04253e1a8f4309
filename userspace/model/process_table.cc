#include "model/process_table.h"

#include <sys/mman.h>

#include <utility>

#include "model/copied_code.h"

namespace addrtop {
namespace {

// A thread is still sampled while it dies, after its exit was announced.
constexpr u64 remembered_after_exit = 10 * ns_per_second;
// Each of the dead may hold an address space, so a crowd of them is forgotten sooner.
constexpr std::size_t crowd_of_dead = 256;
constexpr u64 remembered_in_crowd = ns_per_second / 10;

// Where brk() cannot extend the heap's last mapping, as after an madvise(), the kernel announces
// the new one as anonymous, like any other that adjoins the heap. A live run tells the two apart.
// Elsewhere only glibc's pieces are known: they are advised to be huge, and so end with a huge
// page.
bool continues_heap(const ProcessEvent& anonymous, const AddressSpace& space,
                    const NamePool& names) {
  constexpr u64 huge_page = u64{2} << 20;
  if (anonymous.time == 0 || anonymous.protection != (PROT_READ | PROT_WRITE) ||
      end_of_range(anonymous) % huge_page != 0)
    return false;
  const Mapping* before = space.at_or_before(anonymous.start);
  return before != nullptr && before->end >= anonymous.start &&
         names.text(before->name) == "[heap]";
}

}  // namespace

void ProcessTable::apply(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  const bool is_of_snapshot = event.kind == Kind::mapping && event.time == 0;
  if (snapshot_size_ != 0 && (!is_of_snapshot || event.pid != snapshot_pid_)) share_snapshot();
  if (is_of_snapshot) {
    snapshot_pid_ = event.pid;
    ++snapshot_size_;
  }
  switch (event.kind) {
    case Kind::mapping: add_mapping(event); break;
    case Kind::unmapped:
      if (const auto process = processes_.find(event.pid); process != processes_.end())
        unmap(process->second.space, event.start, end_of_range(event));
      break;
    case Kind::fork: add_child(event); break;
    case Kind::exec:
      processes_[event.pid].space = {};
      processes_[event.pid].ranges = {};
      processes_[event.pid].replaced_code.reset();
      processes_[event.pid].region.reset();
      living_thread(event.pid, event.tid).region.reset();
      ++processes_[event.pid].exec_count;
      [[fallthrough]];
    case Kind::rename: living_thread(event.pid, event.tid).name = names_.intern(event.name); break;
    case Kind::exit:
      living_thread(event.pid, event.tid).exit_time = event.time;
      exits_.emplace_back(event.time, event.tid);
      forget_long_dead(event.time);
      break;
    case Kind::cgroup: cgroups_[static_cast<u32>(event.inode)] = names_.intern(event.name); break;
    case Kind::named_range:
    case Kind::range_ended: change_ranges(event); break;
    case Kind::region: change_region(event); break;
    case Kind::symbol:
    case Kind::kernel_access:
    case Kind::per_cpu_area:
    case Kind::per_cpu_variable:
    case Kind::stack: break;
    case Kind::usage: return;
  }
  if (event.kind != Kind::named_range && event.kind != Kind::range_ended &&
      event.kind != Kind::region)
    ++generation_;
  if (namer_ != nullptr) namer_->on_process_event(event);
}

void ProcessTable::clear() {
  ++generation_;
  processes_.clear();
  threads_.clear();
  cgroups_.clear();
  exits_.clear();
}

bool ProcessTable::forget_unused_names(std::size_t spare) {
  if (names_.size() <= 2 * names_in_use_ + spare) return false;
  ++generation_;
  UsedNames used;
  used.add(kernel_name_);
  for (const auto& [pid, process] : processes_) {
    used.add(process.region);
    if (process.replaced_code) {
      used.add(process.replaced_code->name);
      used.add(process.replaced_code->build_id);
    }
    process.ranges.for_each_once(used.visited,
                                 [&used](const Range& range) { used.add(range.name); });
    process.space.for_each_once(used.visited, [&used](const Mapping& mapping) {
      used.add(mapping.name);
      used.add(mapping.build_id);
    });
  }
  for (const auto& [tid, thread] : threads_) {
    used.add(thread.name);
    used.add(thread.region);
  }
  for (const auto& [id, name] : cgroups_) used.add(name);
  if (namer_ != nullptr) namer_->list_names(used);
  names_.keep_only(used);
  names_in_use_ = names_.size();
  return true;
}

void ProcessTable::add_mapping(const ProcessEvent& event) {
  const u64 end = end_of_range(event);
  if (end == event.start) return;
  Process& process = processes_[event.pid];
  std::string_view name = event.name;
  if (name.empty() || name == "//anon")
    name = continues_heap(event, process.space, names_) ? "[heap]" : "[anon]";
  Mapping added{event.start,       end,
                event.file_offset, event.device,
                event.inode,       event.protection,
                event.map_flags,   names_.intern(name)};
  if (!event.build_id.empty()) added.build_id = names_.intern(event.build_id);
  added.stamp = stamp_in(event);
  map_over_code(process.space, added, process.replaced_code, names_);
}

// Processes that were forked before the run began are each told in full, and yet are much alike.
void ProcessTable::share_snapshot() {
  const AddressSpace& space = mappings(snapshot_pid_);
  const auto family = family_of(space);
  // Comparing takes as long as telling, so a few additions to a large space do not repay it.
  if (2 * std::exchange(snapshot_size_, 0) < space.size() || !family) return;
  if (last_snapshots_.size() > 2 * processes_.size()) last_snapshots_.clear();
  const auto [last, is_first] = last_snapshots_.try_emplace(*family, snapshot_pid_);
  const AddressSpace& model = mappings(std::exchange(last->second, snapshot_pid_));
  if (!is_first && model.size() <= 2 * space.size() && resembles(space, model))
    processes_[snapshot_pid_].space = rebuilt_on(model, space);
}

// A new range ends every one that it overlaps, whose own end we may have missed.
void ProcessTable::change_ranges(const ProcessEvent& event) {
  RangeMap<Range>& ranges = processes_[event.pid].ranges;
  const bool is_new = event.kind == ProcessEvent::Kind::named_range;
  const Range* across = is_new ? ranges.covering(event.start) : nullptr;
  ranges.erase(across != nullptr ? across->start : event.start,
               end_of_range(event) == event.start ? event.start : end_of_range(event) - 1);
  if (is_new) ranges.put({event.start, end_of_range(event), names_.intern(event.name)});
}

void ProcessTable::change_region(const ProcessEvent& event) {
  auto& region =
      event.tid == 0 ? processes_[event.pid].region : living_thread(event.pid, event.tid).region;
  region = event.name.empty() ? std::nullopt : std::optional(names_.intern(event.name));
}

void ProcessTable::add_child(const ProcessEvent& event) {
  const auto parent = threads_.find(event.parent_tid);
  const auto inherited_name = parent == threads_.end() ? std::nullopt : parent->second.name;
  remove_thread(event.tid);
  living_thread(event.pid, event.tid).name = inherited_name;
  if (event.pid != event.parent_pid) {
    const auto from = processes_.find(event.parent_pid);
    const Process inherited = from == processes_.end() ? Process{} : from->second;
    Process& child = processes_[event.pid];
    child.space = inherited.space;
    child.ranges = inherited.ranges;
    child.region.reset();  // of an earlier process with this pid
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
  for (; !exits_.empty(); exits_.pop_front()) {
    const auto [time, tid] = exits_.front();
    if (time + (exits_.size() > crowd_of_dead ? remembered_in_crowd : remembered_after_exit) >= now)
      return;
    const auto thread = threads_.find(tid);
    if (thread != threads_.end() && thread->second.exit_time == time) remove_thread(tid);
  }
}

std::optional<u32> ProcessTable::thread_name(const Sample& sample) const {
  const auto thread = threads_.find(sample.tid);
  if (!has(sample, AT_HAS_TID) || thread == threads_.end()) return {};
  return thread->second.name;
}

const AddressSpace& ProcessTable::mappings(u32 pid) const {
  static const AddressSpace none;
  const auto process = processes_.find(pid);
  return process == processes_.end() ? none : process->second.space;
}

const Mapping* ProcessTable::mapping_at(u32 pid, u64 address) const {
  return mappings(is_kernel_address(address) ? kernel_pid : pid).covering(address);
}

std::span<const Frame> ProcessTable::frames(u32 pid, u64 ip) const {
  return namer_ != nullptr ? namer_->frames(pid, ip) : std::span<const Frame>{};
}

std::optional<u32> ProcessTable::name(Field field, const Sample& sample) const {
  if (namer_ != nullptr) return namer_->name(field, sample);
  if (!names_data(field) || !has(sample, AT_HAS_ADDR)) return {};
  const auto range = field == Field::mapping ? std::nullopt : range_name(sample.pid, sample.addr);
  return range ? range : mapping_name(sample);
}

AccessName ProcessTable::access_of(const Sample& sample) const {
  return namer_ != nullptr ? namer_->access_of(sample) : AccessName{.untyped = Untyped::no_code};
}

std::optional<u32> ProcessTable::range_name(u32 pid, u64 address) const {
  const auto process = processes_.find(pid);
  if (process == processes_.end()) return {};
  const Range* range = process->second.ranges.covering(address);
  return range != nullptr ? std::optional(range->name) : std::nullopt;
}

std::optional<u32> ProcessTable::process_name(const Sample& sample) const {
  Sample of_leader = sample;
  of_leader.flags |= AT_HAS_TID;
  of_leader.tid = sample.pid;
  const auto name = has(sample, AT_HAS_PID) ? thread_name(of_leader) : std::nullopt;
  return name ? name : thread_name(sample);
}

std::optional<u32> ProcessTable::mapping_name(const Sample& sample) const {
  if (!has(sample, AT_HAS_ADDR)) return {};
  if (is_kernel_address(sample.addr)) return kernel_name_;
  const Mapping* mapping = has(sample, AT_HAS_PID) ? mapping_at(sample.pid, sample.addr) : nullptr;
  return mapping != nullptr ? std::optional(mapping->name) : std::nullopt;
}

std::optional<u32> ProcessTable::region_name(const Sample& sample) const {
  const auto thread = threads_.find(sample.tid);
  if (thread != threads_.end() && thread->second.region) return thread->second.region;
  const auto process = processes_.find(sample.pid);
  return process == processes_.end() ? std::nullopt : process->second.region;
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
