#pragma once

#include "binary/build_id.h"
#include "formats/input_file.h"
#include "model/run.h"

namespace addrtop {

// Where and when a file was written, which tells what of this host belongs to it.
class FileOrigin {
 public:
  FileOrigin(const InputFile& input, const RunInfo& info);

  [[nodiscard]] const std::optional<std::string>& path() const { return path_; }  // none for a pipe
  [[nodiscard]] u64 written_at() const { return written_at_; }  // in ns since 1970
  [[nodiscard]] bool is_from_perf() const { return is_from_perf_; }
  [[nodiscard]] bool is_from_this_host() const { return is_from_this_host_; }

  // Whether the event maps code whose id perf has left out, as it does in a pipe.
  [[nodiscard]] bool can_identify(const ProcessEvent& event) const;
  void identify(ProcessEvent& mapping);

 private:
  std::optional<std::string> path_;
  u64 written_at_;
  bool is_from_perf_;
  bool is_from_this_host_;
  BuildIds build_ids_;
};

}  // namespace addrtop
