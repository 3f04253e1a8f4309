#pragma once

#include "capture/capture.h"
#include "formats/file_reader.h"

namespace addrtop {

// A file whose samples are pushed through the BPF programs and a ring, from a thread that waits for
// the consumer rather than lose one.
class ReplaySource final : public CaptureSource {
 public:
  ReplaySource(const std::string& path, u64 passes, const FilterRequest& filter);

  [[nodiscard]] const RunInfo& info() const override { return info_; }
  [[nodiscard]] const Filter& filter() const override { return filter_; }
  [[nodiscard]] Supply supply() const override {
    return {.info = info_, .filter = filter_.needs_userspace() ? &filter_ : nullptr};
  }
  std::unique_ptr<Capture> open(Command* command, const CaptureOptions& options) override;

  [[nodiscard]] u64 passes() const { return passes_; }
  // Reads the file once, for one pass.
  void read(Sink& sink);
  // Ends a read that waits for a pipe.
  void hang_up() { input_.hang_up(); }

 private:
  RunInfo describe_file();

  InputFile input_;
  u64 passes_;
  std::unique_ptr<FileReader> reader_;
  RunInfo info_;
  Filter filter_;
};

}  // namespace addrtop
