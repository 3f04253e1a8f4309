#include "analysis/shared_line.h"

#include <map>
#include <set>

#include "analysis/row_details.h"
#include "bpf/data_source.h"

namespace addrtop {
namespace {

// Long enough for threads that take turns on one CPU, and for a line with 1% of 1,000 samples a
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

void SharedLine::add(const Sample& sample, u32 offset, const ProcessTable& processes) {
  Touch& touch = touch_for(sample, offset, processes);
  // All threads pass through the kernel's per-CPU data, and it never leaves its CPU.
  const bool may_be_per_cpu =
      is_kernel_address(sample.addr) && has(sample, AT_HAS_CPU) && sample.cpu == last_cpu_;
  Touch* other = may_be_per_cpu ? nullptr : met_by(sample);
  touch.tally.add(sample);
  if (at_snoop_of(sample.data_src) != 0)
    touch.hitm = touch.hitm.value_or(0) + (is_hitm(sample) ? 1 : 0);
  if (other != nullptr) touch.folded_meetings += std::min(count_of(sample), other->last_count) - 1;
  touch.last_count = count_of(sample);
  touch.last_time = sample.time;
  touch.last_sequence = ++sequence_;
  touch.last_showed_write = shows_write(sample);
  touch.last_has_met = false;
  last_cpu_ = sample.cpu;
  if (other == nullptr) return;
  ++meetings_;
  count_meeting(touch, sample.time);
  count_meeting(*other, sample.time);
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
  if (touches_.size() == max_touches) {
    const auto stalest = std::ranges::min_element(touches_, {}, [](const Touch& touch) {
      return std::pair{touch.meetings >= meetings_to_count, touch.last_sequence};
    });
    displaced_ += stalest->tally;
    touches_.erase(stalest);
  }
  const auto thread_name = processes.thread_name(sample);
  touches_.push_back(
      {.thread = {sample.pid, sample.tid, thread_name ? processes.names().text(*thread_name) : "",
                  sample.addr - offset},
       .offset = offset,
       .width = at_width_of(&sample),
       .op = op,
       .place = has(sample, AT_HAS_IP) ? place_of(sample, processes) : CodePlace{},
       .object = text_of(Field::object, sample, processes),
       .field = text_of(Field::field, sample, processes),
       .has_named_object = has_named_object(sample, processes)});
  return touches_.back();
}

SharedLine::Touch* SharedLine::met_by(const Sample& sample) {
  u64 own_sequence = 0;
  u64 own_time = 0;
  for (const Touch& touch : touches_) {
    if (touch.thread.tid != sample.tid || touch.last_sequence <= own_sequence) continue;
    own_sequence = touch.last_sequence;
    own_time = touch.last_time;
  }
  if (own_sequence == 0 || own_sequence == sequence_) return nullptr;
  const auto rank = [](const Touch& touch) {
    return std::pair{touch.last_showed_write, touch.last_sequence};
  };
  Touch* other = nullptr;
  for (Touch& touch : touches_) {
    if (touch.last_sequence > own_sequence && (other == nullptr || rank(touch) > rank(*other)))
      other = &touch;
  }
  if (other == nullptr) return nullptr;
  const bool is_written = shows_write(sample) || other->last_showed_write ||
                          (last_met_write_ && sample.time - *last_met_write_ <= reach_of_write);
  if (!is_written) return nullptr;
  // HITM proves that the line has just moved, however sparse the samples are.
  return sample.time - own_time <= longest_absence || is_hitm(sample) ? other : nullptr;
}

void SharedLine::forget_before(u64 time) {
  std::erase_if(touches_, [time](const Touch& touch) { return touch.last_time < time; });
  u64 parties = 0;
  for (Touch& touch : touches_) {
    if (touch.last_meeting < time) touch.meetings = touch.met_writes = touch.folded_meetings = 0;
    parties += touch.meetings;
  }
  meetings_ = parties / 2;
}

// Weighs the meetings of each thread at each offset.
class SharedLine::Judge {
 public:
  explicit Judge(std::span<const Touch> touches) {
    u64 met_writes = 0;
    for (const Touch& touch : touches) {
      if (touch.meetings == 0) continue;
      met_writes += touch.met_writes;
      Use& use = uses_[{touch.offset, touch.thread.tid}];
      use.end = std::max(use.end, touch.offset + std::max(touch.width, 1U));
      use.meetings += touch.meetings;
      use.is_write = use.is_write || (touch.op & AT_OP_STORE) != 0;
      saw_writes_ = saw_writes_ || use.is_write;
    }
    std::set<u32> threads;
    for (const auto& [key, use] : uses_) {
      if (use.meetings < meetings_to_count) continue;
      threads.insert(key.second);
      const bool is_true = shares_bytes(key.first, key.second, use.end);
      for (Votes* votes : {&line_, &by_offset_[key.first]})
        (is_true ? votes->same_bytes : votes->other_bytes) += use.meetings;
    }
    is_shared_ = threads.size() > 1 && met_writes >= writes_to_count;
  }

  [[nodiscard]] std::optional<Verdict> verdict() const {
    return is_shared_ ? std::optional(line_.verdict()) : std::nullopt;
  }

  [[nodiscard]] std::optional<Verdict> verdict_at(u32 offset) const {
    const auto votes = by_offset_.find(offset);
    return votes != by_offset_.end() ? std::optional(votes->second.verdict()) : std::nullopt;
  }

 private:
  struct Use {
    u32 end = 0;
    u64 meetings = 0;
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
      all += use.meetings;
      if (key.second == tid) own += use.meetings;
      is_written = is_written || use.is_write;
    }
    return is_written && 10 * own < owners_tenths * all;
  }

  std::map<std::pair<u32, u32>, Use> uses_;  // by offset and tid
  std::map<u32, Votes> by_offset_;
  Votes line_;
  bool saw_writes_ = false;
  bool is_shared_ = false;
};

std::optional<Verdict> SharedLine::verdict() const {
  return meetings_ < meetings_to_count ? std::nullopt : Judge(touches_).verdict();
}

std::optional<SharingRow> SharedLine::row() const {
  if (meetings_ < meetings_to_count) return {};
  const Judge judge(touches_);
  const auto verdict = judge.verdict();
  if (!verdict) return {};

  // A thread that only set the line up, or had it afterwards, is no party to the sharing.
  std::map<u32, SharingThread> threads;
  for (const Touch& touch : touches_) {
    if (touch.meetings != 0) threads[touch.thread.tid] = touch.thread;
  }
  std::vector<Touch> touches(touches_.begin(), touches_.end());
  std::erase_if(touches, [&](const Touch& touch) { return !threads.contains(touch.thread.tid); });
  std::ranges::stable_sort(touches, std::greater(), &Touch::meetings);

  SharingRow row;
  row.line = touches.front().thread.line;
  row.object = touches.front().object;
  row.verdict = *verdict;
  row.meetings = meetings_;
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
                             judge.verdict_at(touch.offset)};
    SharedOffset& offset = offsets.try_emplace(touch.offset, first).first->second;
    if (offset.accessed.type.empty() && !touch.place.accessed.type.empty())
      offset.accessed = touch.place.accessed;
    const u64 samples = touch.tally.samples;
    const u64 writes = (touch.op & AT_OP_STORE) != 0 ? samples : 0;
    row.tally += touch.tally;
    row.meetings += touch.folded_meetings;
    offset.width = std::max(offset.width, touch.width);
    offset.tids.push_back(touch.thread.tid);
    offset.samples += samples;
    offset.reads += (touch.op & AT_OP_LOAD) != 0 ? samples : 0;
    offset.writes += writes;
    offset.meetings += touch.meetings;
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
