#pragma once

#include <set>

#include "binary/mapped_code.h"
#include "flow/trace_decoder.h"
#include "flow/x86_blocks.h"

namespace addrtop::flow {

// Reads the instructions of mappings from their files, each part once.
class CodeFiles {
 public:
  // The mappings' names are in `names`. `is_live` if the processes are running on this host now.
  CodeFiles(const NamePool& names, bool is_live) : names_(names), is_live_(is_live) {}

  // The code round `address`, which `mapping` covers; none if its file is missing. It is valid
  // until clear().
  Code at(u32 pid, const Mapping& mapping, u64 address);
  // Notes code that is missing, where there is not even a mapping.
  void note_missing(u64 address);
  // What was asked for in vain, as in "the kernel, /bin/sh and 3 more"; empty if nothing was.
  [[nodiscard]] std::string missing() const;

  // Those of the code that at() has returned.
  X86Blocks& blocks() { return blocks_; }
  [[nodiscard]] std::size_t bytes_read() const { return bytes_read_; }
  void clear();

 private:
  struct File {
    std::optional<CodeFile> found;
    std::map<u64, std::vector<u8>> parts{};  // by their offset
  };

  const NamePool& names_;
  bool is_live_;
  std::map<CodeFileKey, File> files_;
  std::size_t bytes_read_ = 0;
  X86Blocks blocks_;
  std::set<std::string> missing_;
  bool lacks_kernel_ = false;
  bool lacks_mappings_ = false;
};

}  // namespace addrtop::flow
