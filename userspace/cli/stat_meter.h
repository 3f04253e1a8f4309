#pragma once

#include <optional>
#include <string>
#include <vector>

#include "counting/event_set.h"
#include "counting/resctrl.h"
#include "model/error.h"
#include "views/format.h"

namespace addrtop::cli {

struct StatRow {
  enum class Kind { total, level, ratio };

  std::string name;
  std::string unit{};
  Kind kind = Kind::total;
  std::optional<double> value{};
  std::optional<u64> count{};  // the same value, where it is a whole number
  double measured = 0;         // the share of the time
  std::string why_absent{};    // where the host cannot count it at all
  bool is_asked = true;        // as opposed to a ratio that came with two counts
  bool is_user_only = false;
  bool is_system_wide = false;
};

// The counts of the whole run, or of one interval.
struct StatSnapshot {
  u64 end = 0;  // ns since the start
  u64 length = 0;
  bool may_miss_threads = false;
  std::vector<StatRow> rows{};
};

// Opens and reads all that one run of stat counts. What the host lacks stays absent, with a
// warning, so that one command line serves many hosts; only if nothing is left does it fail.
class StatMeter {
 public:
  // `lists` are the arguments of -e, or none for the usual events.
  StatMeter(const std::vector<std::string>& lists, const counting::Scope& scope,
            const std::optional<std::string>& resctrl_group);
  ~StatMeter();

  void start();
  // Returns the counts since the start, or since the last call.
  StatSnapshot take();

 private:
  struct Entry {
    StatRow row;
    const counting::ResctrlEvent* resctrl_event = nullptr;
    std::optional<Error> refusal{};
  };

  void choose_events(const std::vector<std::string>& lists, const std::string& resctrl_folder);
  void open_resctrl(const counting::Scope& scope, const std::optional<std::string>& folder);
  void settle_refusals(bool were_asked);
  void add_ratios(const std::vector<counting::Reading>& readings, std::vector<StatRow>& rows) const;
  [[nodiscard]] bool may_miss_threads() const;

  std::vector<Entry> entries_;
  counting::EventSet events_;
  std::optional<counting::ResctrlMonitor> resctrl_;
  u64 started_ = 0;
  u64 taken_ = 0;
};

}  // namespace addrtop::cli
