#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <vector>

#include "filter/expression.h"
#include "model/filter_bounds.h"
#include "model/process_table.h"
#include "model/run.h"

namespace addrtop {

// `--min-latency` and `--filter`, before the source and its latency unit are known.
struct FilterRequest {
  std::optional<Latency> min_latency;
  std::optional<std::string> expression;
};

// A filter compiled for one run.
class Filter {
 public:
  // Throws a usage error for bad syntax, or for a latency that `run` cannot be compared with.
  Filter(const FilterRequest& request, const RunInfo& run);

  [[nodiscard]] bool keeps_everything() const { return descriptions_.empty(); }
  [[nodiscard]] const std::vector<std::string>& descriptions() const { return descriptions_; }
  // The fields that the expression tests; the threshold adds none.
  [[nodiscard]] const Fields& fields() const { return fields_; }
  [[nodiscard]] const at_threshold& threshold() const { return threshold_; }

  // Changes the threshold between batches. Hardware that was given a higher bound keeps to that.
  void set_threshold(const at_threshold& threshold) { threshold_ = threshold; }

  // The kernel's part keeps every sample that the whole filter might, and is the whole unless
  // needs_userspace().
  [[nodiscard]] const at_filter& kernel_part() const { return kernel_part_; }
  [[nodiscard]] bool needs_userspace() const { return !given_.empty(); }
  // Whether keeps() may analyse code, which the thread that reads the rings has no time for.
  [[nodiscard]] bool needs_types() const { return std::ranges::any_of(fields_, names_access); }
  // Whether keeps() must see samples in time order, with the process table kept in step.
  [[nodiscard]] bool needs_order() const { return needs_userspace() || reads_comm_; }

  [[nodiscard]] bool keeps(const Sample& sample, const ProcessTable& processes,
                           u64 start_time) const;
  // False if the run's rank alone makes the filter drop every sample.
  [[nodiscard]] bool may_keep_rank(const ProcessTable& processes) const;

 private:
  // A term that only userspace can decide.
  struct Given {
    unsigned index;
    filter::Comparison comparison;
  };
  class Compiler;

  std::vector<std::string> descriptions_;
  Fields fields_;
  at_threshold threshold_{};
  at_filter whole_{.term_count = 0, .entry = AT_FILTER_KEEP, .terms = {}};
  at_filter kernel_part_ = whole_;
  std::vector<Given> given_;
  Grouping sizes_{.keys = {}, .interval = 1};  // times are compared unrounded
  std::vector<NodeRange> nodes_;
  std::optional<u64> rank_;
  bool reads_comm_ = false;
};

// What `filter` could keep. Latencies are in the unit of the run that it was compiled for.
FilterBounds bounds_of(const Filter& filter);

}  // namespace addrtop
