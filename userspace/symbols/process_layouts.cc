#include "symbols/process_layouts.h"

#include <sys/mman.h>

#include "symbols/mapped_file.h"

namespace addrtop {

void ProcessLayouts::begin(bool is_live) {
  is_live_ = is_live;
  layouts_.clear();
}

void ProcessLayouts::apply(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  switch (event.kind) {
    case Kind::mapping: add_mapping(event); break;
    case Kind::exec: layouts_.erase(event.pid); break;
    case Kind::stack: layouts_[event.pid].add_stack(event.tid, event.start); break;
    case Kind::symbol: layouts_[event.pid].add_symbol(event); break;
    case Kind::fork:
      if (event.pid != event.parent_pid)
        layouts_[event.pid] = of(event.parent_pid).forked(event.parent_tid, event.tid);
      break;
    case Kind::exit:
      if (const auto layout = layouts_.find(event.pid); layout != layouts_.end())
        layout->second.remove_stack(event.tid);
      if (exits_until_drop_-- == 0) drop_unused();
      break;
    default: break;
  }
}

const ProcessLayout& ProcessLayouts::of(u32 pid) const {
  static const ProcessLayout empty;
  const auto layout = layouts_.find(pid);
  return layout == layouts_.end() ? empty : layout->second;
}

std::shared_ptr<Binary> ProcessLayouts::binary_of(const Mapping& mapping) {
  if ((mapping.protection & PROT_EXEC) == 0) return nullptr;
  const std::string_view path = names_.text(mapping.name);
  // Memory with a build id is a binary too: the vdso, or a program that runs from a memfd.
  if (!mapping.build_id && !is_path_on_disk(path)) return nullptr;
  std::shared_ptr<Binary>& binary = binaries_[{mapping.name, mapping.build_id}];
  if (!binary) {
    binary = std::make_shared<Binary>(path, mapping.build_id ? names_.text(*mapping.build_id) : "",
                                      names_, warnings_);
  }
  return binary;
}

void ProcessLayouts::add_mapping(const ProcessEvent& event) {
  const Mapping* mapping = table_.mapping_at(event.pid, event.start);
  if (mapping == nullptr || event.length == 0 || is_kernel_address(event.start)) return;
  // A file that went with its container may be within reach through this process.
  if (is_live_ && mapping->build_id) {
    const auto known = binaries_.find({mapping->name, mapping->build_id});
    if (known != binaries_.end() && known->second->failure() != Binary::Lack::nothing)
      binaries_.erase(known);
  }
  layouts_[event.pid].add_mapping(*mapping, binary_of(*mapping), event.time == 0);
}

// So seldom that the cost for each exit is constant.
void ProcessLayouts::drop_unused() {
  // Some binaries are kept for the next process, since reading them again is slow.
  constexpr std::size_t spare = 64;
  std::erase_if(layouts_, [this](const auto& entry) {
    return entry.first != kernel_pid && table_.mappings(entry.first).empty();
  });
  const auto is_unused = [](const auto& entry) { return entry.second.use_count() == 1; };
  if (static_cast<std::size_t>(std::ranges::count_if(binaries_, is_unused)) > spare)
    std::erase_if(binaries_, is_unused);
  exits_until_drop_ = spare + layouts_.size() / 2;
}

}  // namespace addrtop
