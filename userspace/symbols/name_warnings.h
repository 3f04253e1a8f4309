#pragma once

#include <array>
#include <map>
#include <string>
#include <unordered_set>
#include <vector>

#include "model/runtimes.h"
#include "symbols/name_gap.h"

namespace addrtop {

// Keeps track of why names are missing, to say so where it matters.
class NameWarnings {
 public:
  enum class Subject { code, data, access };
  static constexpr std::size_t subjects = 3;
  enum class Lack : u8 {
    nothing,
    // The lacks that are told only if they spoil a fair share of the names.
    debug_info,
    symbols,
    kernel_symbols,
    perf_map,
    // The lacks that are always told.
    changed_file,
    missing_file,
    unidentified_file,
  };

  // The answers that one binary, or the like, could not give.
  struct Account {
    static constexpr std::size_t lacks = static_cast<std::size_t>(Lack::unidentified_file) + 1;

    std::array<std::array<u64, subjects>, lacks> misses{};
    std::array<bool, lacks> is_told{};
    std::string dwarf_problem;  // which form of DWARF could not be read, and what to do
    bool has_told_dwarf_problem = false;
    bool has_some_dwarf = false;
  };

  // The account of a binary, which lives until forget_files_but() leaves it out.
  Account& account_of(std::string_view path) { return accounts_[std::string(path)]; }
  // The account of the code that a process generates. Processes of one runtime share it.
  Account& account_of(Runtime runtime, u32 pid) {
    if (runtime == Runtime::java) java_pid_ = pid;
    return generated_.at(static_cast<std::size_t>(runtime));
  }
  // Forgets the accounts of all other files, with what they have not yet told.
  void forget_files_but(const std::unordered_set<const Account*>& kept) {
    std::erase_if(accounts_, [&kept](const auto& entry) {
      return entry.first.starts_with('/') && !kept.contains(&entry.second);
    });
  }

  // `account` may be null if nothing is lacking.
  void count(Subject subject, Account* account, Lack lack) {
    ++answers_[static_cast<std::size_t>(subject)];
    if (lack != Lack::nothing)
      ++account->misses[static_cast<std::size_t>(lack)][static_cast<std::size_t>(subject)];
  }

  std::vector<std::string> take();
  // All that binaries have lacked so far, however little.
  [[nodiscard]] std::vector<NameGap> gaps() const;

 private:
  bool is_time_to_tell(Account& account, Lack lack) const;
  void tell_of_perf_maps(std::vector<std::string>& warnings);
  std::vector<std::string_view> take_paths(Lack lack);
  std::string take_hint();

  std::map<std::string, Account> accounts_;
  std::array<Account, 3> generated_;  // by Runtime
  u32 java_pid_ = 0;
  std::array<u64, subjects> answers_{};
  bool has_hinted_ = false;
};

}  // namespace addrtop
