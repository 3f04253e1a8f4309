#pragma once

#include <string>

#include "model/error.h"
#include "rings/unique_fd.h"

namespace addrtop {

bool is_standard_output(const std::string& path);

// A private file that takes its name only once the run has started, so that a run that fails to
// start destroys nothing. "-", a FIFO and a device such as /dev/null are written as they are.
class OutputFile {
 public:
  explicit OutputFile(std::string path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  [[nodiscard]] int fd() const { return fd_.get(); }
  [[nodiscard]] const std::string& path() const { return path_; }

  // A file that has the name now becomes NAME.old.
  void publish();

  [[nodiscard]] Error write_error(int error) const;

 private:
  void open_stream();
  void create_beside();

  std::string path_;
  std::string unpublished_path_;
  rings::UniqueFd fd_;
};

}  // namespace addrtop
