#include "cli/record_shards.h"

#include <fmt/format.h>

#include "model/error.h"
#include "pipeline/row_folder.h"

namespace addrtop::cli {
namespace {

// Why one thread must read all rings; empty if nothing requires that.
std::string_view obstacle_to_shards(const LiveSource* live, const CaptureOptions& options) {
  if (live == nullptr) return "a replay has one ring";
  if (live->plan().uses(Driver::spe)) return "SPE has no rings of samples";
  if (live->plan().path != Path::bpf) return "this run takes the mmap path";
  if (options.allocations) return "--allocs needs all samples in order";
  if (live->plan().extra.user_stack) return "--call-graph dwarf needs all samples in order";
  if (live->filter().needs_userspace()) return "this filter is applied in userspace";
  if (options.grouping && options.grouping->needs_names()) return "these keys of --by need names";
  return "";
}

struct FoldingShard {
  FoldingShard(const Grouping& grouping, std::shared_ptr<Sink> next)
      : store(std::move(next)), folder(grouping, no_processes, *store) {}

  std::shared_ptr<Sink> store;
  NamePool no_names;
  ProcessTable no_processes{no_names};
  RowFolder folder;
};

}  // namespace

bool can_be_sharded(const LiveSource* live, const CaptureOptions& options) {
  const std::string_view obstacle = obstacle_to_shards(live, options);
  if (!obstacle.empty() && options.consumers.value_or(1) > 1) {
    throw usage_error(fmt::format("--consumers cannot share out the work: {}", obstacle),
                      "drop --consumers; names and filters can also be left to 'addrtop report'");
  }
  // A budget brings few samples, and each further thread would wake at its cost.
  return obstacle.empty() && (options.consumers || options.budget == nullptr);
}

std::shared_ptr<Sink> shard_sink_for(const RunInfo& info, std::shared_ptr<Sink> store) {
  if (!info.aggregated) return store;
  const auto shard = std::make_shared<FoldingShard>(*info.aggregated, std::move(store));
  return {shard, &shard->folder};
}

}  // namespace addrtop::cli
