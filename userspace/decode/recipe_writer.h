#pragma once

#include <map>
#include <memory>

#include "decode/ways.h"
#include "model/process_table.h"

namespace addrtop::decode {

// Works out the ways to a sampled ip from the file that is mapped there. It keeps the files that
// were used last, within a fixed budget.
class RecipeWriter {
 public:
  explicit RecipeWriter(const ProcessTable& processes, Isa isa = own_isa);
  RecipeWriter(const RecipeWriter&) = delete;
  RecipeWriter& operator=(const RecipeWriter&) = delete;
  ~RecipeWriter();

  // With `has_code`, the file counts only if it agrees with the code bytes in `machine`.
  Ways ways_for(u32 pid, const at_machine& machine, bool has_code);

 private:
  struct FileCode;
  struct OpenFile {
    std::unique_ptr<FileCode> code;  // null if it could not be opened, or is no ELF file
    bool is_readable = false;
    std::optional<u32> checked_for;  // a pid
    u64 last_use = 0;
  };

  Ways ways_from_file(u32 pid, const at_machine& machine, bool has_code);
  const OpenFile& file_of(u32 pid, const Mapping& mapping);
  void stay_in_budget();

  const ProcessTable& processes_;
  Isa isa_;
  std::map<std::tuple<u64, u64, u32>, OpenFile> files_;  // by device, inode and name
  u64 uses_ = 0;
};

}  // namespace addrtop::decode
