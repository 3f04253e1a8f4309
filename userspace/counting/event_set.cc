#include "counting/event_set.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/error.h"

namespace addrtop::counting {

void EventSet::require_running(std::string_view action) const {
  if (state_ == State::running) return;
  throw failure(Reason::wrong_order, fmt::format("cannot {} a set that is not running", action),
                "start it first");
}

void EventSet::require_stopped(std::string_view action) const {
  if (state_ != State::running) return;
  throw failure(Reason::wrong_order, fmt::format("cannot {} a set that is running", action),
                "stop it first");
}

void EventSet::prepare_to_add() {
  require_stopped("add to");
  counters_.reset();
}

void EventSet::add(std::vector<Quantity> more) {
  prepare_to_add();
  std::vector<Quantity> all = quantities_;
  for (Quantity& quantity : more) {
    if (std::ranges::count(all, quantity.name, &Quantity::name) != 0) {
      throw usage_error(fmt::format("the set has '{}' already", quantity.name), "add it once");
    }
    all.push_back(std::move(quantity));
  }
  Layout layout(all);
  Counters::try_out(layout, scope_);
  replace(std::move(all), std::move(layout));
}

void EventSet::remove(std::string_view name) {
  require_stopped("remove from");
  std::vector<Quantity> rest = quantities_;
  if (std::erase_if(rest, [name](const Quantity& one) { return one.name == name; }) == 0) {
    throw failure(Reason::not_found, fmt::format("the set has no '{}'", name),
                  "give the name as it was added");
  }
  Layout layout(rest);
  replace(std::move(rest), std::move(layout));
}

void EventSet::replace(std::vector<Quantity> quantities, Layout layout) {
  counters_.reset();
  quantities_ = std::move(quantities);
  layout_ = std::move(layout);
  state_ = State::fresh;
}

void EventSet::start() {
  require_stopped("start");
  if (quantities_.empty()) {
    throw failure(Reason::wrong_order, "cannot start a set without events", "add some first");
  }
  if (!counters_) {
    if (scope_.target && scope_.target->has_ended()) {
      throw failure(Reason::not_found, "the target has exited", "name one that is running");
    }
    counters_.emplace(layout_, scope_);
  }
  follows_tasks_ = counters_->follows_tasks();
  may_miss_threads_ = counters_->may_miss_threads();
  latest_.resize(layout_.events().size());
  fetch_latest();
  // Enabling gives a pinned event that lost its counter another try, from a count that we lack.
  if (std::ranges::any_of(latest_, &RawCount::is_broken)) {
    state_ = State::fresh;
    counters_.emplace(layout_, scope_);
    fetch_latest();
  }
  since_zero_ = zero_ = latest_;
  counters_->enable();
  reads_directly_ = layout_.is_plain() && counters_->is_single_group();
  state_ = State::running;
}

void EventSet::stop() {
  require_running("stop");
  counters_->disable();
  fetch_latest();
  // The next start attaches anew, for the same reason that they ran from their opening.
  if (scope_.follows_children()) counters_.reset();
  reads_directly_ = false;
  state_ = State::stopped;
}

void EventSet::reset() {
  if (state_ == State::running) fetch_latest();
  zero_ = latest_;
}

void EventSet::fetch_latest() {
  std::ranges::fill(latest_, RawCount{});
  counters_->add_to(latest_);
}

void EventSet::refresh() {
  if (state_ == State::fresh) require_running("read");
  if (state_ == State::running) fetch_latest();
  subtract_zero();
}

void EventSet::refresh_from(const u64* words) {
  std::ranges::fill(latest_, RawCount{});
  counters_->add_fetched(words, latest_);
  subtract_zero();
}

void EventSet::subtract_zero() {
  const auto since = [](u64 later, u64 earlier) { return later - std::min(earlier, later); };
  for (std::size_t i = 0; i < latest_.size(); ++i) {
    const RawCount& latest = latest_[i];
    since_zero_[i] = {since(latest.value, zero_[i].value), since(latest.enabled, zero_[i].enabled),
                      since(latest.running, zero_[i].running),
                      latest.is_broken || zero_[i].is_broken};
  }
}

}  // namespace addrtop::counting
