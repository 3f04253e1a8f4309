#include "symbols/name_warnings.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "binary/debuginfod.h"

namespace addrtop {
namespace {

constexpr u64 fair_share = 10;  // one answer in so many

std::string listed(const std::vector<std::string_view>& paths) {
  constexpr std::size_t most = 3;
  const auto shown = static_cast<std::ptrdiff_t>(std::min(paths.size(), most));
  const std::string first =
      fmt::format("{}", fmt::join(paths.begin(), paths.begin() + shown, ", "));
  return paths.size() <= most ? first : fmt::format("{} and {} more", first, paths.size() - most);
}

}  // namespace

bool NameWarnings::is_time_to_tell(Account& account, Lack lack) const {
  const auto index = static_cast<std::size_t>(lack);
  const auto& misses = account.misses[index];
  const auto matters = [&](std::size_t subject) {
    return misses[subject] != 0 &&
           (lack >= Lack::changed_file || misses[subject] * fair_share >= answers_[subject]);
  };
  return (matters(0) || matters(1) || matters(2)) && !std::exchange(account.is_told[index], true);
}

void NameWarnings::tell_of_perf_maps(std::vector<std::string>& warnings) {
  const auto tell = [&](Runtime runtime, std::string text) {
    if (is_time_to_tell(generated_.at(static_cast<std::size_t>(runtime)), Lack::perf_map))
      warnings.push_back(std::move(text));
  };
  tell(Runtime::java,
       fmt::format("Java's compiled code has no names without a perf map; while it runs, its user "
                   "can write one with 'jcmd {} Compiler.perfmap', or start it with 'java "
                   "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit'",
                   java_pid_));
  tell(Runtime::node,
       "Node's compiled code has no names without a perf map; start it with 'node "
       "--perf-basic-prof'");
  tell(Runtime::other,
       "some code in anonymous memory has no names; have the JIT write /tmp/perf-PID.map, as "
       "python -X perf does");
}

// Those with the most misses first.
std::vector<std::string_view> NameWarnings::take_paths(Lack lack) {
  const auto index = static_cast<std::size_t>(lack);
  std::vector<std::pair<u64, std::string_view>> found;
  for (auto& [path, account] : accounts_) {
    // Then the DWARF is there, and a debug package would not help.
    if (lack <= Lack::symbols && !account.dwarf_problem.empty()) continue;
    const auto& misses = account.misses[index];
    if (is_time_to_tell(account, lack))
      found.emplace_back(~(misses[0] + misses[1] + misses[2]), path);
  }
  std::ranges::sort(found);
  std::vector<std::string_view> paths(found.size());
  std::ranges::transform(found, paths.begin(), [](const auto& entry) { return entry.second; });
  return paths;
}

std::string NameWarnings::take_hint() {
  std::string lacking;
  if (const auto paths = take_paths(Lack::symbols); !paths.empty()) {
    lacking =
        fmt::format("no symbols for {}, so offsets stand in for names and types", listed(paths));
  } else if (const auto others = take_paths(Lack::debug_info); !others.empty()) {
    const auto has_some = [this](std::string_view path) { return account_of(path).has_some_dwarf; };
    if (std::ranges::all_of(others, has_some) && !std::exchange(has_hinted_, true)) {
      return fmt::format(
          "some code in {} was built without -g, so offsets stand in for its lines and types; "
          "if that is a static library, link it dynamically and install its debug package",
          listed(others));
    }
    lacking =
        fmt::format("no debug information for {}, so offsets stand in for lines, fields and types",
                    listed(others));
  }
  if (lacking.empty() || std::exchange(has_hinted_, true)) return {};
  return fmt::format(
      "{}; install the debug package (-dbgsym, -debuginfo), or build with -g{}", lacking,
      debuginfod::is_configured() ? " (debuginfod gave none; it needs libdebuginfod1)"
                                  : ", or set DEBUGINFOD_URLS to your distribution's server");
}

std::vector<NameGap> NameWarnings::gaps() const {
  const auto sum = [](const std::array<u64, subjects>& counts) {
    return static_cast<double>(std::accumulate(counts.begin(), counts.end(), u64{0}));
  };
  std::vector<NameGap> found;
  for (const auto& [path, account] : accounts_) {
    for (const auto& [lack, kind] : {std::pair{Lack::changed_file, NameGap::Kind::binary},
                                     {Lack::missing_file, NameGap::Kind::binary},
                                     {Lack::unidentified_file, NameGap::Kind::binary},
                                     {Lack::symbols, NameGap::Kind::symbols},
                                     {Lack::debug_info, NameGap::Kind::debug_info}}) {
      if (const double misses = sum(account.misses[static_cast<std::size_t>(lack)]); misses > 0)
        found.push_back({path, kind, misses / sum(answers_)});
    }
  }
  return found;
}

std::vector<std::string> NameWarnings::take() {
  std::vector<std::string> warnings;
  const auto tell = [&](Lack lack, fmt::format_string<std::string> text) {
    if (const auto paths = take_paths(lack); !paths.empty())
      warnings.push_back(fmt::format(text, listed(paths)));
  };
  tell(Lack::changed_file,
       "the build id of {} has changed since the samples were taken, so file offsets stand in for "
       "names; put the sampled build back, or record again");
  tell(Lack::missing_file,
       "cannot read {}, so file offsets stand in for names; put the sampled build there, report on "
       "the sampled host, or set DEBUGINFOD_URLS");
  tell(Lack::unidentified_file,
       "cannot tell which build of {} was sampled, so file offsets stand in for names; record "
       "again on this host, and leave the file as it is until the program has run for a moment");
  tell_of_perf_maps(warnings);
  tell(Lack::kernel_symbols,
       "some code in {} has no names, since the kernel hid its symbols or is not the running one; "
       "record as root");
  for (auto& [path, account] : accounts_) {
    if (!account.dwarf_problem.empty() && !std::exchange(account.has_told_dwarf_problem, true))
      warnings.push_back(
          fmt::format("cannot read all the DWARF of {}: {}", path, account.dwarf_problem));
  }
  if (std::string hint = take_hint(); !hint.empty()) warnings.push_back(std::move(hint));
  return warnings;
}

}  // namespace addrtop
