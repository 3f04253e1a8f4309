#include "analysis/sharing.h"

#include <sys/mman.h>

namespace addrtop {

void Sharing::begin(u32 run, std::string_view input) {
  run_ = run;
  if (run >= inputs_.size()) inputs_.resize(run + 1);
  inputs_[run] = input;
}

Sharing::Key Sharing::key_of(const Sample& sample) const {
  const u64 line = sample.addr & -line_size_;
  if (is_kernel_address(line)) return {run_, Key::Kind::kernel, 0, 0, line};
  const Mapping* mapping = processes_.mapping_at(sample.pid, sample.addr);
  if (mapping == nullptr || (mapping->map_flags & MAP_SHARED) == 0 ||
      (mapping->device | mapping->inode) == 0) {
    return {run_, Key::Kind::process, sample.pid, processes_.exec_count(sample), line};
  }
  // A System V segment's inode is its id, which a memfd on the same device may have too.
  const bool is_segment = processes_.names().text(mapping->name).starts_with("/SYSV");
  return {run_, is_segment ? Key::Kind::system_v : Key::Kind::file, mapping->device, mapping->inode,
          mapping->file_offset + (line - mapping->start)};
}

void Sharing::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) {
    whole_.add(*sample);
    if (!tells_access(*sample)) continue;
    saw_accesses_ = true;
    saw_writes_ = saw_writes_ || shows_write(*sample);
    SharedLine& line = lines_.try_emplace(key_of(*sample), &pool_).first->second;
    size_ -= line.size();
    line.add(*sample, static_cast<u32>(sample->addr & (line_size_ - 1)), processes_);
    size_ += line.size();
    if (size_ > capacity_) make_room();
  }
}

// Half of the room is freed, so a new line has that long to show that it is shared.
void Sharing::make_room() {
  std::vector<std::pair<std::pair<u64, u64>, decltype(lines_)::iterator>> order;
  order.reserve(lines_.size());
  for (auto line = lines_.begin(); line != lines_.end(); ++line)
    order.emplace_back(line->second.interest(), line);
  std::ranges::sort(order, {}, [](const auto& entry) { return entry.first; });
  for (const auto& [interest, line] : order) {
    if (size_ <= capacity_ / 2) break;
    if (line->second.verdict()) ++forgotten_;
    size_ -= line->second.size();
    lines_.erase(line);
  }
}

void Sharing::forget_before(u64 time) {
  size_ = 0;
  for (auto& [key, line] : lines_) {
    line.forget_before(time);
    size_ += line.size();
  }
  std::erase_if(lines_, [](const auto& entry) { return entry.second.size() == 0; });
}

std::vector<SharingRow> Sharing::rows(SortBy sort) const {
  std::vector<SharingRow> rows;
  for (const auto& [key, line] : lines_) {
    auto row = line.row();
    if (!row) continue;
    row->share = share_of(row->tally.measure(sort), whole_.measure(sort));
    if (inputs_.size() > 1) row->input = inputs_[key.run];
    rows.push_back(std::move(*row));
  }
  std::ranges::sort(rows, {}, [](const SharingRow& row) {
    return std::tuple{-row.share, ~row.tally.samples, row.input, row.pids.front(), row.line};
  });
  return rows;
}

}  // namespace addrtop
