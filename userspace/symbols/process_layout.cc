#include "symbols/process_layout.h"

#include <sys/mman.h>

namespace addrtop {

void ProcessLayout::add_mapping(const Mapping& mapping, std::shared_ptr<BinaryNames> binary,
                                bool was_there) {
  unload(mapping.start, mapping.end - mapping.start);
  if (const Load* before = loads_.at_or_before(mapping.start)) {
    Load load = *before;
    if (load.is_of(mapping)) {
      // A view of the same file further on is no part of the load.
      const bool continues = load.data_end == 0 || load.anonymous_end == 0;
      if ((mapping.protection & PROT_WRITE) != 0 && continues)
        load.data_end = std::max(load.data_end, mapping.end);
    } else if (mapping.start == load.data_end && mapping.end > load.anonymous_end) {
      // The .bss, which is announced again whenever a new neighbour merges with it.
      load.anonymous_end = mapping.end;
    } else if (!was_there) {
      load.lowest_other_mapping = std::min(load.lowest_other_mapping, mapping.start);
    }
    // Putting it back unchanged would end its sharing with forked processes.
    if (load.data_end != before->data_end || load.anonymous_end != before->anonymous_end ||
        load.lowest_other_mapping != before->lowest_other_mapping)
      loads_.put(std::move(load));
  }
  if (binary) loads_.put({mapping.start, mapping, std::move(binary)});
}

void ProcessLayout::unload(u64 start, u64 length) {
  if (length == 0) return;
  loads_.erase(start, start + std::min(length - 1, ~start));
  // The neighbour that had merged with a .bss has left, and the next may be no larger.
  const Load* before = loads_.at_or_before(start);
  if (before == nullptr || start <= before->data_end || start >= before->anonymous_end) return;
  Load load = *before;
  load.anonymous_end = start;
  loads_.put(std::move(load));
}

std::array<const ProcessLayout::Load*, 2> ProcessLayout::loads_around(u64 address) const {
  return {loads_.at_or_before(address),
          address == ~u64{0} ? nullptr : loads_.at_or_after(address + 1)};
}

void ProcessLayout::add_stack(u32 tid, u64 address) {
  remove_stack(tid);
  // A stack can have its next thread a moment before the exit of the last is announced.
  constexpr u64 smallest_stack = 16384;
  for (const auto& near : stacks_around(address)) {
    if (near &&
        std::max(near->address, address) - std::min(near->address, address) < smallest_stack)
      remove_stack(near->tid);
  }
  stack_owners_[address] = tid;
  stack_addresses_[tid] = address;
}

void ProcessLayout::remove_stack(u32 tid) {
  if (const auto stack = stack_addresses_.extract(tid)) stack_owners_.erase(stack.mapped());
}

std::array<std::optional<ProcessLayout::Stack>, 2> ProcessLayout::stacks_around(u64 address) const {
  std::array<std::optional<Stack>, 2> around;
  auto next = stack_owners_.lower_bound(address);
  if (next != stack_owners_.end()) around[1] = {next->first, next->second};
  if (next != stack_owners_.begin()) {
    --next;
    around[0] = {next->first, next->second};
  }
  return around;
}

void ProcessLayout::list_names(UsedNames& used,
                               const std::function<void(const BinaryNames&)>& list_binary) const {
  symbols_.list_names(used);
  loads_.for_each_once(used.visited, [&](const Load& load) {
    list_binary(*load.binary);
    used.add(load.code.name);
    used.add(load.code.build_id);
  });
}

ProcessLayout ProcessLayout::after_exec() const {
  ProcessLayout fresh;
  fresh.parent_ = parent_;
  return fresh;
}

ProcessLayout ProcessLayout::forked(const ProcessEvent& fork) const {
  ProcessLayout child;
  child.parent_ = fork.parent_pid;
  child.loads_ = loads_;
  child.symbols_ = symbols_;
  if (const auto stack = stack_addresses_.find(fork.parent_tid); stack != stack_addresses_.end())
    child.add_stack(fork.tid, stack->second);
  return child;
}

}  // namespace addrtop
