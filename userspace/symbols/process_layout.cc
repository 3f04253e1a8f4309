#include "symbols/process_layout.h"

#include <sys/mman.h>

namespace addrtop {
namespace {

u64 start_of_load(const ProcessLayout::Load& load) { return load.code.start; }

}  // namespace

void ProcessLayout::add_mapping(const Mapping& mapping, std::shared_ptr<BinaryNames> binary,
                                bool was_there) {
  const auto next = loads_.erase(std::ranges::lower_bound(loads_, mapping.start, {}, start_of_load),
                                 std::ranges::lower_bound(loads_, mapping.end, {}, start_of_load));
  if (next != loads_.begin()) {
    Load& load = *std::prev(next);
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
  }
  if (binary) loads_.insert(next, {mapping, std::move(binary)});
}

std::array<const ProcessLayout::Load*, 2> ProcessLayout::loads_around(u64 address) const {
  const auto next = std::ranges::upper_bound(loads_, address, {}, start_of_load);
  return {next == loads_.begin() ? nullptr : &*std::prev(next),
          next == loads_.end() ? nullptr : &*next};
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

void ProcessLayout::add_symbol(const ProcessEvent& event) {
  if (symbols_.use_count() != 1)
    symbols_ = symbols_ ? std::make_shared<SymbolMap>(*symbols_) : std::make_shared<SymbolMap>();
  symbols_->add(event.start, event.length, event.name);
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
