#pragma once

#include "analysis/report.h"
#include "events/source_plan.h"
#include "run/session.h"
#include "system/target.h"
#include "views/output.h"

namespace addrtop::cli {

constexpr const char* default_file = "addrtop.data";

// The command line, with every value checked for its form.
struct Options {
  TargetRequest target;
  std::optional<u64> duration;

  SourceRequest source;
  std::optional<std::string> replay;
  std::optional<u64> repeat;
  std::optional<double> budget;  // a share
  CaptureOptions capture;
  IoChoice io = IoChoice::automatic;

  FilterRequest filter;

  std::vector<std::string> inputs;
  std::string output = default_file;
  Format format = Format::table;
  Fields keys;
  Fields columns;
  std::optional<u64> bucket_size;
  std::optional<u64> interval;
  SortBy sort = SortBy::samples;
  std::optional<std::size_t> top;
  bool ranks_branches = false;
  bool finds_sharing = false;
  bool runs_selftest = false;
  std::string list_word;
  std::string export_format;
  bool output_is_given = false;

  // The first flag, if any, that makes sense only for a live run or a replay.
  std::string capture_flag;
};

// With the sizes of the flags, else of an aggregated file, else of the host.
Grouping grouping_for(const Options& options, Fields keys, const RunInfo& info);

struct Invocation {
  std::function<int(const Options&)> run;  // empty after --help or --version
  Options options;
};

Invocation parse_command_line(std::vector<std::string> arguments);

}  // namespace addrtop::cli
