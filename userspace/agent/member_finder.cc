#include "agent/member_finder.h"

#include <fmt/format.h>
#include <malloc.h>

#include "agent/binary_members.h"
#include "model/text.h"
#include "system/procfs.h"

namespace addrtop::agent {
namespace {

constexpr u64 usual_ceiling = u64{60} << 20;
// On a host with many CPUs, the rings alone may reach the usual ceiling.
constexpr u64 least_room = u64{20} << 20;
// Each holds a few descriptors, and may hold a temporary file.
constexpr std::size_t most_open_analyses = 16;

constexpr double part_of_budget = 0.25;
// The savings are in time at the full budget. The first let a small program be analysed at once.
constexpr double first_savings = 5e9;
constexpr double most_savings = 60e9;
// Samples wait while their thread works here, however large the budget is.
constexpr double longest_step = 0.3e9;
// Unpacking answers nothing until it is done, so one stray sample in a large library must not spend
// the savings on it. A step may take this much for each sample so far, in time at the full budget.
constexpr double unpacking_for_sample = 0.025e9;

// How long a binary may keep its tables when another waits for their room.
constexpr u64 analysis_turn = 20 * ns_per_second;
// How long after the last question a binary keeps its tables, and its unpacked DWARF.
constexpr u64 life_of_tables = 120 * ns_per_second;
constexpr u64 life_of_analysis = 600 * ns_per_second;

}  // namespace

struct MemberFinder::Analysis {
  Analysis(ElfFile file, const WantedBinary& identity, u32 pid, Ration& ration)
      : path(identity.path), members(std::move(file), identity, pid, ration) {}

  std::string path;
  BinaryMembers members;
  u64 asked_at = 0;
  u64 tables_made_at = 0;
  bool is_refused = false;
};

// Holds the mutex, and takes the CPU time of its life from the savings.
class MemberFinder::Spending {
 public:
  explicit Spending(MemberFinder& finder) : finder_(finder), lock_(finder.mutex_) {
    const u64 earlier = std::exchange(finder.time_, now());
    const double earned =
        static_cast<double>(finder.time_ - earlier) * finder.budget_ * part_of_budget;
    finder.savings_ = std::min(finder.savings_ + earned, finder.budget_ * most_savings);
    finder.price_ = finder.gives_way_ ? 4 : 1;
    finder.step_ = longest_step;
    finder.spending_since_ = now(CLOCK_THREAD_CPUTIME_ID);
  }
  Spending(const Spending&) = delete;
  Spending& operator=(const Spending&) = delete;
  ~Spending() { finder_.savings_ -= finder_.spent(); }

 private:
  MemberFinder& finder_;
  std::lock_guard<std::mutex> lock_;
};

MemberFinder::MemberFinder(double budget, Notify log)
    : budget_(budget), log_(std::move(log)), savings_(budget * first_savings) {
  ration_.has_time = [this] { return spent() < std::min(savings_, step_); };
  ration_.has_room_for = [this](u64 bytes) { return has_room_for(bytes); };
}

MemberFinder::~MemberFinder() = default;

MemberFinder::Delay MemberFinder::find(u32 pid, const Mapping& mapping, const NamePool& names,
                                       std::span<Question> questions, u64 samples) {
  const Spending spending(*this);
  const auto id = id_and_path_of(mapping, names);
  auto found = analyses_.find(id);
  if (found == analyses_.end()) {
    if (savings_ <= 0) return {time_with_savings()};
    if (const auto delay = open(pid, mapping, names)) return *delay;
    found = analyses_.find(id);
  }
  Analysis& analysis = *found->second;
  analysis.asked_at = time_;
  const Delay delay = answer(analysis, questions, samples);
  if (analysis.is_refused) analyses_.erase(found);
  if (!has_room_for(0)) drop_tables_before(&Analysis::asked_at, end_of_time);
  return delay;
}

// Further instructions of a function that is analysed cost little, so they need no savings.
MemberFinder::Delay MemberFinder::answer(Analysis& analysis, std::span<Question> questions,
                                         u64 samples) {
  BinaryMembers& members = analysis.members;
  bool has_time = savings_ > 0 && unpack_for(samples, analysis);
  bool has_left_any = false;
  for (Question& question : questions) {
    if (!has_time && !members.has_analysed(question.file_offset, question.role)) {
      has_left_any = true;
    } else if (const auto delay = analyse(analysis, question)) {
      return *delay;
    }
    has_time = has_time && ration_.has_time();
  }
  return {has_left_any ? time_with_savings() : 0};
}

// Returns whether all is unpacked.
bool MemberFinder::unpack_for(u64 samples, Analysis& analysis) {
  const double paid = static_cast<double>(samples) * unpacking_for_sample * budget_;
  step_ = std::min(longest_step, spent() + price_ * paid);
  const bool is_done = analysis.members.dwarf()->unpack_some();
  step_ = longest_step;
  return is_done;
}

// Nothing if the binary has an analysis now.
std::optional<MemberFinder::Delay> MemberFinder::open(u32 pid, const Mapping& mapping,
                                                      const NamePool& names) {
  const WantedBinary wanted = WantedBinary::of(mapping, names);
  std::optional<ElfFile> file = find_binary(wanted, pid, mapping).file;
  // Another process may have the file within reach.
  if (!file) return Delay{time_ + analysis_turn, ""};
  auto analysis = std::make_unique<Analysis>(std::move(*file), wanted, pid, ration_);
  if (analysis->members.dwarf() == nullptr) return Delay{end_of_time, ""};
  if (analyses_.size() == most_open_analyses) {
    const auto idlest = std::ranges::min_element(
        analyses_, {}, [](const auto& entry) { return entry.second->asked_at; });
    if (idlest->second->asked_at + analysis_turn > time_) return Delay{time_ + analysis_turn};
    analyses_.erase(idlest);
  }
  analyses_.emplace(id_and_path_of(mapping, names), std::move(analysis));
  return {};
}

// For lack of room, the tables of others go if they have had their turn, and then its own.
std::optional<MemberFinder::Delay> MemberFinder::analyse(Analysis& analysis, Question& question) {
  BinaryMembers& members = analysis.members;
  for (;;) {
    const bool had_tables = members.has_tables();
    if (!had_tables) analysis.tables_made_at = time_;
    try {
      if (members.make_tables()) {
        question.member = members.member_at(question.file_offset, question.role).value_or(skipped);
        if (question.member->empty() && members.is_provisional()) {
          question.member = pending;
          has_provisional_answers_ = true;
        }
        return {};
      }
      const std::string& problem = members.dwarf()->problem();
      return refuse(analysis, problem.empty() ? "its file was rewritten" : problem);
    } catch (const Ration::OutOfRoom&) {
      const bool was_in_function = members.has_tables();
      drop_tables(analysis);
      if (drop_tables_before(&Analysis::tables_made_at, time_ - std::min(time_, analysis_turn)) ||
          had_tables)
        continue;
      const auto has_tables = [](const auto& entry) { return entry.second->members.has_tables(); };
      if (std::ranges::any_of(analyses_, has_tables)) return Delay{time_ + analysis_turn};
      if (!was_in_function) return refuse(analysis, "its index does not fit in the agent's memory");
      members.skip_last_function();
      warn(analysis, "a function is too large to analyse in the agent's memory");
      question.member = skipped;
      return {};
    }
  }
}

MemberFinder::Delay MemberFinder::refuse(Analysis& analysis, std::string_view reason) {
  warn(analysis, reason);
  analysis.is_refused = true;
  return {time_ + life_of_analysis, skipped};
}

void MemberFinder::warn(const Analysis& analysis, std::string_view reason) {
  if (!warnings_.is_due(time_)) return;
  warnings_ = Cadence(3600 * ns_per_second);
  log_(as_warning(printable(
      fmt::format("the metrics lack members from the DWARF of {}: {}", analysis.path, reason))));
}

// After a debt, an extra second saves enough for more than one question. Without one, the samples
// that have waited get as long as the last step took.
u64 MemberFinder::time_with_savings() const {
  const double debt = spent() - savings_;
  if (debt < 0) return time_ + 2 * static_cast<u64>(spent());
  return time_ + static_cast<u64>(debt / (budget_ * part_of_budget)) + ns_per_second;
}

double MemberFinder::spent() const {
  return price_ * static_cast<double>(now(CLOCK_THREAD_CPUTIME_ID) - spending_since_);
}

// The pager may fill up at any time, so it counts as full.
bool MemberFinder::has_room_for(u64 bytes) {
  const u64 resident = own_resident_bytes().value_or(0);
  if (ceiling_ == 0) ceiling_ = std::max(usual_ceiling, resident + least_room);
  return resident + Pager::capacity + bytes <= ceiling_ + ration_.pager.resident_bytes();
}

void MemberFinder::drop_tables(Analysis& analysis) {
  analysis.members.drop_tables();
  ration_.pager.drop_pieces();
  ::malloc_trim(0);
}

bool MemberFinder::drop_tables_before(u64 Analysis::*when, u64 time) {
  bool has_dropped = false;
  for (const auto& [id, analysis] : analyses_) {
    if (!analysis->members.has_tables() || *analysis.*when >= time) continue;
    drop_tables(*analysis);
    has_dropped = true;
  }
  return has_dropped;
}

void MemberFinder::review() {
  const Spending spending(*this);
  // A search also ends when its room or its tables are taken away.
  const auto is_provisional = [](const auto& entry) {
    return entry.second->members.is_provisional();
  };
  if (std::ranges::none_of(analyses_, is_provisional) &&
      std::exchange(has_provisional_answers_, false))
    ++revision_;
  if (analyses_.empty()) return;
  for (const auto& [id, analysis] : analyses_) {
    if (analysis->members.is_searching()) analysis->asked_at = time_;
    try {
      if (ration_.has_time() && analysis->members.search_on()) ++revision_;
    } catch (const Ration::OutOfRoom&) {
      drop_tables(*analysis);
    }
  }
  drop_tables_before(&Analysis::asked_at,
                     has_room_for(0) ? time_ - std::min(time_, life_of_tables) : end_of_time);
  std::erase_if(analyses_, [this](const auto& entry) {
    return entry.second->asked_at + life_of_analysis < time_;
  });
}

}  // namespace addrtop::agent
