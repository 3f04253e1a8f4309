#include "symbols/process_layouts.h"

#include <sys/mman.h>

#include "binary/build_id.h"
#include "binary/mapped_file.h"

namespace addrtop {

void ProcessLayouts::begin(bool is_live) {
  is_live_ = is_live;
  layouts_.clear();
}

void ProcessLayouts::apply(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  switch (event.kind) {
    case Kind::mapping: add_mapping(event); break;
    case Kind::exec: layouts_[event.pid] = of(event.pid).after_exec(); break;
    case Kind::unmapped:
      if (const auto layout = layouts_.find(event.pid); layout != layouts_.end())
        layout->second.unload(event.start, event.length);
      break;
    case Kind::stack: layouts_[event.pid].add_stack(event.tid, event.start); break;
    case Kind::symbol: layouts_[event.pid].add_symbol(event); break;
    case Kind::fork:
      if (event.pid != event.parent_pid) layouts_[event.pid] = of(event.parent_pid).forked(event);
      break;
    case Kind::exit:
      if (const auto layout = layouts_.find(event.pid); layout != layouts_.end())
        layout->second.remove_stack(event.tid);
      drop_unused_now_and_then();
      break;
    default: break;
  }
}

const ProcessLayout& ProcessLayouts::of(u32 pid) const {
  static const ProcessLayout empty;
  const auto layout = layouts_.find(pid);
  return layout == layouts_.end() ? empty : layout->second;
}

BinaryNames* ProcessLayouts::binary_of(u32 pid, const Mapping& mapping) {
  const ProcessLayout::Load* load = of(pid).loads_around(mapping.start)[0];
  if (load != nullptr && load->is_of(mapping)) return load->binary.get();
  // What is left of a mapping whose start was replaced.
  if (!mapping.build_id) return nullptr;
  return binary_with({mapping.name, std::string(names_.text(*mapping.build_id)), mapping.stamp})
      .get();
}

std::shared_ptr<BinaryNames> ProcessLayouts::binary_with(const Key& key) {
  const auto& [path, id, stamp] = key;
  std::shared_ptr<BinaryNames>& binary = binaries_[key];
  if (!binary)
    binary = std::make_shared<BinaryNames>(names_.text(path), id, stamp, names_, warnings_,
                                           library_dwarf_);
  return binary;
}

void ProcessLayouts::add_mapping(const ProcessEvent& event) {
  const Mapping* mapping = table_.mapping_at(event.pid, event.start);
  if (mapping == nullptr || event.length == 0 || is_kernel_address(event.start)) return;
  const std::string id = id_of(event);
  std::shared_ptr<BinaryNames> binary;
  // Memory with an id is a binary too: the vdso, or a program that runs from a memfd.
  if ((event.protection & PROT_EXEC) != 0 && (!id.empty() || is_path_on_disk(event.name))) {
    const Key key{mapping->name, id, mapping->stamp};
    // A process may load and unload libraries for ever.
    if (!binaries_.contains(key)) drop_unused_now_and_then();
    binary = binary_with(key);
    // A file that went with its container may be within reach through this process.
    if (is_live_ && binary->failure() != BinaryNames::Lack::nothing) {
      binaries_.erase(key);
      binary = binary_with(key);
    }
    binary->set_relative(of(event.pid).parent());
  }
  layouts_[event.pid].add_mapping(*mapping, std::move(binary), event.time == 0);
}

void ProcessLayouts::list_names(UsedNames& used) {
  drop_unused();
  std::unordered_set<const NameWarnings::Account*> accounts;
  const auto list_binary = [&](const BinaryNames& binary) {
    if (!used.visited.insert(&binary).second) return;
    binary.list_names(used);
    accounts.insert(&binary.account());
  };
  for (const auto& [key, binary] : binaries_) {
    used.add(std::get<0>(key));
    list_binary(*binary);
  }
  for (const auto& [pid, layout] : layouts_) layout.list_names(used, list_binary);
  warnings_.forget_files_but(accounts);
}

// So seldom that the cost for each call is constant.
void ProcessLayouts::drop_unused_now_and_then() {
  if (calls_until_drop_-- == 0) drop_unused();
}

void ProcessLayouts::drop_unused() {
  // Some binaries are kept for the next process, since reading them again is slow.
  constexpr std::size_t spare = 64;
  std::erase_if(layouts_, [this](const auto& entry) {
    return entry.first != kernel_pid && table_.mappings(entry.first).empty();
  });
  const auto is_unused = [](const auto& entry) { return entry.second.use_count() == 1; };
  if (static_cast<std::size_t>(std::ranges::count_if(binaries_, is_unused)) > spare)
    std::erase_if(binaries_, is_unused);
  calls_until_drop_ = spare + (layouts_.size() + binaries_.size()) / 2;
}

}  // namespace addrtop
