#pragma once

#include "cli/stat_view.h"
#include "counting/event_set.h"
#include "counting/resctrl.h"
#include "model/error.h"

namespace addrtop::cli {

// Opens and reads all that one run of stat counts. What the host lacks stays absent, with a
// warning, so that one command line serves many hosts; only if nothing is left does it fail.
class StatMeter {
 public:
  // `lists` are the arguments of -e, or none for the usual events.
  StatMeter(const std::vector<std::string>& lists, const counting::Scope& scope,
            const std::optional<std::string>& resctrl_group);
  StatMeter(const StatMeter&) = delete;
  StatMeter& operator=(const StatMeter&) = delete;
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
