#pragma once

#include "export/exporters.h"
#include "formats/output_file.h"
#include "formats/recording/writer.h"

namespace addrtop::library {

// A recording or a perf.data file, which takes its name as soon as it has been begun.
class FileSink {
 public:
  FileSink(OutputFile& file, bool is_perf_data, const RunInfo& info, rings::IoLoop& loop) {
    if (is_perf_data) {
      if (!bytes_.emplace(file.fd(), Output::Errors::plain).can_seek())
        throw usage_error("perf.data is written out of order, so not to a pipe", "name a file");
      sink_ = make_perf_exporter(info, *bytes_);
    } else {
      sink_ = std::make_unique<recording::Writer>(info, blocks_.emplace(loop, file.fd()));
    }
    file.publish();
  }

  [[nodiscard]] Sink& sink() const { return *sink_; }

 private:
  std::optional<Output> bytes_;
  std::optional<rings::FileWriter> blocks_;
  std::unique_ptr<Sink> sink_;
};

}  // namespace addrtop::library
