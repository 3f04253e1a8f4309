#include <fmt/format.h>

#include "capture/bpf/kernel_pipeline.h"
#include "capture/live/live_source.h"
#include "capture/stages/page_lookup.h"
#include "cli/capture_run.h"
#include "cli/delay_flag.h"
#include "cli/flag_values.h"
#include "cli/messages.h"
#include "formats/output_file.h"
#include "formats/recording/writer.h"
#include "model/error.h"
#include "pipeline/row_folder.h"
#include "run/binary_keeper.h"
#include "symbols/named_processes.h"

namespace addrtop::cli {
namespace {

// Why one thread must read all rings; empty if nothing requires that.
std::string_view obstacle_to_shards(const LiveSource* live, const CaptureOptions& options) {
  if (live == nullptr) return "a replay has one ring";
  if (live->plan().uses(Driver::spe)) return "SPE has no rings of samples";
  if (live->plan().path != Path::bpf) return "this run takes the mmap path";
  if (live->plan().extra.lead_up != 0) return "--lead-up is worked out by one thread";
  if (options.allocations) return "--allocs needs all samples in order";
  if (live->plan().extra.user_stack) return "--call-graph dwarf needs all samples in order";
  if (live->plan().extra.call_chains && !options.consumers)
    return "call chains are best checked while their binaries are there";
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

struct LookingShard {
  LookingShard(const PageLookups& lookups, const HostFacts& host, std::shared_ptr<Sink> next)
      : store(std::move(next)), lookup(make_page_lookup(lookups, host, *store)) {}

  std::shared_ptr<Sink> store;
  std::unique_ptr<CaptureStage> lookup;
};

// Whether each sample of the run can go from its ring to the file without the process table, which
// only one thread has. If not, and several consumers were asked for, that is a usage error.
bool can_be_sharded(std::string_view obstacle, const CaptureOptions& options) {
  if (!obstacle.empty() && options.consumers.value_or(1) > 1) {
    throw usage_error(fmt::format("--consumers cannot share out the work: {}", obstacle),
                      "drop --consumers; names and filters can also be left to 'addrtop report'");
  }
  // A budget brings few samples, and each further thread would wake at its cost.
  return obstacle.empty() && (options.consumers || options.budget == nullptr);
}

// `store`, behind the look-up of pages, and a table of its own if the run stores counts.
std::shared_ptr<Sink> shard_sink_for(const RunInfo& info, const PageLookups& lookups,
                                     std::shared_ptr<Sink> store) {
  if (info.aggregated) {
    const auto folding = std::make_shared<FoldingShard>(*info.aggregated, std::move(store));
    store = {folding, &folding->folder};
  }
  if (!lookups.has_any()) return store;
  const auto looking = std::make_shared<LookingShard>(lookups, info.host, std::move(store));
  return {looking, looking->lookup.get()};
}

void check_flags(const Options& options) {
  if (!options.sampled_ranges.empty() && options.replay)
    throw usage_error("--delay is for a live run",
                      "choose a part of the file with --filter on time");
  if (!options.sampled_ranges.empty() && options.budget) {
    throw usage_error("--delay does not go with --budget, which pauses the events by its own plan",
                      "start the program first, and attach later with -p");
  }
  if (options.source.extra.lead_up != 0 && options.budget) {
    throw usage_error("--lead-up does not go with --budget, which cannot tell what tracing costs",
                      "drop one of them");
  }
  if (options.keys.empty() && (options.interval || options.bucket_size)) {
    throw usage_error(fmt::format("{} shapes counts, and without --by every sample is recorded",
                                  options.interval ? "--interval" : "--bucket"),
                      "add --by, or give that flag to 'addrtop report'");
  }
  for (const Field key : options.keys) {
    if ((info_of(key).needs & need::call_chain) == 0) continue;
    throw usage_error(
        fmt::format("--by stores counts, and the key '{}' needs each sample's call chain",
                    name_of(key)),
        "record without --by, and give it to 'addrtop report'");
  }
  if (!options.keys.empty() && options.source.extra.needs_single_samples()) {
    throw usage_error("--by stores counts, which have no call chains or other extra state",
                      "record without --by, and give it to 'addrtop report'");
  }
}

void record(CaptureRun& capture, OutputFile& output, bool expects_rebuilds) {
  const RunInfo& info = capture.info();
  const bool is_live = capture.live() != nullptr;
  const Needs needs{.order = info.aggregated && info.aggregated->needs_names(),
                    .own_thread = is_live && capture.source().filter().needs_types()};
  rings::FileWriter file(needs.own_thread ? nullptr : &capture.loop(), output.fd());
  // The pipeline checks call chains, and shards go round it.
  RunInfo stored = info;
  stored.extra.stored_chains =
      capture.options().is_sharded ? StoredChains::unchecked : StoredChains::checked;
  recording::Writer writer(stored, file);
  recording::ShardMerger merger(writer);
  if (capture.options().is_sharded) {
    const PageLookups lookups = capture.live()->page_lookups(capture.options());
    capture.kernel()->start_shards(
        [&] { return shard_sink_for(info, lookups, merger.add_shard()); });
  }
  NamedProcesses named;
  named.begin(info, is_live);
  ProcessTable& processes = named.table();
  BinaryKeeper keeper(expects_rebuilds, merger);
  Sink& store = is_live ? static_cast<Sink&>(keeper) : writer;
  std::optional<RowFolder> folder;
  if (info.aggregated) folder.emplace(*info.aggregated, processes, store);

  // A script that waits for the first message may then read the file.
  capture.start([&output] { output.publish(); });
  capture.run(folder ? *folder : store, needs, processes, true);
  for (const std::string& warning : named.take_warnings()) say(as_warning(warning));
  for (const Message& remark : keeper.remarks()) say(remark);
  say(fmt::format("wrote {} ({})", output.path(), format_size(file.size())));
}

int run_record(Options options, bool expects_rebuilds) {
  check_flags(options);
  // Only one thread can unwind, so several leave -g to frame pointers.
  ExtraState& extra = options.source.extra;
  if (extra.rations_user_stack && options.capture.consumers.value_or(1) > 1)
    extra.user_stack = extra.rations_user_stack = false;
  CaptureRun capture(options);
  const std::string_view obstacle = obstacle_to_shards(capture.live(), capture.options());
  capture.options().is_sharded = can_be_sharded(obstacle, capture.options());
  capture.options().wait_for_kernel_types = longest_useful_hold;
  capture.options().describes_memory = true;
  // What stands in the way of shards is slow work for the rings' reader, too.
  capture.options().has_quick_reader = obstacle.empty() &&
                                       !capture.info().extra.needs_single_samples() &&
                                       capture.live()->page_lookups(capture.options()).is_hurried;
  // Nobody watches a file grow, and a longer wait gives more of a run's last faults a sample.
  if (Budget* budget = capture.options().budget) {
    budget->longest_hold = longest_useful_hold;
    budget->is_watched = false;
  }
  capture.open(is_standard_output(options.output));
  return capture.conclude([&] {
    OutputFile output(options.output, capture.live() != nullptr ? capture.info().job : JobPlace{});
    try {
      record(capture, output, expects_rebuilds);
    } catch (const rings::WriteError& error) {
      throw output.write_error(error.code().value());
    }
  });
}

}  // namespace

Subcommand record_subcommand() {
  static constexpr u64 most_slots = u64{1} << 16;
  static constexpr u64 most_consumers = 1024;
  const auto expects_rebuilds = std::make_shared<bool>(true);
  const FlagGroup output{
      "Output",
      {{"-o,--output", "FILE", "Where to record (addrtop.data); a previous file becomes FILE.old",
        [](Options& options, Text text) { options.output = text; }},
       {"-N,--no-buildid-cache", "", "Keep no copies of binaries against their being rebuilt",
        [expects_rebuilds](Options&, Text) { *expects_rebuilds = false; }},
       keys_flag("Store counts by these keys, aggregated in the kernel"),
       interval_flag("Count each such interval apart (1s)"),
       bucket_flag(),
       lead_up_flag(),
       budget_flag("none"),
       {"--consumers", "N", "Threads that read and encode samples (one for every 16 CPUs)",
        [](Options& options, Text text) {
          options.capture.consumers =
              require(within(parse_integer(text), 1, most_consumers), text, "a number of threads",
                      fmt::format("give 1 to {}", most_consumers));
        }},
       {"--table-slots", "N", "Rows in each CPU's table (2048); counts are exact at any size",
        [](Options& options, Text text) {
          options.capture.table_slots = std::bit_ceil(
              static_cast<u32>(require(within(parse_integer(text), 2, most_slots), text,
                                       "a table size", fmt::format("give 2 to {}", most_slots))));
        }}}};
  return {
      "record",
      "Sample a target into a file",
      "  addrtop record -- ./server --port 8080\n"
      "  addrtop record --delay 2s --duration 10s -- ./server --port 8080\n"
      "  addrtop record -p 4242 --duration 10s --by page\n"
      "  sudo addrtop record --replay perf.data --min-latency 100",
      {delayed_target_flags(), source_flags(), extra_flags(), filter_flags(), output},
      [expects_rebuilds](const Options& options) { return run_record(options, *expects_rebuilds); },
      true};
}

}  // namespace addrtop::cli
