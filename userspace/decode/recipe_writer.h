#pragma once

#include <map>
#include <memory>

#include "decode/inferred_code.h"
#include "model/process_table.h"

namespace addrtop::decode {

// Works out the ways to a sampled ip from the file that is mapped there, or else from the code in
// memory. It keeps the files that were used last, within a fixed budget.
class RecipeWriter {
 public:
  explicit RecipeWriter(const ProcessTable& processes, Isa isa = own_isa);
  RecipeWriter(const RecipeWriter&) = delete;
  RecipeWriter& operator=(const RecipeWriter&) = delete;
  ~RecipeWriter();

  // Unless it `shows_addresses`, a sample in the kernel gets only those of user memory.
  void read_kernel_with(CodeReader reader, bool shows_addresses);
  // Takes the bounds of a JIT's functions from the events of its perf map. They are only hints, so
  // their order in time does not matter.
  void note_functions(const ProcessEvent& event);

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

  struct JitFunction {
    u64 start;
    u64 end;
  };

  Ways ways_in_kernel(const at_machine& machine);
  Ways ways_in_process(u32 pid, const at_machine& machine, bool has_code);
  Ways ways_from_file(FileCode& file, u64 offset, const at_machine& machine, bool has_code);
  Ways ways_from_memory(u32 pid, const Mapping& mapping, const at_machine& machine);
  const OpenFile& file_of(u32 pid, const Mapping& mapping);
  void stay_in_budget();

  const ProcessTable& processes_;
  Isa isa_;
  std::map<std::tuple<u64, u64, u32>, OpenFile> files_;  // by device, inode and name
  u64 uses_ = 0;
  InferredCode inferred_;
  std::map<u32, RangeMap<JitFunction>> jit_functions_;  // by pid
  std::optional<DecodedFunctions> kernel_;
  DecodingCredit kernel_credit_;
  bool shows_kernel_addresses_ = false;
};

}  // namespace addrtop::decode
