#include <fmt/format.h>

#include "capture/bpf/kernel_pipeline.h"
#include "cli/capture_run.h"
#include "cli/flag_values.h"
#include "cli/messages.h"
#include "cli/record_shards.h"
#include "formats/output_file.h"
#include "formats/recording/shard_writer.h"
#include "formats/recording/writer.h"
#include "pipeline/row_folder.h"
#include "run/binary_keeper.h"
#include "symbols/named_processes.h"

namespace addrtop::cli {
namespace {

void check_flags(const Options& options) {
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

void record(CaptureRun& capture, OutputFile& output) {
  const RunInfo& info = capture.info();
  const bool is_live = capture.live() != nullptr;
  rings::FileWriter file(capture.loop(), output.fd());
  recording::Writer writer(info, file);
  recording::ShardMerger merger(writer);
  if (capture.options().is_sharded)
    capture.kernel()->start_shards([&] { return shard_sink_for(info, merger.add_shard()); });
  NamedProcesses named;
  named.begin(info, is_live);
  ProcessTable& processes = named.table();
  BinaryKeeper keeper(merger);
  Sink& store = is_live ? static_cast<Sink&>(keeper) : writer;
  std::optional<RowFolder> folder;
  if (info.aggregated) folder.emplace(*info.aggregated, processes, store);

  capture.start();
  output.publish();
  capture.run(folder ? *folder : store,
              {.order = info.aggregated && info.aggregated->needs_names()}, processes, true);
  for (const std::string& warning : named.take_warnings()) say("warning: " + warning);
  for (const std::string& remark : keeper.remarks()) say(remark);
  say(fmt::format("wrote {} ({})", output.path(), format_size(file.size())));
}

int run_record(const Options& options) {
  check_flags(options);
  CaptureRun capture(options);
  capture.options().is_sharded = can_be_sharded(capture.live(), capture.options());
  capture.open(is_standard_output(options.output));
  return capture.conclude([&] {
    OutputFile output(options.output);
    try {
      record(capture, output);
    } catch (const rings::WriteError& error) {
      throw output.write_error(error.code().value());
    }
  });
}

}  // namespace

Subcommand record_subcommand() {
  static constexpr u64 most_slots = u64{1} << 16;
  static constexpr u64 most_consumers = 1024;
  const FlagGroup output{
      "Output",
      {{"-o,--output", "FILE", "Where to record (addrtop.data); a previous file becomes FILE.old",
        [](Options& options, Text text) { options.output = text; }},
       keys_flag("Store counts by these keys, aggregated in the kernel"),
       interval_flag("Count each such interval apart (1s)"),
       bucket_flag(),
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
  return {"record",
          "Sample a target into a file",
          "  addrtop record -- ./server --port 8080\n"
          "  addrtop record -p 4242 --duration 10s --by page\n"
          "  sudo addrtop record --replay perf.data --min-latency 100",
          {target_flags(), source_flags(), extra_flags(), filter_flags(), output},
          run_record,
          true};
}

}  // namespace addrtop::cli
