#include "agent/exposition.h"

#include <fmt/format.h>
#include <prometheus/text_serializer.h>

#include <limits>

#include "model/text.h"
#include "system/procfs.h"
#include "system/system_files.h"

namespace addrtop::agent {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

constexpr u64 longest_healthy_silence = 10 * ns_per_second;

double in_seconds(u64 ns) { return static_cast<double>(ns) / 1e9; }

class Families {
 public:
  ClientMetric& add(std::string_view name, const char* help, MetricType type, Labels labels) {
    auto family = std::ranges::find(families_, name, &prometheus::MetricFamily::name);
    if (family == families_.end())
      family = families_.insert(family, {std::string(name), help, type, {}});
    ClientMetric& metric = family->metric.emplace_back();
    metric.label = std::move(labels);
    return metric;
  }

  // The name says whether it is a counter.
  template <typename Number>
  void add(std::string_view name, const char* help, Number value, Labels labels = {}) {
    const MetricType type = name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge;
    ClientMetric& metric = add(name, help, type, std::move(labels));
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
  }

  [[nodiscard]] std::string text() const {
    return prometheus::TextSerializer().Serialize(families_);
  }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

// What a sample does not tell has no label.
Labels labels_of(const SourceFigures& source, std::string_view key,
                 std::initializer_list<const char*> names) {
  Labels labels{{"source", source.source}};
  const bool is_remainder = key.empty();
  for (const char* name : names) {
    const std::string_view value = is_remainder ? "other" : key.substr(0, key.find('\0'));
    if (!is_remainder) key.remove_prefix(value.size() + 1);
    if (!value.empty()) labels.push_back({name, std::string(value)});
  }
  return labels;
}

void add_totals(Families& out, const SourceFigures& source) {
  const Totals& totals = source.totals;
  const Labels labels{{"source", source.source}};
  out.add("addrtop_source_info", "A source that is being sampled, and its path.", 1,
          {labels[0], {"path", source.path}});
  for (const auto& [outcome, count] :
       {std::pair{"kept", totals.kept}, {"filtered", totals.filtered}, {"lost", totals.lost}}) {
    out.add("addrtop_samples_total", "Samples, by what became of them.", count,
            {labels[0], {"outcome", outcome}});
  }
  if (totals.skipped) {
    out.add("addrtop_skipped_samples_total", "Samples that the kernel skipped before we saw them.",
            *totals.skipped, labels);
  }
  out.add("addrtop_lost_process_events_total", "Lost notices of mappings and threads.",
          totals.lost_process_events, labels);
  out.add("addrtop_throttled_seconds_total", "Time for which the kernel throttled the events.",
          in_seconds(totals.throttled_ns), labels);
  out.add("addrtop_watched_seconds_total", "Time in which a rare slow event would have been seen.",
          in_seconds(totals.watched_ns), labels);
  if (totals.target_cpu_ns == 0) return;
  out.add("addrtop_real_cpu_seconds_total", "The target's CPU time, as the kernel accounts it.",
          in_seconds(totals.target_cpu_ns), labels);
  out.add("addrtop_sampled_cpu_seconds_total",
          "The target's CPU time that the timer's samples stand for, filtered or not.",
          in_seconds(totals.sampled_cpu_ns), labels);
}

void add_latencies(Families& out, const SourceFigures& source) {
  const LatencyScale& scale = source.scale;
  for (const auto& [key, counted] : source.latencies) {
    ClientMetric::Histogram& histogram =
        out.add(scale.is_in_seconds ? "addrtop_latency_seconds" : "addrtop_latency_cycles",
                "Latency of accesses or faults; each sample counts as often as its period.",
                MetricType::Histogram, labels_of(source, key, {"cgroup", "process", "op", "level"}))
            .histogram;
    histogram.sample_sum = counted.sum / scale.units_per_shown;
    for (std::size_t bucket = 0; bucket <= scale.bounds.size(); ++bucket) {
      histogram.sample_count += counted.counts[bucket];
      histogram.bucket.push_back(
          {histogram.sample_count, bucket < scale.bounds.size()
                                       ? scale.bounds[bucket]
                                       : std::numeric_limits<double>::infinity()});
    }
  }
}

// `subject` is both the last label and a part of each metric's name.
void add_tallies(Families& out, const SourceFigures& source, const char* subject,
                 const SeriesList<Tally>& tallies) {
  const auto name = [subject](std::string_view what) {
    return fmt::format("addrtop_{}_{}_total", subject, what);
  };
  const std::string samples = name("samples");
  const std::string cpu_time = name("cpu_seconds");
  const std::string events = name("events");
  const std::string latency =
      name(source.scale.is_in_seconds ? "latency_seconds" : "latency_cycles");
  for (const auto& [key, tally] : tallies) {
    const Labels labels = labels_of(source, key, {"cgroup", "process", subject});
    out.add(samples, "Kept samples.", tally.samples, labels);
    if (source.measure == Measure::time) {
      out.add(cpu_time, "CPU time that the timer's samples stand for.", in_seconds(tally.weight),
              labels);
    } else {
      out.add(events, "Events that the samples stand for.", tally.weight, labels);
    }
    if (source.scale.bounds.empty()) continue;
    out.add(latency, "Latency of the events that the samples stand for.",
            tally.weighted_latency / source.scale.units_per_shown, labels);
  }
}

void add_kinds(Families& out, const SourceFigures& source) {
  for (const auto& [key, tally] : source.kinds) {
    if (source.measure == Measure::time) {
      out.add("addrtop_cpu_seconds_total",
              "CPU time in the kernel, and in user code with and without a known address.",
              in_seconds(tally.weight), labels_of(source, key, {"cgroup", "process", "mode"}));
    } else if (source.measure == Measure::faults) {
      const Labels labels = labels_of(source, key, {"cgroup", "process", "fault"});
      out.add("addrtop_faults_total", "Page faults, by their kind.", tally.weight, labels);
      out.add("addrtop_fault_seconds_total", "Time spent in page faults, by their kind.",
              tally.weighted_latency / source.scale.units_per_shown, labels);
    }
  }
}

void add_contended_lines(Families& out, const SourceFigures& source) {
  for (const auto& [key, lines] : source.contended_lines) {
    out.add("addrtop_contended_lines", "Cache lines that threads fought over in the last minute.",
            lines, labels_of(source, key, {"cgroup", "process", "object", "sharing"}));
  }
}

void add_own_cost(Families& out, const Board& board) {
  out.add("addrtop_build_info", "The agent's version.", 1, {{"version", ADDRTOP_VERSION}});
  out.add("addrtop_budget_ratio", "The share of the target's CPU time that sampling may cost.",
          board.budget);
  out.add("addrtop_interrupt_seconds_total", "Estimated CPU time of interrupts and BPF programs.",
          in_seconds(board.interrupt_ns));
  out.add("addrtop_target_cpu_seconds_total", "The CPU time that the budget is a share of.",
          in_seconds(board.target_ns));
  out.add("process_cpu_seconds_total", "Total user and system CPU time spent in seconds.",
          in_seconds(now(CLOCK_PROCESS_CPUTIME_ID)));
  out.add("process_start_time_seconds", "Start time of the process since unix epoch in seconds.",
          in_seconds(board.start_wall_time));
  if (const auto resident = own_resident_bytes())
    out.add("process_resident_memory_bytes", "Resident memory size in bytes.", *resident);
  if (const auto descriptors = list_folder("/proc/self/fd"); !descriptors.empty())
    out.add("process_open_fds", "Number of open file descriptors.", descriptors.size() - 1);
}

void add_spool(Families& out, const SpoolFigures& spool) {
  out.add("addrtop_spool_bytes", "Size of the recordings in the spool.", spool.bytes.load());
  out.add("addrtop_spool_files", "Recordings in the spool.", spool.files.load());
  out.add("addrtop_spool_binary_bytes", "Size of the copies of binaries in the spool.",
          spool.binary_bytes.load());
  out.add("addrtop_spool_unkept_binaries_total",
          "Times that a binary which is not at its path could not be copied.",
          spool.unkept_binaries.load());
  out.add("addrtop_spool_writable", "0 while writing has stopped, as on a full disk.",
          spool.is_writable.load());
  out.add("addrtop_spool_errors_total", "Recordings that could not be written to their end.",
          spool.errors.load());
  out.add("addrtop_spool_skipped_samples_total",
          "Kept samples that came while writing had stopped.", spool.skipped_samples.load());
  for (const auto& [reason, count] :
       {std::pair{"signal", spool.signal_dumps.load()}, {"latency", spool.trigger_dumps.load()}}) {
    out.add("addrtop_flight_dumps_total", "Times that the flight recorder was told to write.",
            count, {{"reason", reason}});
  }
  out.add("addrtop_flight_suppressed_total", "Triggering samples that came too soon after a dump.",
          spool.suppressed_triggers.load());
}

Response metrics_of(const Board& board) {
  Families out;
  for (const auto& source : board.sources()) {
    add_totals(out, *source);
    add_latencies(out, *source);
    add_tallies(out, *source, "object", source->objects);
    add_tallies(out, *source, "function", source->functions);
    add_tallies(out, *source, "member", source->members);
    add_kinds(out, *source);
    add_contended_lines(out, *source);
  }
  add_own_cost(out, board);
  if (board.has_spool) add_spool(out, board.spool);
  return {200, out.text(), "text/plain; version=0.0.4; charset=utf-8"};
}

// Figures are posted at the very end of a sample's way, so any stall shows in their age.
Response health_of(const Board& board) {
  for (const auto& source : board.sources()) {
    if (const u64 silence = now() - source->time; silence > longest_healthy_silence) {
      return {503,
              fmt::format("{} has been stalled for {}\n", source->source, format_time(silence))};
    }
  }
  return {200, "ok\n"};
}

}  // namespace

Response respond(const Board& board, std::string_view path) {
  if (path == "/metrics") return metrics_of(board);
  if (path == "/healthz") return health_of(board);
  return {404, "there are /metrics and /healthz\n"};
}

}  // namespace addrtop::agent
