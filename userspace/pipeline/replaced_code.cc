#include "pipeline/replaced_code.h"

#include <sys/mman.h>

#include "model/ip_role.h"

namespace addrtop {

void ReplacedCode::on_samples(SampleBatch batch) {
  passing_.clear();
  for (const Sample* sample : batch)
    count_of(*sample) > 1 ? held_.add(*sample) : passing_.push_back(sample);
  if (!passing_.empty()) Stage::on_samples(passing_);
}

void ReplacedCode::on_process_event(const ProcessEvent& event) {
  if (event.kind == ProcessEvent::Kind::mapping && (event.protection & PROT_EXEC) != 0 &&
      event.time != 0) {
    new_code_.emplace(event.pid, NewCode{event.time, event.start, event.length});
  }
  Stage::on_process_event(event);
}

void ReplacedCode::on_checkpoint(const Checkpoint& checkpoint) {
  release_rows();
  std::erase_if(new_code_,
                [&](const auto& entry) { return entry.second.time < checkpoint.settled_time; });
  Stage::on_checkpoint(checkpoint);
}

void ReplacedCode::on_end(const Outcome& outcome) {
  release_rows();
  Stage::on_end(outcome);
}

bool ReplacedCode::may_span_change(const Sample& row) const {
  const auto [first, last] = new_code_.equal_range(row.pid);
  return std::any_of(first, last, [&](const auto& entry) {
    const NewCode& code = entry.second;
    return row.ip - code.start < code.length && row.time < code.time &&
           row.time / interval_ == code.time / interval_;
  });
}

void ReplacedCode::release_rows() {
  passing_.clear();
  for (const Sample* row : held_.batch()) {
    if (obstacle_to_type(*row) || !may_span_change(*row)) {
      passing_.push_back(row);
      continue;
    }
    // Without an ip, a timer's row keeps its recovery and still has no type.
    Sample& unplaced = in_doubt_.add(*row, extra_words(*row));
    unplaced.flags &= static_cast<u16>(~(AT_HAS_IP | AT_IP_ROLE));
    unplaced.ip = 0;
  }
  if (!passing_.empty()) Stage::on_samples(passing_);
  if (!in_doubt_.empty()) Stage::on_samples(in_doubt_.batch());
  held_.clear();
  in_doubt_.clear();
}

}  // namespace addrtop
