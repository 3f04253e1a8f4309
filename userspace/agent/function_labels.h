#pragma once

#include <unordered_map>

#include "agent/function_index.h"
#include "agent/roster.h"
#include "binary/file_search.h"

namespace addrtop::agent {

// The `function` labels of samples, in bounded memory. They come from symbol tables and never from
// DWARF, so inlined code counts for the function that holds it.
class FunctionLabels {
 public:
  explicit FunctionLabels(Roster& roster) : roster_(roster) {}

  // The label is the binary's name where that has no symbol. It is valid until the next call.
  const std::string& of(const Sample& sample);
  // Lets go of the binaries that have had no sample for a while before `time`.
  void review(u64 time);

 private:
  struct Known {
    std::optional<FunctionIndex> index;
    std::string file_label;
    std::unordered_map<u32, std::string> labels;  // by function
    u64 last_time = 0;
  };

  void open(Known& binary, u32 pid, const Mapping& mapping);
  const std::string& label_in(Known& binary, u64 file_offset);

  Roster& roster_;
  BinaryMap<Known> binaries_;
  std::size_t open_files_ = 0;
  std::size_t index_bytes_ = 0;
  std::size_t labels_ = 0;
  bool is_crowded_ = false;
  std::string other_name_;  // the last name from outside any binary, and its label
  std::string other_label_;
};

}  // namespace addrtop::agent
