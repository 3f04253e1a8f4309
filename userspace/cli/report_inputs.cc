#include "cli/report_inputs.h"

#include <fmt/format.h>

#include <filesystem>
#include <set>

#include "model/units.h"
#include "sources/source.h"

namespace addrtop::cli {
namespace {

// A replay's samples are of the same kind as those that it replayed.
bool have_one_source(const std::vector<ListedFile>& files) {
  return std::ranges::all_of(files, [&](const ListedFile& file) {
    return &source_of(file.info) == &source_of(files.front().info);
  });
}

RunInfo merged_info(const std::vector<ListedFile>& files) {
  RunInfo merged = files.front().info;
  for (const ListedFile& file : files) {
    const RunInfo& info = file.info;
    if (merged.latency_unit == LatencyUnit::none) merged.latency_unit = info.latency_unit;
    if (info.latency_unit != LatencyUnit::none && info.latency_unit != merged.latency_unit) {
      throw usage_error(
          fmt::format("{} has its latencies in {}, and an earlier file in {}", file.name,
                      name_of(info.latency_unit), name_of(merged.latency_unit)),
          "report on them separately");
    }
    if (info.extra.is_of_trace != merged.extra.is_of_trace) {
      throw usage_error(fmt::format("of {} and {}, one has every branch and the other samples, "
                                    "whose weights do not add up",
                                    files.front().name, file.name),
                        "report on them separately");
    }
    for (const auto member : {&RunInfo::source, &RunInfo::path, &RunInfo::replay_of,
                              &RunInfo::target, &RunInfo::hardware_filter}) {
      if (merged.*member != info.*member) merged.*member = "mixed";
    }
    for (const auto list : {&RunInfo::events, &RunInfo::filters}) {
      std::set<std::string> known((merged.*list).begin(), (merged.*list).end());
      for (const std::string& item : info.*list) {
        if (known.insert(item).second) (merged.*list).push_back(item);
      }
    }
    if (info.host.name != merged.host.name) merged.host = {};
    merged.extra.branches |= info.extra.branches;
    merged.extra.call_chains = merged.extra.call_chains || info.extra.has_call_chains();
    if (!merged.aggregated) merged.aggregated = info.aggregated;
  }
  const RunInfo& first = files.front().info;
  if (merged.source != first.source)
    merged.replay_of = have_one_source(files) ? source_of(first).name : "";
  return merged;
}

void check_tells_sharing(const FileRun& file) {
  const RunInfo& info = file.info();
  if (info.aggregated) {
    throw usage_error(fmt::format("{} holds counts by {}, and --sharing needs single samples",
                                  file.name(), join_names(info.aggregated->keys)),
                      "record again without --by");
  }
  if (source_of(info).measure == Measure::faults) {
    throw usage_error(
        fmt::format("{} holds page faults, which say nothing about cache lines", file.name()),
        "record with --source timer, pebs, ibs or spe");
  }
}

}  // namespace

ReportInputs::ReportInputs(std::span<const std::string> paths, const FilterRequest& filter,
                           const BranchRequest& branches)
    : filter_(filter),
      branches_(branches),
      inputs_(list_input_files(paths, filter, branches)),
      info_(merged_info(inputs_.files)) {}

std::vector<std::string> ReportInputs::paths() const {
  std::vector<std::string> paths;
  paths.reserve(inputs_.files.size());
  for (const ListedFile& file : inputs_.files) paths.push_back(file.path);
  return paths;
}

void ReportInputs::check(const ReportRequest& request) const {
  const bool ranks_branches = request.subject == ReportRequest::Subject::branches;
  if (ranks_branches && !info_.extra.has_branch_stacks()) {
    throw usage_error("--branches needs branch stacks, and these samples have none",
                      "record with --lead-up, -b or -j, or read perf's file of a processor trace");
  }
  if (request.sort == SortBy::latency && info_.latency_unit == LatencyUnit::none &&
      !ranks_branches) {
    throw usage_error("--sort latency needs latencies, and these samples have none",
                      "use --sort samples, or record with a source that has them");
  }
}

Report ReportInputs::read(ReportRequest request) {
  check(request);
  request.compares_ranks = inputs_.are_ranks;
  ReportMaker& maker = maker_.emplace(request, info_, named_.table());
  for (ListedFile& listed : inputs_.files) {
    if (!listed.open) listed.open = std::make_unique<FileRun>(listed.path, filter_, branches_);
    FileRun& file = *listed.open;
    if (request.subject == ReportRequest::Subject::sharing) check_tells_sharing(file);
    file.require(request.grouping);
    named_.begin(file.info(), false);
    // A rank that the filter leaves out must not count as one that did nothing.
    RunInfo info = file.info();
    if (!file.filter().may_keep_rank(named_.table())) info.job = {};
    maker.begin(info, file.name());
    file.read(maker, maker.needs_order(), named_.table(), true, maker.shards());
    if (!file.holds_binaries()) listed.open.reset();
  }
  Report report = maker.report();
  report.outcome += inputs_.outcome;
  std::vector<std::string>& warnings = report.outcome.warnings;
  if (inputs_.are_ranks) {
    // Most of what one rank had to say, all had.
    std::set<std::string> said;
    std::erase_if(warnings, [&](const std::string& text) { return !said.insert(text).second; });
  }
  if (inputs_.are_ranks && info_.host.name.empty() && request.grouping.has(Field::time))
    warnings.emplace_back(
        "each node has its own clock, so rows by time do not compare ranks of different nodes");
  for (std::string& warning : named_.take_warnings()) warnings.push_back(std::move(warning));
  if (!have_one_source(inputs_.files)) {
    warnings.emplace_back(
        "the files come from different sources, so the shares add up weights of different kinds");
  }
  return report;
}

void refuse_to_replace(std::span<const std::string> inputs, const std::string& output) {
  for (const std::string& input : inputs) {
    std::error_code missing;
    if (std::filesystem::equivalent(input, output, missing))
      throw usage_error(output + " is an input too", "give -o another name");
  }
}

}  // namespace addrtop::cli
