#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/integers.h"

namespace addrtop {

// The source files of one binary, each read once.
class SourceFiles {
 public:
  // `binary` is the descriptor of the binary's file.
  explicit SourceFiles(int binary);

  // A line without its indentation; empty if it cannot be had.
  std::string_view line(const std::string& path, u32 number);
  // Why files cannot be shown, as sentences.
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  std::vector<std::string> read(const std::string& path);

  std::pair<long, long> built_{};  // seconds and ns
  std::map<std::string, std::vector<std::string>> files_;
  std::vector<std::string> missing_;
  std::vector<std::string> changed_;
};

}  // namespace addrtop
