#include "capture/bpf/table_collector.h"

#include <atomic>

namespace addrtop {

TableCollector::TableCollector(std::span<at_set> sets, std::size_t sets_per_bank,
                               at_control& control, std::function<void()> wait_for_programs)
    : sets_(sets),
      sets_per_bank_(sets_per_bank),
      control_(control),
      wait_for_programs_(std::move(wait_for_programs)) {}

u64 TableCollector::advance(Sink& sink, u64 settled) {
  if (!programs_left_.valid() && flips_.is_due(now())) {
    std::atomic_ref(control_.bank).fetch_xor(1);
    settled_at_flip_ = settled;
    programs_left_ = std::async(std::launch::async, wait_for_programs_);
  }
  if (programs_left_.valid() &&
      programs_left_.wait_for(std::chrono::seconds(0)) == std::future_status::ready) {
    programs_left_.get();
    collect_bank(control_.bank ^ 1, sink);
    collected_until_ = settled_at_flip_;
  }
  return collected_until_;
}

void TableCollector::collect_everything(Sink& sink) {
  collect_bank(0, sink);
  collect_bank(1, sink);
}

void TableCollector::collect_bank(u32 bank, Sink& sink) {
  for (std::size_t first = bank * sets_per_bank_; first < sets_.size();
       first += 2 * sets_per_bank_) {
    rows_.clear();
    rows_.take_rows(sets_.subspan(first, sets_per_bank_));
    if (!rows_.empty()) sink.on_samples(rows_.batch());
  }
}

}  // namespace addrtop
