#include <addrtop/counting.h>
#include <fmt/format.h>

#include <memory>

#include "counting/event_set.h"
#include "counting/presets.h"
#include "counting/resolver.h"
#include "library/boundary.h"

using namespace addrtop;
using namespace addrtop::library;
using counting::Quantity;
using counting::Reading;

struct addrtop_event_set : Handle {
  addrtop_event_set(counting::Scope scope, bool takes_turns)
      : events(std::move(scope)), multiplexes(takes_turns) {}

  counting::EventSet events;
  bool multiplexes;
  std::size_t groups = 0;
};

namespace {

template <typename Work>
addrtop_status with_set(addrtop_event_set* set, const Work& work) {
  return guarded([&] {
    const auto lock = required(set, "the event set").lock();
    work(set->events);
  });
}

// Each with the place of its group in the list.
std::vector<Quantity> resolve_list(const char* names) {
  const auto groups = counting::split_into_groups(&required(names, "the list of names"));
  const auto lock = lock_process_state();
  const counting::CountingHost host = counting::this_counting_host();
  std::vector<Quantity> quantities;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    for (const std::string& name : groups[group]) {
      quantities.emplace_back(resolve(name, host)).group = group;
    }
  }
  return quantities;
}

// The caller's array for the counts of a set.
class CountArray {
 public:
  [[gnu::always_inline]] CountArray(const counting::EventSet& events, addrtop_count* counts,
                                    std::size_t capacity)
      : array_(with_room(counts, capacity, events.quantities().size()), name),
        quantities_(events.quantities().data()),
        flags_(events.may_miss_threads() ? ADDRTOP_COUNT_MAY_MISS_THREADS : 0) {}

  [[gnu::always_inline]] void operator()(std::size_t index, const Reading& reading) const {
    put(index, reading, flags_);
  }

  void add(std::size_t index, const Reading& reading) const {
    const addrtop_count old = array_.get(index);
    put(index, Reading{old.count, old.divisor, old.time_ns, old.measured_ns} + reading,
        flags_ | (old.flags & ADDRTOP_COUNT_MAY_MISS_THREADS));
  }

 private:
  static constexpr const char* name = "the array of counts";

  static addrtop_count* with_room(addrtop_count* counts, std::size_t capacity, std::size_t needed) {
    if (needed == 0) {
      throw failure(Reason::wrong_order, "the set has no events", "add some, and start it");
    }
    if (capacity < needed) throw_too_short(name, capacity, needed);
    return counts;
  }

  [[gnu::always_inline]] void put(std::size_t index, const Reading& reading, uint32_t flags) const {
    const Quantity& quantity = quantities_[index];
    const double value = value_of(reading, quantity.scale, quantity.is_ratio());
    if (!std::isnan(value)) flags |= ADDRTOP_COUNT_HAS_VALUE;
    array_.put(index, {0, flags, reading.count, reading.divisor, reading.time,
                       reading.measured_time, reading.share(), value});
  }

  SizedArray<addrtop_count> array_;
  const Quantity* quantities_;
  uint32_t flags_;
};

}  // namespace

addrtop_status addrtop_event_set_create(const addrtop_target* target, uint32_t flags,
                                        addrtop_event_set** set) {
  return guarded([&] {
    required(set, "the place for the event set") = nullptr;
    if ((flags & ~uint32_t{ADDRTOP_MULTIPLEX}) != 0) {
      throw usage_error(fmt::format("unknown flags {:#x}", flags), "use 0 or ADDRTOP_MULTIPLEX");
    }
    *set = new addrtop_event_set(scope_of(target), (flags & ADDRTOP_MULTIPLEX) != 0);
  });
}

addrtop_status addrtop_event_set_destroy(addrtop_event_set* set) {
  return guarded([&] {
    if (!required(set, "the event set").may_be_deleted()) return;
    const std::unique_ptr<addrtop_event_set> owner(set);
    // Closing is not enough where a child still has the descriptors.
    if (!set->is_of_parent() && set->events.is_running()) set->events.stop();
  });
}

addrtop_status addrtop_event_set_add(addrtop_event_set* set, const char* names) {
  return with_set(set, [&](counting::EventSet& events) {
    events.prepare_to_add();
    std::vector<Quantity> more = resolve_list(names);
    const std::size_t first_group = set->groups;
    set->groups += more.size();
    for (Quantity& quantity : more) {
      quantity.group = set->multiplexes ? first_group + quantity.group : 0;
    }
    events.add(std::move(more));
  });
}

addrtop_status addrtop_event_set_remove(addrtop_event_set* set, const char* name) {
  return with_set(set,
                  [&](counting::EventSet& events) { events.remove(&required(name, "the name")); });
}

addrtop_status addrtop_event_set_size(addrtop_event_set* set, size_t* size) {
  return with_set(set, [&](const counting::EventSet& events) {
    required(size, "the pointer to the size") = events.quantities().size();
  });
}

addrtop_status addrtop_event_set_describe(addrtop_event_set* set, size_t index,
                                          addrtop_event* event) {
  return with_set(set, [&](const counting::EventSet& events) {
    const SizedArray out(event, "the event");
    if (index >= events.quantities().size()) {
      throw failure(Reason::not_found, fmt::format("the set has no event at index {}", index),
                    "stay below addrtop_event_set_size()");
    }
    const Quantity& quantity = events.quantities()[index];
    uint32_t flags = 0;
    if (quantity.is_ratio()) flags |= ADDRTOP_EVENT_IS_RATIO;
    if (quantity.is_user_only) flags |= ADDRTOP_EVENT_IS_USER_ONLY;
    if (quantity.is_uncore()) flags |= ADDRTOP_EVENT_IS_SYSTEM_WIDE;
    out.put(0, {0, flags, quantity.name.c_str(), quantity.unit.c_str(), quantity.formula.c_str()});
  });
}

addrtop_status addrtop_event_set_start(addrtop_event_set* set) {
  return with_set(set, [](counting::EventSet& events) { events.start(); });
}

[[gnu::flatten]] addrtop_status addrtop_event_set_read(addrtop_event_set* set,
                                                       addrtop_count* counts, size_t capacity) {
  return quickly_guarded([&] {
    const auto lock = required(set, "the event set").lock();
    set->events.read(CountArray(set->events, counts, capacity));
  });
}

addrtop_status addrtop_event_set_accumulate(addrtop_event_set* set, addrtop_count* counts,
                                            size_t capacity) {
  return with_set(set, [&](counting::EventSet& events) {
    const CountArray array(events, counts, capacity);
    events.take([&](std::size_t index, const Reading& reading) { array.add(index, reading); });
  });
}

addrtop_status addrtop_event_set_reset(addrtop_event_set* set) {
  return with_set(set, [](counting::EventSet& events) { events.reset(); });
}

addrtop_status addrtop_event_set_stop(addrtop_event_set* set, addrtop_count* counts,
                                      size_t capacity) {
  return with_set(set, [&](counting::EventSet& events) {
    if (counts == nullptr) return events.stop();
    const CountArray array(events, counts, capacity);
    events.stop();
    events.read(array);
  });
}

addrtop_status addrtop_check_events(const char* names) {
  return guarded([&] { resolve_list(names); });
}

addrtop_status addrtop_list_presets(addrtop_preset* presets, size_t capacity, size_t* count) {
  return guarded([&] {
    std::vector<addrtop_preset> all;
    for (const counting::Preset& preset : counting::presets()) {
      all.push_back({0, 0, preset.name, preset.papi_name, preset.description});
    }
    for (const counting::Metric& metric : counting::metrics()) {
      all.push_back({0, ADDRTOP_EVENT_IS_RATIO, metric.name, "", metric.description});
    }
    copy_out(all, presets, capacity, count);
  });
}
