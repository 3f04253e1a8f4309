#pragma once

#include "model/process_table.h"
#include "unwind/frame_table.h"

namespace addrtop::unwind {

// Works out call chains from the user registers and stack that samples carry.
class Unwinder {
 public:
  struct Chain {
    // The interrupted instruction, then return addresses; valid until the next call. Each follows
    // from the unwind tables, so a broken chain is only short.
    std::span<const u64> frames;
    bool is_whole;
  };

  // `is_live` if the processes are running on this host now.
  Unwinder(const ProcessTable& processes, std::string_view architecture, bool is_live)
      : processes_(processes), architecture_(architecture_named(architecture)), is_live_(is_live) {}

  // `processes` must be at the sample's time. `starts_at_return` if the registers are those after a
  // call has returned.
  Chain unwind(const Sample& sample, bool starts_at_return = false);
  // Drops the tables of binaries that no process maps. Call it right after the process table has
  // forgotten names, whose ids would stand for other binaries later.
  void drop_nameless_tables();

 private:
  [[nodiscard]] Registers registers_of(const Sample& sample) const;
  bool walk(u32 pid, Registers registers, const StackCopy& stack, bool is_return_address);
  [[nodiscard]] const Mapping* code_at(u32 pid, u64 address) const;
  FrameTable* table_of(u32 pid, const Mapping& mapping);

  const ProcessTable& processes_;
  const Architecture* architecture_;
  bool is_live_;
  // The tables by build id, or by name for a mapping without one.
  std::unordered_map<u32, std::optional<FrameTable>> tables_;
  std::vector<u64> frames_;
};

}  // namespace addrtop::unwind
