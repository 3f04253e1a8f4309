#include "analysis/field_value.h"

#include "bpf/filter.h"
#include "model/nodes.h"
#include "model/vocabulary.h"

namespace addrtop {
namespace {

std::optional<u64> coded(const Sample& sample, at_field field) {
  u64 value = 0;
  if (!at_field_value(&sample, field, &value)) return {};
  return value;
}

std::optional<u64> unless(u64 value, u64 unknown) {
  return value == unknown ? std::nullopt : std::optional(value);
}

std::optional<u64> rounded_down(std::optional<u64> value, u64 step) {
  if (!value) return {};
  // A division for every sample would show in a report's time.
  return (step & (step - 1)) == 0 ? *value & -step : *value - *value % step;
}

}  // namespace

std::optional<u64> value_of(Field field, const Sample& sample, const FieldContext& context) {
  const auto& [sizes, processes, nodes] = context;
  switch (field) {
    case Field::addr: return coded(sample, AT_FIELD_ADDR);
    case Field::line: return rounded_down(coded(sample, AT_FIELD_ADDR), sizes.line_size);
    case Field::page: return rounded_down(coded(sample, AT_FIELD_ADDR), page_key_size);
    case Field::bucket: return rounded_down(coded(sample, AT_FIELD_ADDR), sizes.bucket_size);
    case Field::time: return rounded_down(coded(sample, AT_FIELD_TIME), sizes.interval);
    case Field::pagesize: return coded(sample, AT_FIELD_PAGE_SIZE);
    case Field::ip: return coded(sample, AT_FIELD_IP);
    case Field::pid: return coded(sample, AT_FIELD_PID);
    case Field::tid: return coded(sample, AT_FIELD_TID);
    case Field::cpu: return coded(sample, AT_FIELD_CPU);
    case Field::op: return coded(sample, AT_FIELD_OP);
    case Field::level: return coded(sample, AT_FIELD_LEVEL);
    case Field::fault: return coded(sample, AT_FIELD_FAULT);
    case Field::latency: return coded(sample, AT_FIELD_LATENCY);
    case Field::period: return coded(sample, AT_FIELD_PERIOD);
    case Field::snoop: return coded(sample, AT_FIELD_SNOOP);
    case Field::tlb: return coded(sample, AT_FIELD_TLB);
    case Field::locked: return coded(sample, AT_FIELD_LOCKED);
    case Field::kernel: return coded(sample, AT_FIELD_KERNEL);
    case Field::mapping:
    case Field::object:
    case Field::field:
    case Field::function:
    case Field::srcline:
    case Field::caller: return processes.name(field, sample);
    case Field::recovery: return unless(bit(at_recovery_of(&sample)), 1);
    case Field::width: return unless(at_width_of(&sample), 0);
    case Field::comm:
    case Field::thread: return processes.thread_name(sample);
    case Field::region: return processes.region_name(sample);
    case Field::cgroup: return processes.cgroup_name(sample);
    case Field::event: return unless(sample.event, AT_UNKNOWN_EVENT);
    case Field::data_src:
      return has(sample, AT_HAS_DATA_SRC) ? std::optional(sample.data_src) : std::nullopt;
    case Field::phys_addr: return extra_value(sample, AT_EXTRA_PHYS_ADDR);
    case Field::instruction_latency: return extra_value(sample, AT_EXTRA_INSTRUCTION_LATENCY);
    case Field::issue_latency: return extra_value(sample, AT_EXTRA_ISSUE_LATENCY);
    case Field::translation_latency: return extra_value(sample, AT_EXTRA_TRANSLATION_LATENCY);
    case Field::transaction: return extra_value(sample, AT_EXTRA_TRANSACTION);
    case Field::node:
      if (const auto address = extra_value(sample, AT_EXTRA_PHYS_ADDR))
        return node_of(nodes, *address);
      break;
    case Field::registers:
    case Field::branches:
    case Field::callchain: break;
  }
  return {};
}

Cell cell_of(Field field, std::optional<u64> value, const NamePool& names, const RunInfo& info) {
  if (!value) return {};
  if (is_address(field) ||
      contains(std::array{Field::data_src, Field::phys_addr, Field::transaction}, field)) {
    return {Cell::Kind::hex, *value};
  }
  if (is_named(field) || field == Field::cgroup) return {Cell::Kind::text, 0, names.text(*value)};
  switch (field) {
    case Field::op:
      return text_cell(*value == (AT_OP_LOAD | AT_OP_STORE) ? "load+store"
                                                            : word_for(op_words, *value));
    case Field::level: return text_cell(word_for(level_words, *value));
    case Field::fault: return text_cell(word_for(fault_words, *value));
    case Field::recovery: return text_cell(word_for(recovery_words, *value));
    case Field::snoop: return text_cell(word_for(snoop_words, *value));
    case Field::tlb: return text_cell(word_for(tlb_words, *value));
    case Field::event: return *value < info.events.size() ? text_cell(info.events[*value]) : Cell{};
    case Field::locked:
    case Field::kernel: return {Cell::Kind::boolean, *value};
    default: return {Cell::Kind::number, *value};
  }
}

}  // namespace addrtop
