#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "model/integers.h"
#include "rings/unique_fd.h"

struct Elf;

namespace addrtop::unwind {

// A 64-bit program or library, with the addresses at which it was linked.
class ProgramImage {
 public:
  // Both give nothing for what is not such a file.
  static std::optional<ProgramImage> of_file(rings::UniqueFd file);
  static std::optional<ProgramImage> of_own_vdso();

  [[nodiscard]] Elf* elf() const { return elf_.get(); }
  [[nodiscard]] int fd() const { return file_.get(); }
  [[nodiscard]] u16 machine() const { return machine_; }
  // Raw bytes; empty if it has none.
  [[nodiscard]] std::string_view build_id() const;

  // These two know only code.
  [[nodiscard]] std::optional<u64> address_of(u64 file_offset) const;
  [[nodiscard]] std::optional<u64> offset_of(u64 address) const;

 private:
  struct Segment {
    u64 address;
    u64 offset;
    u64 size;
  };

  ProgramImage();
  bool adopt(Elf* elf);

  rings::UniqueFd file_;
  std::vector<char> memory_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  u16 machine_ = 0;
  std::vector<Segment> code_;
};

}  // namespace addrtop::unwind
