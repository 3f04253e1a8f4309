#pragma once

#include "analysis/report.h"
#include "run/session.h"
#include "sources/source_plan.h"
#include "system/target.h"
#include "views/format.h"

namespace addrtop::cli {

constexpr const char* default_file = "addrtop.data";

// The flags that subcommands share, with every value checked for its form.
struct Options {
  TargetRequest target;
  std::optional<u64> duration;
  std::vector<TimeRange> sampled_ranges;  // none is the whole run

  SourceRequest source;
  std::optional<std::string> replay;
  std::optional<u64> repeat;
  std::optional<double> budget;  // a share
  CaptureOptions capture;
  IoChoice io = IoChoice::automatic;

  FilterRequest filter;

  std::vector<std::string> inputs;
  std::string output = default_file;
  Format format;
  Fields keys;
  Fields columns;
  std::optional<u64> bucket_size;
  std::optional<u64> interval;
  SortBy sort = SortBy::samples;
  std::optional<std::size_t> top;

  // The first flag, if any, that makes sense only for a live run or a replay.
  std::string capture_flag;
};

// The grouping by `keys`, with the sizes of the flags, else of an aggregated file, else of the
// host.
Grouping grouping_for(const Options& options, Fields keys, const RunInfo& info);

struct Invocation {
  std::function<int(const Options&)> run;  // empty after --help or --version
  Options options;
};

Invocation parse_command_line(std::vector<std::string> arguments);

}  // namespace addrtop::cli
