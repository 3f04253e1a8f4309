#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>

#include "counting/layout.h"
#include "counting/scope.h"
#include "events/perf_event.h"

namespace addrtop::counting {

struct CounterSite : EventSite {
  bool inherits = false;
};

// Opens an event for counting. A leader is disabled, and its members follow it. The result is
// empty if the task has exited; any other refusal throws.
//
// Reading gives {value, enabled, running} where the site inherits, since the kernel refuses to read
// a group while a thread has only a part of it. Elsewhere a leader gives
// {members, enabled, running, values...}.
rings::UniqueFd open_counter(const EventSpec& event, const CounterSite& site);

// read(), but no point where the thread can be cancelled. Returns the size, or a negative errno.
[[gnu::always_inline]] inline long direct_read(int fd, void* buffer, std::size_t size) {
#ifdef __x86_64__
  // The kernel's defences against speculation make each return that follows it mispredicted, so
  // this saves a call.
  long result = SYS_read;
  asm volatile("syscall" : "+a"(result) : "D"(fd), "S"(buffer), "d"(size) : "rcx", "r11", "memory");
  return result;
#else
  const long result = ::syscall(SYS_read, fd, buffer, size);
  return result < 0 ? -errno : result;
#endif
}

// The events of a layout, open on a scope. Those that children inherit run from the moment they
// are opened, because enabling them later could miss a thread that is being born.
class Counters {
 public:
  // The words that a group's leader gives.
  enum Word : std::size_t { enabled_word = 1, running_word, first_value_word };

  Counters(const Layout& layout, const Scope& scope);

  // Opens each group in one place only, and throws what the constructor would.
  static void try_out(const Layout& layout, const Scope& scope);

  void enable() const;
  void disable() const;

  // Adds everything since the opening to `counts`, which go with the layout's events.
  void add_to(std::span<RawCount> counts);

  // Whether one read() tells all. Then add_to() is fetch_single() and add_fetched().
  [[nodiscard]] bool is_single_group() const { return is_single_group_; }
  const u64* fetch_single() { return fetch(readers_.front()) ? words_.data() : nullptr; }
  void add_fetched(const u64* words, std::span<RawCount> counts) const {
    add(readers_.front(), words, counts);
  }

  [[nodiscard]] bool follows_tasks() const { return follows_tasks_; }
  // Threads kept being born while we attached, or some of a user's were closed to us.
  [[nodiscard]] bool may_miss_threads() const { return may_miss_threads_; }

 private:
  // For how long a reader's events should have counted. The kernel's "enabled" time is too long for
  // a task's event on one CPU: it also runs while the task is on others.
  enum class Due {
    while_enabled,
    while_running,  // software events never wait for a counter
    by_stopwatch,
    is_stopwatch,  // no count; its running time is the due time of its events
  };

  struct Reader {
    rings::UniqueFd fd;
    std::vector<std::size_t> events;  // empty for a member that its leader reports
    std::size_t first_value;
    Due due;
    bool leads;
    bool inherits;
  };

  Counters() = default;

  // The functions that open events on a task return false if the task has exited.
  bool open_on_task(const Layout& layout, const Scope& scope, u32 tid);
  bool open_group(const Layout& layout, const Layout::Group& group, CounterSite site);
  bool open_stopwatch(const Layout::Group& group, const CounterSite& site);
  void open_on_threads(const Layout& layout, const Scope& scope, const std::vector<u32>& tids);
  void open_on_cpus(const Layout& layout, const Scope& scope);
  void open(const Layout& layout, const Scope& scope);

  // Reads one reader's words. Returns false for a pinned event that lost its counter.
  bool fetch(const Reader& reader) {
    const long size = direct_read(reader.fd.get(), words_.data(), words_.size() * sizeof(u64));
    if (size < 0) rings::throw_system_error(static_cast<int>(-size), "read a counter");
    return size != 0;
  }
  static void add(const Reader& reader, const u64* words, std::span<RawCount> counts);

  std::vector<Reader> readers_;
  std::vector<u64> words_;
  bool is_trial_ = false;
  bool is_single_group_ = false;
  bool follows_tasks_ = false;
  bool may_miss_threads_ = false;
};

}  // namespace addrtop::counting
