#pragma once

#include "binary/embedded_files.h"
#include "cli/options.h"
#include "formats/file_reader.h"
#include "pipeline/pipeline.h"

namespace addrtop::cli {

// Which branches are wanted of a file.
struct BranchRequest {
  bool prefers_trace = false;  // to the samples beside it
  u64 lead_up = 0;             // 0 leaves them as they are
};

// A recording or perf.data file, opened and with the filter compiled for it.
class FileRun {
 public:
  FileRun(const std::string& path, const FilterRequest& filter, const BranchRequest& branches = {});

  [[nodiscard]] const std::string& name() const { return input_.name(); }
  [[nodiscard]] const RunInfo& info() const { return info_; }
  [[nodiscard]] const Filter& filter() const { return filter_; }

  // Whether this is an archive whose binaries, now read, go with this object.
  [[nodiscard]] bool holds_binaries() const { return !embedded_.empty(); }

  // Throws a usage error if the file is aggregated, and lacks one of `wanted`'s keys or of the
  // filter's fields.
  void require(const Grouping& wanted) const;

  // Where no stage has to see them, samples may go to `shards` instead of `sink`.
  Outcome read(Sink& sink, bool sink_needs_order, ProcessTable& processes, bool shows_progress,
               const SinkShards& shards = {});
  // What reading leaves to a pipeline.
  [[nodiscard]] Supply supply() const {
    return {
        .info = info_, .filter = filter_.keeps_everything() ? nullptr : &filter_, .file = &input_};
  }
  // Sends the file to the entry of a pipeline.
  void read_into(Sink& entry, bool shows_progress);
  // Makes a pipe end here. For any thread.
  void hang_up() { input_.hang_up(); }

 private:
  InputFile input_;
  EmbeddedFiles embedded_;
  std::unique_ptr<FileReader> reader_;
  RunInfo info_;
  Filter filter_;
};

}  // namespace addrtop::cli
