#include "agent/contention.h"

#include <sys/mman.h>

#include <bit>

namespace addrtop::agent {
namespace {

constexpr std::size_t remembered_accesses = 8192;
constexpr u64 sharing_window = 60 * ns_per_second;

}  // namespace

Contention::Contention(const ProcessTable& processes, u64 line_size)
    : processes_(processes),
      sharing_(shared_memory_, std::has_single_bit(line_size) ? line_size : 64,
               remembered_accesses) {}

void Contention::add(SampleBatch batch) {
  of_users_.clear();
  for (const Sample* sample : batch) {
    if (is_kernel_address(sample->addr)) continue;
    of_users_.push_back(sample);
    const Mapping* mapping =
        tells_access(*sample) ? processes_.mapping_at(sample->pid, sample->addr) : nullptr;
    if (mapping == nullptr) continue;
    const Mapping* known = shared_memory_.mapping_at(sample->pid, sample->addr);
    if (known != nullptr ? known->inode == mapping->inode && known->start == mapping->start
                         : (mapping->map_flags & MAP_SHARED) == 0)
      continue;
    const bool is_segment = processes_.names().text(mapping->name).starts_with("/SYSV");
    shared_memory_.apply({.pid = sample->pid,
                          .start = mapping->start,
                          .length = mapping->end - mapping->start,
                          .file_offset = mapping->file_offset,
                          .device = mapping->device,
                          .inode = mapping->inode,
                          .map_flags = mapping->map_flags,
                          .name = is_segment ? "/SYSV" : ""});
  }
  sharing_.on_samples(of_users_);
}

std::vector<Contention::Line> Contention::lines(u64 time) {
  shared_memory_.clear();  // what is still in use comes back with its next sample
  sharing_.forget_before(time - std::min(time, sharing_window));
  std::vector<Line> lines;
  for (const SharingRow& row : sharing_.rows(SortBy::samples)) {
    const auto thread = std::ranges::find(row.threads, row.line, &SharingThread::line);
    const auto hottest = std::ranges::max_element(row.offsets, {}, &SharedOffset::samples);
    if (thread == row.threads.end() || hottest == row.offsets.end()) continue;
    Sample access{};
    access.flags = AT_HAS_PID | AT_HAS_TID | AT_HAS_ADDR;
    access.pid = thread->pid;
    access.tid = thread->tid;
    access.addr = row.line + hottest->offset;
    lines.push_back({access, row.verdict});
  }
  return lines;
}

}  // namespace addrtop::agent
