#include <addrtop/marks.h>

#include <cstring>
#include <map>
#include <memory>
#include <mutex>

#include "capture/marks/offers.h"
#include "library/boundary.h"
#include "library/mark_log.h"

using namespace addrtop;
using namespace addrtop::library;

namespace {

using marks::Kind;
using marks::Mark;

// The nested regions of a thread, or of the process.
struct Regions {
  u32 slot = 0;
  std::vector<Mark> levels;  // the first is for no region

  void publish(const MarkLog& log) const { log.publish(slot, levels.back()); }
};

struct MarkedRange {
  u32 slot;
  Mark mark;
};

// Never destroyed, since marks may come from any destructor.
struct ProgramMarks {
  std::optional<MarkLog> log;
  Regions regions{.levels = {Mark{.kind = Kind::region}}};
  std::map<u64, MarkedRange> ranges;
};

std::mutex marks_mutex;  // for all but a thread's own regions
ProgramMarks* program = nullptr;
pthread_key_t thread_key;
thread_local Regions* own_regions = nullptr;

ProgramMarks& program_marks() {
  if (program != nullptr) return *program;
  auto made = std::make_unique<ProgramMarks>();
  made->regions.slot = made->log.emplace(marks::own_ancestors()).take_slot();
  program = made.release();
  return *program;
}

void end_thread(void* /*value*/) {
  const std::unique_ptr<Regions> regions(std::exchange(own_regions, nullptr));
  if (!regions) return;
  const std::lock_guard lock(marks_mutex);
  MarkLog& log = *program->log;
  Mark& outside = regions->levels[0];
  if (regions->levels.size() > 1) log.publish(regions->slot, outside);
  outside.kind = Kind::thread_ended;
  log.publish(regions->slot, outside);
  log.release_slot(regions->slot);
}

// The child gets a log of its own at once, since it may be sampled without ever making a mark.
void inherit_marks() {
  const std::lock_guard lock(marks_mutex, std::adopt_lock);
  if (program == nullptr) return;
  try {
    MarkLog& log = program->log.emplace(program->log->samplers());
    program->regions.slot = log.take_slot();
    program->regions.publish(log);
    for (auto& [start, range] : program->ranges)
      log.publish(range.slot = log.take_slot(), range.mark);
    if (own_regions == nullptr) return;
    own_regions->slot = log.take_slot();
    for (Mark& level : own_regions->levels) level.tid = static_cast<u32>(::gettid());
    own_regions->publish(log);
  } catch (...) {
    delete std::exchange(program, nullptr);
    delete std::exchange(own_regions, nullptr);
  }
}

[[gnu::constructor]] void follow_threads_and_forks() {
  ::pthread_key_create(&thread_key, end_thread);
  ::pthread_atfork([] { marks_mutex.lock(); }, [] { marks_mutex.unlock(); }, inherit_marks);
}

template <typename Work>
addrtop_status with_program(const Work& work) {
  return guarded([&] {
    const std::lock_guard lock(marks_mutex);
    work(program_marks());
  });
}

addrtop_status begin_thread() {
  return with_program([](ProgramMarks& all) {
    auto regions = std::make_unique<Regions>();
    regions->levels.reserve(8);
    regions->levels.push_back({.tid = static_cast<u32>(::gettid()), .kind = Kind::region});
    regions->slot = all.log->take_slot();
    own_regions = regions.release();
    ::pthread_setspecific(thread_key, own_regions);
  });
}

std::string_view checked_name(const char* name) {
  const std::size_t length = ::strnlen(&required(name, "the name"), sizeof(marks::Name) - 1);
  if (length == 0) throw usage_error("the name is empty", "give one");
  return {name, length};
}

void check_region_flags(u32 flags) {
  if (flags != ADDRTOP_WHOLE_PROCESS)
    throw usage_error("a region's flags are unknown", "give 0 or ADDRTOP_WHOLE_PROCESS");
}

void enter_region(Regions& regions, const char* name) {
  const std::string_view text = checked_name(name);
  Mark& level = regions.levels.emplace_back(regions.levels.front());
  std::memcpy(level.name.data(), text.data(), text.size());
  regions.publish(*program->log);
}

void leave_region(Regions* regions) {
  if (regions == nullptr || regions->levels.size() == 1) {
    throw failure(Reason::wrong_order, "there is no region to end",
                  "end it on the thread that began it, and with the same flags");
  }
  regions->levels.pop_back();
  regions->publish(*program->log);
}

auto end_range(ProgramMarks& all, std::map<u64, MarkedRange>::iterator range) {
  auto& [slot, mark] = range->second;
  mark.kind = Kind::range_ended;
  all.log->publish(slot, mark);
  all.log->release_slot(slot);
  return all.ranges.erase(range);
}

}  // namespace

void addrtop::library::prepare_marks() noexcept {
  try {
    const std::lock_guard lock(marks_mutex);
    program_marks().log->populate();
  } catch (const std::exception&) {
    return;  // each mark will say why
  }
}

addrtop_status addrtop_region_begin(const char* name, uint32_t flags) {
  if (flags != 0) {
    return with_program([&](ProgramMarks& all) {
      check_region_flags(flags);
      enter_region(all.regions, name);
    });
  }
  if (own_regions == nullptr) {
    if (const addrtop_status status = begin_thread(); status != ADDRTOP_OK) return status;
  }
  return quickly_guarded([name] { enter_region(*own_regions, name); });
}

addrtop_status addrtop_region_end(uint32_t flags) {
  if (flags == 0) return quickly_guarded([] { leave_region(own_regions); });
  return with_program([flags](ProgramMarks& all) {
    check_region_flags(flags);
    leave_region(&all.regions);
  });
}

addrtop_status addrtop_range_begin(const void* start, size_t length, const char* name) {
  return with_program([&](ProgramMarks& all) {
    Mark mark{.start = reinterpret_cast<u64>(start), .length = length, .kind = Kind::range};
    checked_name(name).copy(mark.name.data(), mark.name.size());
    if (start == nullptr || length == 0 || length > ~mark.start)
      throw usage_error("the range is empty, null or too long", "give its start and its bytes");
    auto next = all.ranges.lower_bound(mark.start);
    if (next != all.ranges.begin()) {
      const Mark& before = std::prev(next)->second.mark;
      if (before.start + before.length > mark.start) --next;
    }
    while (next != all.ranges.end() && next->first < mark.start + length)
      next = end_range(all, next);
    const u32 slot = all.log->take_slot();
    all.ranges.emplace_hint(next, mark.start, MarkedRange{slot, mark});
    all.log->publish(slot, mark);
  });
}

addrtop_status addrtop_range_end(const void* start) {
  return with_program([start](ProgramMarks& all) {
    const auto range = all.ranges.find(reinterpret_cast<u64>(start));
    if (range == all.ranges.end()) {
      throw failure(Reason::not_found, "no named range starts there",
                    "give its start; one that was overlapped has ended already");
    }
    end_range(all, range);
  });
}
