#pragma once

#include "cli/options.h"
#include "formats/file_reader.h"

namespace addrtop::cli {

// A recording or perf.data file, opened and with the filter compiled for it.
class FileRun {
 public:
  FileRun(const std::string& path, const FilterRequest& filter);

  [[nodiscard]] const std::string& name() const { return input_.name(); }
  [[nodiscard]] const RunInfo& info() const { return info_; }
  [[nodiscard]] const Filter& filter() const { return filter_; }

  // Throws a usage error if the file is aggregated, and lacks one of `wanted`'s keys or of the
  // filter's fields.
  void require(const Grouping& wanted) const;

  Outcome read(Sink& sink, bool sink_needs_order, ProcessTable& processes, bool shows_progress);
  // Leaves the filter and the time order to the caller.
  void read_unfiltered(Sink& sink) { read_into(sink, true, false); }
  // Makes a pipe end here. For any thread.
  void hang_up() { input_.hang_up(); }

 private:
  void read_into(Sink& sink, bool may_name, bool shows_progress);

  InputFile input_;
  std::unique_ptr<FileReader> reader_;
  RunInfo info_;
  Filter filter_;
};

}  // namespace addrtop::cli
