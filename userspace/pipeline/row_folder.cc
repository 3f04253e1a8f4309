#include "pipeline/row_folder.h"

namespace addrtop {
namespace {

// A slot has no place for a node, so the lowest bits of its identity hold that, plus one.
constexpr u64 node_bits_of_identity = 0x7ff;

}  // namespace

RowFolder::RowFolder(const Grouping& grouping, const ProcessTable& processes, Sink& next)
    : Stage(next),
      settings_(grouping.table_settings(slots)),
      by_node_(grouping.has(Field::node)),
      names_data_(std::ranges::any_of(grouping.keys, names_data)),
      names_code_(std::ranges::any_of(grouping.keys, names_code)),
      processes_(processes) {}

void RowFolder::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) {
    if (has(*sample, AT_IS_ROW)) {
      rows_.add(*sample);
    } else {
      fold(*sample);
    }
  }
  pass_on_rows();
}

void RowFolder::on_process_event(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  // Anonymous memory right after a file may have taken the place of a library's .bss.
  const auto follows_file = [&] {
    const Mapping* before = processes_.mapping_at(event.pid, event.start - 1);
    return event.inode == 0 && before != nullptr && before->inode != 0;
  };
  if (event.kind == Kind::symbol || event.kind == Kind::stack || event.kind == Kind::exit ||
      (event.kind == Kind::mapping && follows_file())) {
    ++changes_[event.pid % changes_.size()];
  }
  Stage::on_process_event(event);
}

// A row is named later, as of its first sample, so it must differ wherever a name would. That
// takes no symbols, which keeps the recorder cheap.
u64 RowFolder::identity_of(const Sample& sample) const {
  u64 identity = at_identity(processes_.comm(sample).data(), processes_.exec_count(sample));
  identity = at_mix(identity, processes_.region_name(sample).value_or(~u32{0}));
  if (names_data_ || names_code_) {
    const u64 kernels = changes_[kernel_pid % changes_.size()];
    identity = at_mix(identity, (is_kernel_address(sample.ip | sample.addr) ? kernels << 32 : 0) |
                                    changes_[sample.pid % changes_.size()]);
  }
  if (names_data_) {
    identity = at_mix(identity, identity_of_mapping(sample.pid, sample.addr));
    identity = at_mix(identity, processes_.range_name(sample.pid, sample.addr).value_or(~u32{0}));
  }
  return names_code_ ? at_mix(identity, identity_of_mapping(sample.pid, sample.ip)) : identity;
}

u64 RowFolder::identity_of_mapping(u32 pid, u64 address) const {
  const Mapping* mapping = processes_.mapping_at(pid, address);
  if (mapping == nullptr) return 0;
  const u64 names = u64{mapping->name} << 32 | mapping->build_id.value_or(0);
  return at_mix(at_mix(at_mix(u64{1} << 32 | mapping->stamp, names), mapping->inode),
                mapping->start);
}

void RowFolder::fold(const Sample& whole) {
  u64 identity = settings_.by_identity != 0 ? identity_of(whole) : 0;
  std::optional<u64> node;
  if (by_node_) {
    node = extra_value(whole, AT_EXTRA_NODE);
    identity = (identity & ~node_bits_of_identity) | (node ? *node + 1 : 0);
  }
  Sample sample = whole;
  at_project(&settings_, &sample);
  if (!at_fits_slot(&sample)) return add_row(sample, 1, sample.latency, node);
  if (sets_.empty()) sets_.resize(slots / AT_WAYS);
  holds_rows_ = true;
  at_slot row;
  at_slot_from_sample(&row, &sample, identity);
  at_set& set = sets_[at_set_index(&settings_, &row)];
  const u64 interval_start = at_interval_start(&settings_, sample.time);
  if (at_set_add(&settings_, &set, &row, interval_start)) return;
  at_slot* victim = at_set_victim(&settings_, &set, interval_start);
  if (victim->count != 0) add_row(*victim);
  *victim = row;
}

void RowFolder::add_row(const at_slot& slot) {
  const u64 node_code = by_node_ ? slot.task >> (2 * AT_PID_BITS) & node_bits_of_identity : 0;
  Sample sample;
  at_sample_from_slot(&sample, &slot);
  add_row(sample, slot.count, slot.latency_sum,
          node_code != 0 ? std::optional(node_code - 1) : std::nullopt);
}

void RowFolder::add_row(const Sample& sample, u64 count, u64 latency_sum, std::optional<u64> node) {
  if (!node) return rows_.add_row(sample, count, latency_sum);
  const std::array<u64, row_extra_words + 2> extra{at_extra_header(AT_EXTRA_ROW, 2), count,
                                                   latency_sum, at_extra_header(AT_EXTRA_NODE, 1),
                                                   *node};
  rows_.add(sample, extra).flags |= AT_IS_ROW;
}

void RowFolder::on_checkpoint(const Checkpoint& checkpoint) {
  if (emptyings_.is_due(now())) empty_table();
  // What the table still holds is not settled for whoever comes next.
  if (!holds_rows_) settled_time_ = checkpoint.settled_time;
  Stage::on_checkpoint({checkpoint.totals, settled_time_});
}

void RowFolder::on_end(const Outcome& outcome) {
  empty_table();
  Stage::on_end(outcome);
}

void RowFolder::empty_table() {
  if (!std::exchange(holds_rows_, false)) return;
  for (at_set& set : sets_) {
    for (at_slot& slot : set.ways) {
      if (slot.count != 0) add_row(slot);
      slot.count = 0;
    }
  }
  pass_on_rows();
}

void RowFolder::pass_on_rows() {
  if (!rows_.empty()) Stage::on_samples(rows_.batch());
  rows_.clear();
}

}  // namespace addrtop
