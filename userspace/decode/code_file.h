#pragma once

#include <map>
#include <memory>

#include "binary/function_bounds.h"
#include "decode/function_code.h"
#include "rings/unique_fd.h"

namespace addrtop::decode {

// The functions of one ELF file, each decoded when first asked for. The file is read and not
// mapped, so that nobody can crash us by truncating it.
class CodeFile {
 public:
  explicit CodeFile(rings::UniqueFd file);

  // Nothing for a file that is no ELF, or is for a machine that we cannot decode.
  [[nodiscard]] std::optional<Isa> isa() const { return isa_; }
  [[nodiscard]] bool has_changed() const { return stamp_ != read_stamp(); }
  [[nodiscard]] std::size_t memory_used() const { return memory_used_; }

  // The file's own address for the code at `offset`.
  [[nodiscard]] std::optional<u64> address_of(u64 offset) const;
  // Null where no function is known. Valid until the next call.
  const FunctionCode* function_at(u64 address);

 private:
  struct Segment {
    u64 offset;
    u64 address;
    u64 size;
  };
  using Stamp = std::array<std::int64_t, 3>;

  [[nodiscard]] Stamp read_stamp() const;
  std::optional<Bounds> bounds_at(u64 address);
  [[nodiscard]] std::optional<FunctionCode> read_function(Bounds bounds) const;
  void add_entries_from_other_parts(FunctionCode& function);

  rings::UniqueFd file_;
  Stamp stamp_;
  std::optional<Isa> isa_;
  std::vector<Segment> segments_;
  std::vector<Bounds> frames_;
  std::optional<std::vector<Bounds>> symbols_;  // read only for code that has no frame entry
  // By start and size, since a frame entry and a symbol may disagree on the size.
  std::map<std::pair<u64, u64>, std::optional<FunctionCode>> functions_;
  std::size_t function_bytes_ = 0;
  std::size_t memory_used_ = 0;
};

// A copy of this process's vdso, which all others of its word size share.
rings::UniqueFd copy_own_vdso();

}  // namespace addrtop::decode
