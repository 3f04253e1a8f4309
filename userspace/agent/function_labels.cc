#include "agent/function_labels.h"

#include "agent/labels.h"
#include "agent/relatives.h"
#include "binary/file_search.h"
#include "binary/mapped_file.h"
#include "model/text.h"

namespace addrtop::agent {
namespace {

constexpr std::size_t most_index_bytes = 870'000 * FunctionIndex::bytes_of_function;
constexpr std::size_t most_indexed_files = 256;
constexpr std::size_t most_function_labels = 4096;

}  // namespace

const std::string& FunctionLabels::of(const Sample& sample) {
  const ProcessTable& table = roster_.table();
  const Mapping* mapping = has(sample, AT_HAS_IP) && !has(sample, AT_IN_KERNEL)
                               ? table.mapping_at(sample.pid, sample.ip)
                               : nullptr;
  if (mapping != nullptr && mapping->build_id) {
    const auto id = id_and_path_of(*mapping, table.names());
    auto binary = binaries_.find(id);
    if (binary == binaries_.end()) {
      binary = binaries_.try_emplace(BinaryMap<Known>::key_type(id)).first;
      open(binary->second, sample.pid, *mapping);
    }
    binary->second.last_time = sample.time;
    return label_in(binary->second, sample.ip - mapping->start + mapping->file_offset);
  }
  // The symbols of the kernel and of generated code come as events, and take no file.
  const auto frames =
      has(sample, AT_HAS_IP) ? table.frames(sample.pid, sample.ip) : std::span<const Frame>();
  std::string_view name;
  if (!frames.empty() && frames.back().lacks_symbol && mapping != nullptr) {
    name = file_name_of(plain_path(table.names().text(mapping->name)));
  } else if (!frames.empty()) {
    name = table.names().text(frames.back().function.value());
  }
  if (name != other_name_) {
    other_name_ = name;
    other_label_ = name_label(name);
  }
  return other_label_;
}

void FunctionLabels::open(Known& binary, u32 pid, const Mapping& mapping) {
  const NamePool& names = roster_.table().names();
  const WantedBinary wanted = WantedBinary::of(mapping, names);
  binary.file_label = object_label(file_name_of(plain_path(wanted.path)), plain_path(wanted.path));
  if (open_files_ == most_indexed_files) {
    is_crowded_ = true;
    return;
  }
  pid = living_relative_of(pid, roster_);
  std::optional<ElfFile> file = find_binary(wanted, pid, mapping).file;
  if (!file) return;
  const std::vector<GElf_Phdr> segments = file->segments(PT_LOAD);
  if (!file->has_symbols()) {
    auto debug_file = find_debug_file(debug_file_for(*file, wanted), pid);
    if (debug_file && debug_file->has_symbols()) file.swap(debug_file);
  }
  const FunctionIndex& index =
      binary.index.emplace(std::move(file.value()), segments,
                           most_index_bytes - std::min(index_bytes_, most_index_bytes));
  if (index.lacked_room()) {
    is_crowded_ = true;
    return binary.index.reset();
  }
  index_bytes_ += index.memory_used();
  ++open_files_;
}

const std::string& FunctionLabels::label_in(Known& binary, u64 file_offset) {
  const auto function = binary.index ? binary.index->find(file_offset) : std::nullopt;
  if (!binary.index || !function) return binary.file_label;
  if (const auto known = binary.labels.find(*function); known != binary.labels.end())
    return known->second;
  if (++labels_ > most_function_labels) {
    for (auto& entry : binaries_) entry.second.labels.clear();
    labels_ = 0;
  }
  const std::string name = binary.index->name_of(*function);
  return binary.labels[*function] = name.empty() ? binary.file_label : name_label(name);
}

// A binary without an index gets another try, since it may be in reach or find room by then.
void FunctionLabels::review(u64 time) {
  const u64 patience = (std::exchange(is_crowded_, false) ? 30 : 600) * ns_per_second;
  std::erase_if(binaries_, [&](const auto& entry) {
    const Known& binary = entry.second;
    if (!binary.index) return true;
    if (binary.last_time + patience > time) return false;
    index_bytes_ -= binary.index->memory_used();
    --open_files_;
    return true;
  });
}

}  // namespace addrtop::agent
