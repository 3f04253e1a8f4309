#pragma once

#include <memory>
#include <unordered_map>

#include "model/process_table.h"
#include "symbols/library_dwarf.h"
#include "symbols/name_warnings.h"
#include "types/record_place.h"

namespace addrtop {

class Binary;
namespace types {
struct Program;
}  // namespace types

// The names in one build of a program or library. Each table is read when a name first needs it.
class BinaryNames : public std::enable_shared_from_this<BinaryNames> {
 public:
  using Lack = NameWarnings::Lack;

  // All that is known of one instruction.
  struct Code {
    u32 function = 0;
    u32 srcline = 0;
    std::optional<u32> inlined_in;  // the next of the user's functions around `function`
    std::vector<Frame> frames;
    Lack lack_of_function = Lack::nothing;
    Lack lack_of_srcline = Lack::nothing;
  };

  struct Access {
    AccessName name{};
    Lack lack = Lack::nothing;
    types::RecordPlace place{};
  };

  // Where the binary lies in a process.
  struct Image {
    u64 bias;  // to add to the file's own addresses
    u64 start;
    u64 end;
    bool can_be_unloaded;
  };

  struct Answer {
    std::optional<u32> name;
    Lack lack = Lack::nothing;
  };

  BinaryNames(std::string_view path, std::string_view id, u32 stamp, NamePool& names,
              NameWarnings& warnings, LibraryDwarf library_dwarf);
  BinaryNames(const BinaryNames&) = delete;
  BinaryNames& operator=(const BinaryNames&) = delete;
  ~BinaryNames();

  // Looks for the file, which `pid` has at `mapping`, unless that was tried already. It must be
  // called before any name or image is asked for.
  void open(u32 pid, const Mapping& mapping);
  // A process through whose root to look, should the one that has the file mapped be gone.
  void set_relative(u32 pid) { relative_ = pid; }
  // Why the file could not be opened.
  [[nodiscard]] Lack failure() const { return failure_; }
  [[nodiscard]] NameWarnings::Account& account() const { return account_; }

  // The names of the instruction at a file offset. They live as long as this object.
  const Code& code_at(u64 file_offset);
  // What the instruction at a file offset accesses, or with AT_IP_FOLLOWS the one before it.
  Access access_at(u64 file_offset, at_ip_role role);

  // These two are for readers of whole functions and types. The first is null if the file could
  // not be opened, and the second also without DWARF.
  Binary* binary();
  types::Program* program();
  [[nodiscard]] const std::string& path() const { return path_; }
  // The function that starts at one of the file's own addresses, by its symbol alone.
  std::optional<u32> function_starting_at(u64 address);

  // The binary's image, worked out from one of its executable mappings.
  [[nodiscard]] std::optional<Image> image(const Mapping& code) const;
  // Whether another mapping of the file is one of the image's segments, and not a plain view.
  [[nodiscard]] bool is_segment(const Image& image, const Mapping& mapping) const;

  // The names of the data at one of the file's own addresses. `width` is that of the access, or 0.
  Answer variable_at(u64 address);
  Answer field_at(u64 address, u32 width);

  // Lists the names that it remembers. They are bounded by the size of the binary.
  void list_names(UsedNames& used) const;

 private:
  class Contents;

  Code describe(u64 file_offset);
  Access describe_access(u64 file_offset, at_ip_role role);
  void note_dwarf_problem();
  u32 name_offset(u64 offset);

  std::string path_;
  std::string id_;
  u32 stamp_;
  NamePool& names_;
  NameWarnings::Account& account_;
  bool skips_separate_dwarf_;
  u32 relative_ = 0;
  Lack failure_ = Lack::nothing;
  std::unique_ptr<Contents> contents_;
  std::unordered_map<u64, Code> code_;
  std::unordered_map<u64, Access> accesses_;  // by twice the offset, plus 1 for AT_IP_FOLLOWS
  std::string field_;                         // keeps its memory between calls
};

}  // namespace addrtop
