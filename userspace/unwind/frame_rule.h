#pragma once

#include <optional>
#include <vector>

#include "binary/architecture.h"

namespace addrtop::unwind {

class Registers {
 public:
  [[nodiscard]] std::optional<u64> get(u64 number) const {
    if (number >= max_registers || (known_ >> number & 1) == 0) return {};
    return values_[number];
  }
  void set(unsigned number, std::optional<u64> value) {
    values_[number] = value.value_or(0);
    known_ = (known_ & ~(u64{1} << number)) | u64{value.has_value()} << number;
  }
  void keep_only(u64 numbers) { known_ &= numbers; }

 private:
  std::array<u64, max_registers> values_{};
  u64 known_ = 0;
};

struct StackCopy {
  u64 start;
  std::span<const u64> words;

  [[nodiscard]] std::optional<u64> at(u64 address) const {
    const u64 offset = address - start;
    if (offset % sizeof(u64) != 0 || offset / sizeof(u64) >= words.size()) return {};
    return words[offset / sizeof(u64)];
  }
};

// One step of a DWARF expression.
struct Operation {
  u8 code;
  u64 first;
  u64 second;
};
using Expression = std::vector<Operation>;

// How to get from the registers at one instruction to those of the caller.
struct FrameRule {
  struct Saved {
    unsigned number;
    Expression where;
    bool is_value;  // `where` gives the value itself, and not its address
  };

  Expression frame_address;
  std::vector<Saved> saved;
  unsigned return_register = 0;
  bool is_outermost = false;
  bool is_signal_frame = false;  // its caller was interrupted, and made no call
  // Where the frame pointer points, from the frame's address, if it has the caller's frame pointer
  // there and then the return address.
  std::optional<__s64> link_offset;

  // Turns `registers` into the caller's. Those that cannot be had become unknown.
  void apply(const Architecture& architecture, const StackCopy& stack, Registers& registers) const;
};

}  // namespace addrtop::unwind
