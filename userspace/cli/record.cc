#include <fmt/format.h>

#include "analysis/row_folder.h"
#include "cli/capture_run.h"
#include "cli/messages.h"
#include "formats/output_file.h"
#include "formats/recording/writer.h"

namespace addrtop::cli {
namespace {

void check_flags(const Options& options) {
  if (options.keys.empty() && (options.interval || options.bucket_size)) {
    throw usage_error(fmt::format("{} shapes counts, and without --by every sample is recorded",
                                  options.interval ? "--interval" : "--bucket"),
                      "add --by, or give that flag to 'addrtop report'");
  }
  if (!options.keys.empty() && options.source.extra.needs_single_samples()) {
    throw usage_error("--by stores counts, which have no call chains or other extra state",
                      "record without --by, and give it to 'addrtop report'");
  }
}

void record(CaptureRun& capture, OutputFile& output) {
  const RunInfo& info = capture.info();
  rings::FileWriter file(capture.loop(), output.fd());
  recording::Writer writer(info, file);
  NamePool names;
  ProcessTable processes(names);
  std::optional<RowFolder> folder;
  if (info.aggregated) folder.emplace(*info.aggregated, processes, writer);

  capture.start();
  output.publish();
  capture.run(folder ? static_cast<Sink&>(*folder) : writer,
              info.aggregated && info.aggregated->needs_names(), processes, true);
  say(fmt::format("wrote {} ({})", output.path(), format_size(file.size())));
}

}  // namespace

int run_record(const Options& options) {
  check_flags(options);
  CaptureRun capture(options, is_standard_output(options.output));
  return capture.conclude([&] {
    OutputFile output(options.output);
    try {
      record(capture, output);
    } catch (const rings::WriteError& error) {
      throw output.write_error(error.code().value());
    }
  });
}

}  // namespace addrtop::cli
