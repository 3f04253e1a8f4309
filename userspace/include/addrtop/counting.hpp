// Event sets: counters that are started, read and stopped together. counting.h has the details.
#ifndef ADDRTOP_COUNTING_HPP
#define ADDRTOP_COUNTING_HPP

#include <addrtop/counting.h>

#include <addrtop/base.hpp>
#include <memory>
#include <optional>
#include <span>
#include <string>

namespace addrtop {
inline namespace v1 {

// An addrtop_count that starts out zeroed and sized.
struct Count : addrtop_count {
  Count() : addrtop_count(detail::sized<addrtop_count>()) {}

  [[nodiscard]] bool has_value() const { return (flags & ADDRTOP_COUNT_HAS_VALUE) != 0; }
};
static_assert(sizeof(Count) == sizeof(addrtop_count));

// NOLINTBEGIN(readability-make-member-function-const): they change what the handle stands for
// One that was moved from is like a null handle.
class EventSet {
 public:
  explicit EventSet(const Target& target = Target::this_thread(), std::uint32_t flags = 0) {
    const addrtop_target plain = target.to_c();
    addrtop_event_set* set = nullptr;
    detail::check(addrtop_event_set_create(&plain, flags, &set));
    set_.reset(set);
  }
  explicit EventSet(const std::string& names, const Target& target = Target::this_thread(),
                    std::uint32_t flags = 0)
      : EventSet(target, flags) {
    add(names);
  }

  void add(const std::string& names) { detail::check(addrtop_event_set_add(get(), names.c_str())); }
  void remove(const std::string& name) {
    detail::check(addrtop_event_set_remove(get(), name.c_str()));
  }
  [[nodiscard]] std::size_t size() const {
    std::size_t names = 0;
    detail::check(addrtop_event_set_size(get(), &names));
    return names;
  }
  [[nodiscard]] addrtop_event describe(std::size_t index) const {
    auto event = detail::sized<addrtop_event>();
    detail::check(addrtop_event_set_describe(get(), index, &event));
    return event;
  }

  void start() { detail::check(addrtop_event_set_start(get())); }
  void reset() { detail::check(addrtop_event_set_reset(get())); }
  // These two allocate nothing.
  void read(std::span<Count> counts) const {
    detail::check(addrtop_event_set_read(get(), counts.data(), counts.size()));
  }
  void accumulate(std::span<Count> counts) {
    detail::check(addrtop_event_set_accumulate(get(), counts.data(), counts.size()));
  }
  [[nodiscard]] std::vector<Count> read() const {
    std::vector<Count> counts(size());
    read(counts);
    return counts;
  }
  std::vector<Count> stop() {
    detail::check(addrtop_event_set_stop(get(), nullptr, 0));
    return read();
  }

  [[nodiscard]] addrtop_event_set* get() const noexcept { return set_.get(); }

 private:
  struct Destroy {
    void operator()(addrtop_event_set* set) const noexcept { addrtop_event_set_destroy(set); }
  };

  std::unique_ptr<addrtop_event_set, Destroy> set_;
};
// NOLINTEND(readability-make-member-function-const)

// Nothing if the caller could count each of the names on this host.
inline std::optional<Error> why_not_countable(const std::string& names) {
  const addrtop_status status = addrtop_check_events(names.c_str());
  if (status == ADDRTOP_OK) return std::nullopt;
  return Error(status, addrtop_last_error());
}

inline std::vector<addrtop_preset> list_presets() {
  return detail::list<addrtop_preset>(addrtop_list_presets);
}

}  // namespace v1
}  // namespace addrtop

#endif
