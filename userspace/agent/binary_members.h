#pragma once

#include <set>

#include "binary/file_search.h"
#include "types/access_types.h"
#include "types/program.h"

namespace addrtop::agent {

// The members that one binary's instructions access, read within a ration. A function that throws
// Ration::OutOfRoom must be followed by drop_tables().
class BinaryMembers {
 public:
  BinaryMembers(ElfFile file, const WantedBinary& identity, u32 pid, Ration& ration);

  // Null if the binary has none.
  [[nodiscard]] DebugInfo* dwarf() const { return dwarf_; }
  [[nodiscard]] bool has_tables() const { return types_.has_value(); }
  // False if the DWARF cannot be read.
  bool make_tables();
  // The DWARF stays unpacked.
  void drop_tables();

  // Empty if the access has no type, and nothing in a skipped function. It needs the tables.
  std::optional<std::string> member_at(u64 file_offset, at_ip_role role);
  // Whether member_at() would answer without analysing anything.
  [[nodiscard]] bool has_analysed(u64 file_offset, at_ip_role role);
  // Gives no more members for the function that was last asked for.
  void skip_last_function() { skipped_.insert(last_function_); }
  // Whether a search is paused, and only waits for time.
  [[nodiscard]] bool is_searching() const;
  // Whether an empty answer may still become another.
  [[nodiscard]] bool is_provisional() const {
    return has_tables() && (has_searched_on_ || is_searching());
  }
  // Goes on with the searches that were paused. True if an empty answer may now be another.
  bool search_on();

 private:
  void renew_types();
  std::optional<Bounds> function_of(u64 file_offset, at_ip_role role);

  Ration& ration_;
  Binary binary_;
  DebugInfo* dwarf_;
  std::vector<Bounds> variables_;
  std::unique_ptr<types::Program> program_;
  std::optional<types::AccessTypes> types_;
  bool has_searched_on_ = false;  // since the types were made
  // Functions, by their starts.
  std::set<u64> analysed_;
  std::set<u64> skipped_;
  u64 last_function_ = 0;
};

}  // namespace addrtop::agent
