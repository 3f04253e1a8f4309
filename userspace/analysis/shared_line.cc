#include "analysis/shared_line.h"

#include <map>
#include <set>

#include "analysis/row_details.h"
#include "bpf/data_source.h"

namespace addrtop {
namespace {

// Long enough for threads that wait for a busy CPU, and for a line with 1% of 1,000 samples a
// second.
constexpr u64 longest_absence = 100'000'000;
// A plain store retires without waiting, so the loads beside it get nearly all of a timer's
// samples. One sampled write therefore stands for those around it.
constexpr u64 reach_of_write = ns_per_second;
constexpr u64 writes_to_count = 2;
// Two threads reach it with three samples each.
constexpr u64 meetings_to_count = 4;
// So that a thread that looks at the others' counters now and then does not make them shared.
constexpr u64 owners_tenths = 9;
constexpr std::size_t max_touches = 512;
// Two equal threads in random order change at every second sample.
constexpr u64 most_samples_of_turn = 3;
constexpr u64 turns_to_count = 2;
constexpr u64 updates_to_count = 3;
// Among many threads, few are sampled twice on a line, so their number is evidence too.
constexpr std::size_t updaters_to_count = 4;

// Two samples are of the same moment if they are no further apart than a timer's ticks.
u64 moment_of(const Sample& sample) {
  constexpr u64 without_timer = 10'000'000;
  return at_recovery_of(&sample) != 0 ? sample.period + sample.period / 8 : without_timer;
}

bool is_hitm(const Sample& sample) { return (at_snoop_of(sample.data_src) & AT_SNOOP_HITM) != 0; }

// Load-latency events give an atomic as a locked load.
u32 access_of(const Sample& sample) {
  const u32 op = sample.op & (AT_OP_LOAD | AT_OP_STORE);
  const bool is_atomic = at_lock_is_known(sample.data_src) && at_is_locked(sample.data_src);
  return op != 0 && is_atomic ? op | AT_OP_STORE : op;
}

template <typename Value>
void sort_and_thin(std::vector<Value>& values) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
}

}  // namespace

bool tells_access(const Sample& sample) {
  constexpr u32 needed = AT_HAS_ADDR | AT_HAS_PID | AT_HAS_TID | AT_HAS_TIME;
  const bool is_fault = sample.level >= AT_LEVEL_MINOR_FAULT || sample.fault != 0;
  return (sample.flags & needed) == needed && access_of(sample) != 0 && !is_fault;
}

bool shows_write(const Sample& sample) {
  return (access_of(sample) & AT_OP_STORE) != 0 || is_hitm(sample);
}

void SharedLine::add(const Sample& sample, u32 offset, const ProcessTable& processes,
                     const ThreadPlaces& places) {
  Touch& touch = touch_for(sample, offset, processes);
  Touch* other = nullptr;
  if (sequence_ != 0 && sample.tid != last_tid_) {
    const Touch* own = latest_of(sample.tid);
    count_turn(sample, touch, own != nullptr, places);
    if (own != nullptr && (is_written_ || shows_write(sample)))
      other = met_by(sample, offset, *own, places);
  }
  touch.tally.add(sample);
  if (at_snoop_of(sample.data_src) != 0)
    touch.hitm = touch.hitm.value_or(0) + (is_hitm(sample) ? 1 : 0);
  if (other != nullptr) touch.folded_meetings += std::min(count_of(sample), other->last_count) - 1;
  touch.last_count = count_of(sample);
  touch.last_time = sample.time;
  touch.last_sequence = ++sequence_;
  touch.last_showed_write = shows_write(sample);
  touch.last_has_met = false;
  touch.last_cpu = sample.cpu;
  last_tid_ = sample.tid;
  is_written_ = is_written_ || touch.last_showed_write;
  lacks_cpus_ = !has(sample, AT_HAS_CPU);
  if (other == nullptr) return;
  ++meetings_;
  count_meeting(touch, sample.time);
  count_meeting(*other, sample.time);
}

// Both CPUs count: all threads pass through the kernel's per-CPU data, which never leaves its CPU.
bool SharedLine::is_apart(const Sample& sample, const Touch& other, const ThreadPlaces& places) {
  if (other.thread.tid == sample.tid) return false;
  return is_hitm(sample) || (other.last_cpu != sample.cpu && places.runs_apart(other.thread.tid));
}

void SharedLine::count_turn(const Sample& sample, Touch& touch, bool is_return,
                            const ThreadPlaces& places) {
  ++turns_;
  if (is_return) ++touch.returns;
  const auto is_other = [&](const Touch& other) { return is_apart(sample, other, places); };
  if (std::ranges::none_of(touches_, is_other)) return;
  ++touch.turns_apart;
  touch.last_turn_apart = sample.time;
  const bool clashes =
      is_hitm(sample) || std::ranges::any_of(touches_, [&](const Touch& other) {
        return sample.time - other.last_time <= moment_of(sample) && is_other(other);
      });
  if (clashes) ++touch.clashes;
}

void SharedLine::count_meeting(Touch& party, u64 time) {
  ++party.meetings;
  party.last_meeting = time;
  if (std::exchange(party.last_has_met, true) || !party.last_showed_write) return;
  ++party.met_writes;
  last_met_write_ = time;
}

SharedLine::Touch& SharedLine::touch_for(const Sample& sample, u32 offset,
                                         const ProcessTable& processes) {
  const u32 op = access_of(sample);
  const auto known = std::ranges::find_if(touches_, [&](const Touch& touch) {
    return touch.thread.tid == sample.tid && touch.offset == offset &&
           touch.place.ip == sample.ip && touch.op == op;
  });
  if (known != touches_.end()) {
    // The memory may have been something else while the thread had it to itself.
    if (known->meetings != 0 && known->meetings < meetings_to_count) {
      known->object = text_of(Field::object, sample, processes);
      known->field = text_of(Field::field, sample, processes);
      known->has_named_object = has_named_object(sample, processes);
    }
    return *known;
  }
  const auto thread_name = processes.thread_name(sample);
  const Touch fresh{
      .thread = {sample.pid, sample.tid, thread_name ? processes.names().text(*thread_name) : "",
                 sample.addr - offset},
      .offset = offset,
      .width = at_width_of(&sample),
      .op = op,
      .place = has(sample, AT_HAS_IP) ? place_of(sample, processes) : CodePlace{},
      .object = text_of(Field::object, sample, processes),
      .field = text_of(Field::field, sample, processes),
      .has_named_object = has_named_object(sample, processes)};
  if (touches_.size() < max_touches) return touches_.emplace_back(fresh);
  // With a thread for each request every sample displaces a touch, so the others are not moved.
  const auto stalest = std::ranges::min_element(touches_, {}, [](const Touch& touch) {
    return std::pair{touch.meetings >= meetings_to_count, touch.last_sequence};
  });
  displaced_ += stalest->tally;
  return *stalest = fresh;
}

const SharedLine::Touch* SharedLine::latest_of(u32 tid) const {
  const Touch* latest = nullptr;
  for (const Touch& touch : touches_) {
    const u64 known = latest != nullptr ? latest->last_sequence : 0;
    if (touch.thread.tid == tid && touch.last_sequence > known) latest = &touch;
  }
  return latest;
}

SharedLine::Touch* SharedLine::met_by(const Sample& sample, u32 offset, const Touch& own,
                                      const ThreadPlaces& places) {
  const auto rank = [](const Touch& touch) {
    return std::pair{touch.last_showed_write, touch.last_sequence};
  };
  Touch* other = nullptr;
  for (Touch& touch : touches_) {
    if (touch.last_sequence <= own.last_sequence) continue;
    if (half_ != 0 && (touch.offset < half_) == (offset < half_)) continue;
    if ((other == nullptr || rank(touch) > rank(*other)) && is_apart(sample, touch, places))
      other = &touch;
  }
  if (other == nullptr) return nullptr;
  const bool is_written = shows_write(sample) || other->last_showed_write ||
                          (last_met_write_ && sample.time - *last_met_write_ <= reach_of_write);
  if (!is_written) return nullptr;
  // HITM proves that the line has just moved, however sparse the samples are.
  return sample.time - own.last_time <= longest_absence || is_hitm(sample) ? other : nullptr;
}

void SharedLine::forget_before(u64 time) {
  std::erase_if(touches_, [time](const Touch& touch) { return touch.last_time < time; });
  u64 parties = 0;
  for (Touch& touch : touches_) {
    if (touch.last_meeting < time) touch.meetings = touch.met_writes = touch.folded_meetings = 0;
    if (touch.last_turn_apart < time) touch.turns_apart = touch.returns = 0;
    parties += touch.meetings;
  }
  meetings_ = parties / 2;
}

Tally SharedLine::tally() const {
  Tally sum = displaced_;
  for (const Touch& touch : touches_) sum += touch.tally;
  return sum;
}

bool SharedLine::changes_hands_often() const {
  return half_ == 0 && is_written_ && turns_ >= turns_to_count &&
         most_samples_of_turn * turns_ >= sequence_;
}

// Memory that an allocator gives to one thread after another also changes hands often. It is
// seldom updated in place by several of them, as locks and counters are.
bool SharedLine::is_sparsely_shared() const {
  if (turns_ < meetings_to_count || !changes_hands_often()) return false;
  u64 returns = 0;
  u64 turns_apart = 0;
  u64 updates = 0;
  std::set<u32> returning;
  std::set<u32> updating;
  for (const Touch& touch : touches_) {
    returns += touch.returns;
    turns_apart += touch.turns_apart;
    if (touch.returns != 0) returning.insert(touch.thread.tid);
    if (touch.op != (AT_OP_LOAD | AT_OP_STORE)) continue;
    updates += touch.tally.samples;
    updating.insert(touch.thread.tid);
  }
  const bool threads_come_back = returns >= meetings_to_count && returning.size() > 1 &&
                                 updates >= updates_to_count && updating.size() > 1;
  return (threads_come_back || updating.size() >= updaters_to_count) &&
         turns_apart >= turns_to_count && 10 * turns_apart >= turns_;
}

// Weighs each thread's use of each offset: by its meetings, or on a sparse line by its samples.
class SharedLine::Judge {
 public:
  Judge(std::span<const Touch> touches, bool is_sparse, u32 half) : is_sparse_(is_sparse) {
    u64 met_writes = 0;
    std::set<bool> written_halves;
    for (const Touch& touch : touches) {
      if (weight_of(touch) == 0) continue;
      met_writes += touch.met_writes;
      Use& use = uses_[{touch.offset, touch.thread.tid}];
      use.end = std::max(use.end, touch.offset + std::max(touch.width, 1U));
      use.weight += weight_of(touch);
      use.is_write = use.is_write || (touch.op & AT_OP_STORE) != 0;
      saw_writes_ = saw_writes_ || use.is_write;
      if (use.is_write || touch.hitm.value_or(0) != 0) written_halves.insert(touch.offset < half);
    }
    std::set<u32> threads;
    for (const auto& [key, use] : uses_) {
      const bool is_enough = use.weight >= meetings_to_count;
      if (!is_enough && !is_sparse) continue;
      const bool is_true = half == 0 && shares_bytes(key.first, key.second, use.end);
      // A few samples can show that bytes have several users, but not that they have only one.
      if (!is_enough && !is_true) continue;
      threads.insert(key.second);
      for (Votes* votes : {&line_, &by_offset_[key.first]})
        (is_true ? votes->same_bytes : votes->other_bytes) += use.weight;
    }
    is_shared_ = threads.size() > 1 && (is_sparse || met_writes >= writes_to_count) &&
                 (half == 0 || written_halves.size() == 2);
  }

  [[nodiscard]] bool is_shared() const { return is_shared_; }
  [[nodiscard]] bool is_sparse() const { return is_sparse_; }
  [[nodiscard]] u64 weight_of(const Touch& touch) const {
    return is_sparse_ ? touch.tally.samples : touch.meetings;
  }
  [[nodiscard]] Verdict verdict() const { return line_.verdict(); }

  [[nodiscard]] std::optional<Verdict> verdict_at(u32 offset) const {
    const auto votes = by_offset_.find(offset);
    return votes != by_offset_.end() ? std::optional(votes->second.verdict()) : std::nullopt;
  }

 private:
  struct Use {
    u32 end = 0;
    u64 weight = 0;
    bool is_write = false;
  };
  struct Votes {
    u64 same_bytes = 0;
    u64 other_bytes = 0;

    [[nodiscard]] Verdict verdict() const {
      return other_bytes > same_bytes ? Verdict::false_sharing : Verdict::true_sharing;
    }
  };

  // Not if they are one thread's own, or only read while their neighbours are written.
  [[nodiscard]] bool shares_bytes(u32 start, u32 tid, u32 end) const {
    u64 own = 0;
    u64 all = 0;
    bool is_written = !saw_writes_;
    for (const auto& [key, use] : uses_) {
      if (key.first >= end || use.end <= start) continue;
      all += use.weight;
      if (key.second == tid) own += use.weight;
      is_written = is_written || use.is_write;
    }
    return is_written && 10 * own < owners_tenths * all;
  }

  std::map<std::pair<u32, u32>, Use> uses_;  // by offset and tid
  std::map<u32, Votes> by_offset_;
  Votes line_;
  bool is_sparse_;
  bool saw_writes_ = false;
  bool is_shared_ = false;
};

// Nothing unless the line is shared.
std::optional<SharedLine::Judge> SharedLine::judge() const {
  if (meetings_ >= meetings_to_count) {
    if (Judge dense(touches_, false, half_); dense.is_shared()) return dense;
  }
  if (is_sparsely_shared()) {
    if (Judge sparse(touches_, true, half_); sparse.is_shared()) return sparse;
  }
  return {};
}

std::optional<Verdict> SharedLine::verdict() const {
  const auto judged = judge();
  return judged ? std::optional(judged->verdict()) : std::nullopt;
}

bool SharedLine::is_undecided() const {
  const auto was_apart = [](const Touch& touch) { return touch.turns_apart != 0; };
  return changes_hands_often() && (lacks_cpus_ || std::ranges::any_of(touches_, was_apart)) &&
         !judge();
}

std::optional<SharingRow> SharedLine::row() const {
  const auto judged = judge();
  if (!judged) return {};
  const auto weight_of = [&](const Touch& touch) { return judged->weight_of(touch); };

  // A thread that only set the line up, or had it afterwards, is no party to the sharing.
  std::map<u32, SharingThread> threads;
  for (const Touch& touch : touches_) {
    if (weight_of(touch) != 0) threads[touch.thread.tid] = touch.thread;
  }
  std::vector<Touch> touches(touches_.begin(), touches_.end());
  std::erase_if(touches, [&](const Touch& touch) { return !threads.contains(touch.thread.tid); });
  std::ranges::stable_sort(touches, std::greater(), weight_of);

  SharingRow row;
  row.line = touches.front().thread.line;
  row.object = touches.front().object;
  row.verdict = judged->verdict();
  row.meetings = judged->is_sparse() ? 0 : meetings_;
  row.tally = displaced_;
  for (const auto& [tid, thread] : threads) {
    row.threads.push_back(thread);
    row.pids.push_back(thread.pid);
  }
  sort_and_thin(row.pids);

  std::map<u32, SharedOffset> offsets;
  for (const Touch& touch : touches) {
    const SharedOffset first{touch.offset,
                             0,
                             touch.object,
                             touch.field,
                             touch.has_named_object,
                             touch.place.accessed,
                             judged->verdict_at(touch.offset)};
    SharedOffset& offset = offsets.try_emplace(touch.offset, first).first->second;
    if (offset.accessed.type.empty() && !touch.place.accessed.type.empty())
      offset.accessed = touch.place.accessed;
    const u64 samples = touch.tally.samples;
    const u64 writes = (touch.op & AT_OP_STORE) != 0 ? samples : 0;
    row.tally += touch.tally;
    row.meetings += judged->is_sparse() ? touch.turns_apart : touch.folded_meetings;
    row.clashes += touch.clashes;
    offset.width = std::max(offset.width, touch.width);
    offset.tids.push_back(touch.thread.tid);
    offset.samples += samples;
    offset.reads += (touch.op & AT_OP_LOAD) != 0 ? samples : 0;
    offset.writes += writes;
    offset.meetings += weight_of(touch);
    if (touch.hitm) offset.hitm = offset.hitm.value_or(0) + *touch.hitm;
    if (touch.place.ip == 0) continue;
    auto code = std::ranges::find(offset.code, touch.place.key(),
                                  [](const SharingCode& known) { return known.place.key(); });
    if (code == offset.code.end()) code = offset.code.insert(code, {touch.place});
    code->samples += samples;
    code->writes += writes;
  }
  for (auto& [start, offset] : offsets) {
    sort_and_thin(offset.tids);
    std::ranges::stable_sort(offset.code, std::greater(), &SharingCode::samples);
    row.offsets.push_back(std::move(offset));
  }
  return row;
}

}  // namespace addrtop
