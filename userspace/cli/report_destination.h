#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include "cli/report_inputs.h"
#include "formats/output_file.h"
#include "views/format.h"

namespace addrtop::cli {

// Standard output, or the file of -o, which appears only when it is whole.
class Destination {
 public:
  Destination(const Format& format, const std::optional<std::string>& path,
              std::span<const std::string> inputs) {
    if (!path || is_standard_output(*path)) {
      if (format.is_page() && ::isatty(STDOUT_FILENO) != 0)
        throw usage_error("the output is a terminal, and this is a web page",
                          fmt::format("add -o report.{}", format.name));
      return;
    }
    refuse_to_replace(inputs, *path);
    output_ = Output(file_.emplace(*path).fd());
  }

  Output& output() { return output_; }

  void finish() {
    output_.flush();
    if (file_) file_->publish();
  }

 private:
  std::optional<OutputFile> file_;
  Output output_{STDOUT_FILENO};
};

}  // namespace addrtop::cli
