#pragma once

#include "capture/capture.h"
#include "formats/file_reader.h"

namespace addrtop {

// A file that is opened for replay, and known to hold samples.
class ReplayFile {
 public:
  ReplayFile(const std::string& path, u64 passes);

  [[nodiscard]] RunInfo describe_run() const;
  [[nodiscard]] u64 passes() const { return passes_; }
  // Call it once for each pass.
  void read(Sink& sink);
  // Ends a read that waits for a pipe.
  void hang_up() { input_.hang_up(); }

 private:
  InputFile input_;
  u64 passes_;
  std::unique_ptr<FileReader> reader_;
};

// Pushes the file's samples through the BPF programs and a ring, from a thread that waits for the
// consumer rather than lose one. `file` must outlive the capture.
std::unique_ptr<Capture> open_replay_capture(ReplayFile& file, const Filter& filter,
                                             const CaptureOptions& options);

}  // namespace addrtop
