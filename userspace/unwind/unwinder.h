#pragma once

#include <map>

#include "binary/mapped_code.h"
#include "model/runtimes.h"
#include "unwind/frame_table.h"

namespace addrtop::unwind {

// Works out call chains from the user registers and stack that samples carry. Where the copy of
// the stack ends, it goes on with the chain that the kernel had from frame pointers, for as long as
// each function is known to keep one.
class Unwinder {
 public:
  struct Chain {
    // The interrupted instruction, then return addresses; valid until the next call. A broken
    // chain is only short.
    std::span<const u64> frames;
    bool is_whole;
  };

  // `is_live` if the processes are running on this host now.
  Unwinder(const ProcessTable& processes, std::string_view architecture, bool is_live)
      : processes_(processes), architecture_(architecture_named(architecture)), is_live_(is_live) {}

  // `processes` must be at the sample's time. `starts_at_return` if the registers are those after a
  // call has returned.
  Chain unwind(const Sample& sample, bool starts_at_return = false);
  // The true part of a sample's chain from frame pointers. If it `may_be_unwound` instead, one that
  // reaches the outermost frame is left alone.
  Chain check(const Sample& sample, bool may_be_unwound);
  // Drops the tables of binaries that no process maps. Call it right after the process table has
  // forgotten names, whose ids would stand for other binaries later.
  void drop_nameless_tables();

 private:
  // What is known of the code at an address.
  struct Code {
    enum Kind { none, unreadable, with_rule, of_java, of_node, without_rule } kind;
    const FrameRule* rule = nullptr;
  };

  // The part of the kernel's chain that is yet to come, and where it read the first of that.
  struct Links {
    std::span<const u64> callers;
    std::optional<u64> frame_pointer;

    void skip_below(u64 sp, const StackCopy& stack);
  };

  [[nodiscard]] Registers registers_of(const Sample& sample) const;
  bool walk(u32 pid, Registers registers, const StackCopy& stack, Links links,
            bool is_return_address);
  bool follow_links(u32 pid, std::span<const u64> callers);
  [[nodiscard]] bool has_own_link(const Code& code, u32 pid, u64 sp, u64 frame_pointer,
                                  const StackCopy& stack) const;
  [[nodiscard]] bool is_trusted_to_link(const Code& code) const;
  Code describe(u32 pid, u64 address);
  [[nodiscard]] const Mapping* code_at(u32 pid, u64 address) const;
  FrameTable* table_of(u32 pid, const Mapping& mapping);

  const ProcessTable& processes_;
  Runtimes runtimes_{processes_};
  const Architecture* architecture_;
  bool is_live_;
  std::map<CodeFileKey, std::optional<FrameTable>> tables_;
  std::vector<u64> frames_;
};

}  // namespace addrtop::unwind
