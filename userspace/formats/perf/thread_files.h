#pragma once

#include <functional>

#include "formats/perf/header.h"

namespace addrtop::perf {

// The files data.0, data.1 and so on that `perf record --threads` writes beside its header file.
// Each holds the records of some CPUs, and none has rounds that would tell what is settled.
class ThreadFiles {
 public:
  // Throws an error if there are none beside `header_path`. `header` must outlive this.
  ThreadFiles(const std::string& header_path, const Header& header);

  // Gives the records of all files to `take`, nearly in time order, until that returns false.
  // Between them, `settle` is told a time up to which nothing more follows.
  void read(const std::function<bool(const Record&)>& take, const std::function<void(u64)>& settle);

  // What was missing or damaged, after read().
  [[nodiscard]] const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  class File;

  const Header& header_;
  std::vector<std::string> paths_;
  std::vector<std::string> warnings_;
};

}  // namespace addrtop::perf
