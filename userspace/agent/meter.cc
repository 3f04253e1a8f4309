#include "agent/meter.h"

#include <fmt/format.h>

#include "agent/labels.h"
#include "binary/mapped_file.h"
#include "model/vocabulary.h"
#include "sources/source.h"
#include "system/procfs.h"
#include "system/system_files.h"

namespace addrtop::agent {
namespace {

constexpr std::size_t most_remembered_labels = 4096;

void add_label(SeriesKey& key, std::string_view value) { key.append(value).push_back('\0'); }

std::string_view op_label(u32 op) {
  return op == (AT_OP_LOAD | AT_OP_STORE) ? "load+store" : word_for(op_words, op);
}

std::string_view mode_label(const Sample& sample) {
  if (has(sample, AT_IN_KERNEL)) return "kernel";
  return has(sample, AT_HAS_ADDR) ? "address" : "no-address";
}

}  // namespace

LatencyScale latency_scale_of(const RunInfo& info) {
  if (info.latency_unit == LatencyUnit::none) return {};
  if (info.latency_unit == LatencyUnit::ns) {
    return {true, 1e9, {5e-7, 1e-6,   2.5e-6, 5e-6, 1e-5,   2.5e-5, 5e-5, 1e-4, 2.5e-4, 5e-4,
                        1e-3, 2.5e-3, 5e-3,   1e-2, 2.5e-2, 5e-2,   0.1,  0.25, 0.5,    1}};
  }
  if (info.host.cpu_khz == 0)
    return {false, 1, {8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384}};
  return {true,
          static_cast<double>(info.host.cpu_khz) * 1e3,
          {2.5e-9, 5e-9, 1e-8, 2.5e-8, 5e-8, 1e-7, 2.5e-7, 5e-7, 1e-6, 2.5e-6, 5e-6, 1e-5}};
}

Meter::Meter(const RunInfo& info, Roster& roster, CpuSpeeds& speeds, SeriesLimits limits,
             MemberFinder& members)
    : info_(info),
      roster_(roster),
      speeds_(speeds),
      measure_(source_of(info).measure),
      limits_(limits),
      scale_(latency_scale_of(info)),
      host_has_v1_(!read_setting("/proc/self/cgroup").starts_with("0::")),
      member_labels_(roster, members) {
  for (const double bound : scale_.bounds) bounds_.push_back(bound * scale_.units_per_shown + 1e-3);
  // Faults tell which pages are new, and nothing of lines.
  if (measure_ != Measure::faults) contention_.emplace(roster.table(), info.host.line_size);
}

void Meter::forget_names() {
  owners_.clear();
  object_labels_.clear();
}

void Meter::add(SampleBatch batch) {
  for (const Sample* sample : batch) {
    const SeriesKey& owner = owner_of(*sample);
    Tally tally = Tally::of(*sample);
    if (has(*sample, AT_HAS_LATENCY) && !bounds_.empty()) {
      const double latency = speeds_.nominal_latency(*sample);
      tally.weighted_latency = latency * static_cast<double>(sample->period);
      add_latency(*sample, latency, owner);
    }
    const auto count_in = [&](SeriesTable<Tally>& table, std::string_view label) {
      key_ = owner;
      add_label(key_, label);
      table.at(key_, static_cast<double>(sample->period), sample->pid, sample->time) += tally;
    };
    count_in(objects_, object_of(*sample));
    count_in(functions_, function_labels_.of(*sample));
    if (const std::string_view member = member_labels_.of(*sample); !member.empty())
      count_in(members_, member);
    if (measure_ == Measure::faults) count_in(kinds_, word_for(fault_words, bit(sample->fault)));
    if (measure_ == Measure::time) count_in(kinds_, mode_label(*sample));
  }
  if (contention_) contention_->add(batch);
}

void Meter::add_latency(const Sample& sample, double latency, const SeriesKey& owner) {
  key_ = owner;
  add_label(key_, op_label(sample.op));
  add_label(key_, word_for(level_words, bit(sample.level)));
  const double waited = latency * static_cast<double>(sample.period);
  Histogram& histogram = latencies_.at(key_, waited, sample.pid, sample.time);
  const auto bucket = std::ranges::lower_bound(bounds_, latency) - bounds_.begin();
  histogram.counts[static_cast<std::size_t>(bucket)] += sample.period;
  histogram.sum += waited;
}

const SeriesKey& Meter::owner_of(const Sample& sample) {
  const ProcessTable& table = roster_.table();
  Sample of_main_thread = sample;
  of_main_thread.tid = sample.pid;
  auto name = table.thread_name(of_main_thread);
  if (!name) name = table.thread_name(sample);
  const u64 life = roster_.life_of(sample.pid);

  if (owners_.size() > most_remembered_labels) owners_.clear();
  Owner& owner = owners_[sample.pid];
  if (owner.key.empty() || owner.life != life || owner.name != name ||
      (owner.cgroup != sample.cgroup && has(sample, AT_HAS_CGROUP))) {
    owner = {life, sample.cgroup, name, {}};
    add_label(owner.key, cgroup_of(sample));
    add_label(owner.key, name ? process_label(table.names().text(*name)) : "");
  }
  return owner.key;
}

std::string Meter::cgroup_of(const Sample& sample) {
  const auto name = roster_.table().cgroup_name(sample);
  const std::string_view unified = name ? roster_.table().names().text(*name) : "";
  if (name && !host_has_v1_) return cgroup_label(unified, "");
  // The dead are listed at the root, or not at all. They were born in their parent's cgroups.
  u32 pid = sample.pid;
  for (int generation = 0; pid != 0 && generation < generations_to_ask; ++generation) {
    const std::pair ancestor(pid, sample.cgroup);
    if (const auto known = ancestors_cgroups_.find(ancestor);
        generation != 0 && known != ancestors_cgroups_.end())
      return known->second;
    const std::string listing = read_setting(fmt::format("/proc/{}/cgroup", pid));
    std::string label = cgroup_label(unified, listing);
    if (!listing.empty() &&
        (label != "/" || task_status(pid).value_or(TaskStatus{}).heap_start != 0))
      return generation == 0 ? label : ancestors_cgroups_[ancestor] = label;
    pid = roster_.parent_of(pid);
  }
  return cgroup_label(unified, "");
}

const std::string& Meter::object_of(const Sample& sample) {
  static const std::string none;
  const ProcessTable& table = roster_.table();
  const auto object = table.name(Field::object, sample);
  if (!object) return none;
  const u32 mapping = table.mapping_name(sample).value_or(*object);
  if (object_labels_.size() > most_remembered_labels) object_labels_.clear();
  const auto [entry, is_new] = object_labels_.try_emplace(u64{*object} << 32 | mapping);
  if (is_new)
    entry->second = object_label(table.names().text(*object), table.names().text(mapping));
  return entry->second;
}

void Meter::list_contended_lines(u64 time) {
  if (!contention_) return;
  std::map<SeriesKey, u64> lines;
  for (const auto& [access, verdict] : contention_->lines(time)) {
    if (roster_.life_of(access.pid) == 0) continue;
    key_ = owner_of(access);
    add_label(key_, object_of(access));
    add_label(key_, verdict == Verdict::false_sharing ? "false" : "true");
    ++lines[lines.size() < limits_.most || lines.contains(key_) ? key_ : ""];
  }
  contended_lines_.assign(lines.begin(), lines.end());
}

SourceFigures Meter::figures(u64 time) {
  ancestors_cgroups_.clear();
  if (verdicts_.is_due(now())) list_contended_lines(time);
  if (reviews_.is_due(now())) {
    const auto is_alive = [this](u32 pid) { return roster_.life_of(pid) != 0; };
    latencies_.review(time, is_alive);
    for (auto* table : {&objects_, &functions_, &members_, &kinds_}) table->review(time, is_alive);
    function_labels_.review(time);
    member_labels_.review();
    owners_.clear();  // samples do not tell of a move between v1 cgroups
  }
  return {.source = info_.source,
          .path = info_.path,
          .measure = measure_,
          .scale = scale_,
          .latencies = bounds_.empty() ? SeriesList<Histogram>{} : latencies_.list(),
          .objects = objects_.list(),
          .functions = functions_.list(),
          .members = members_.list(),
          .kinds = kinds_.list(),
          .contended_lines = contended_lines_};
}

}  // namespace addrtop::agent
