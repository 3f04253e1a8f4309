#pragma once

#include "counting/counters.h"

namespace addrtop::counting {

// Quantities that are started, read and stopped together. A call out of order throws and changes
// nothing. One thread at a time.
class EventSet {
 public:
  explicit EventSet(Scope scope) : scope_(std::move(scope)) {}

  [[nodiscard]] const std::vector<Quantity>& quantities() const { return quantities_; }
  [[nodiscard]] bool is_running() const { return state_ == State::running; }
  [[nodiscard]] bool may_miss_threads() const { return may_miss_threads_; }

  // Lets go of the counters, so that new names can be tried out: even disabled events hold their
  // debug registers.
  void prepare_to_add();
  // Adds all of the quantities, or none.
  void add(std::vector<Quantity> more);
  void remove(std::string_view name);

  // Starts counting from 0.
  void start();
  void stop();
  void reset();

  // Calls deliver(index, reading) for each quantity. After stop() these are the final counts.
  // Inline for the sake of direct_read().
  template <typename Deliver>
  [[gnu::always_inline]] void read(const Deliver& deliver) {
    if (!reads_directly_) {
      refresh();
    } else if (const u64* words = counters_->fetch_single(); is_exact(words)) {
      const u64 time = words[Counters::running_word] - zero_[0].running;
      words += Counters::first_value_word;
      for (std::size_t i = 0, size = zero_.size(); i < size; ++i) {
        deliver(i, Reading{words[i] - zero_[i].value, 0, time, time});
      }
      return;
    } else {
      refresh_from(words);
    }
    deliver_latest(deliver);
  }

  // Reads, and resets at the same instant, so that no event falls between two intervals.
  template <typename Deliver>
  void take(const Deliver& deliver) {
    require_running("accumulate");
    refresh();
    deliver_latest(deliver);
    zero_ = latest_;
  }

 private:
  enum class State { fresh, running, stopped };

  bool is_exact(const u64* words) const {
    return words != nullptr && words[Counters::enabled_word] - zero_[0].enabled ==
                                   words[Counters::running_word] - zero_[0].running;
  }

  template <typename Deliver>
  void deliver_latest(const Deliver& deliver) const {
    for (std::size_t i = 0; i < quantities_.size(); ++i) {
      deliver(i, layout_.evaluate(i, since_zero_, follows_tasks_));
    }
  }

  void require_running(std::string_view action) const;
  void require_stopped(std::string_view action) const;
  void replace(std::vector<Quantity> quantities, Layout layout);
  void fetch_latest();
  void refresh();
  void refresh_from(const u64* words);
  void subtract_zero();

  bool reads_directly_ = false;
  bool follows_tasks_ = false;
  bool may_miss_threads_ = false;
  State state_ = State::fresh;
  std::optional<Counters> counters_;
  // The kernel's own reset leaves the times, and the counts of children that have exited.
  std::vector<RawCount> zero_;
  std::vector<RawCount> latest_;
  std::vector<RawCount> since_zero_;
  std::vector<Quantity> quantities_;
  Layout layout_;
  Scope scope_;
};

}  // namespace addrtop::counting
