#include "top/feed.h"

namespace addrtop::top {

Feed::Feed(const Setup& setup, std::function<void()> wake)
    : is_file_(setup.origin == Setup::Origin::file),
      is_live_(setup.origin == Setup::Origin::live),
      wake_(std::move(wake)) {}

template <typename Condition>
void Feed::serve_until(std::unique_lock<std::mutex>& lock, Consultant& consultant,
                       Condition is_met) {
  for (;;) {
    viewer_moved_.wait(lock, [&] { return is_met() || question_; });
    if (!question_ || has_left_) return;
    lock.unlock();
    serve(consultant);
    lock.lock();
  }
}

void Feed::serve(Consultant& consultant) {
  std::unique_lock lock(mutex_);
  const std::optional<Question> question = std::exchange(question_, {});
  if (!question) return;
  lock.unlock();
  Answer answer = consultant.answer(*question);
  lock.lock();
  answer_ = std::move(answer);
  wake_();
}

void Feed::publish(Moment moment, Consultant& consultant) {
  std::unique_lock lock(mutex_);
  if (is_file_) {
    serve_until(lock, consultant,
                [this] { return has_left_ || count_ == 0 || count_ - 1 <= looked_at_; });
    if (has_left_) throw ViewerLeft();
  }
  moment.number = count_++;
  bytes_ += moment.snapshot->bytes();
  moments_.push_back(std::move(moment));
  forget_oldest();
  has_news_ = true;
  wake_();
}

void Feed::forget_oldest() {
  const std::size_t most_moments = is_file_ ? 3600 : 200;
  const std::size_t most_bytes = std::size_t{is_file_ ? 256U : 2U} << 20;
  const auto holds_too_much = [&] {
    const u64 snapshots = count_ - first_with_snapshot_;
    return snapshots > most_moments || (snapshots > trend_snapshots + 1 && bytes_ > most_bytes);
  };
  for (; holds_too_much(); ++first_with_snapshot_) {
    auto& snapshot = moments_[first_with_snapshot_ - moments_.front().number].snapshot;
    bytes_ -= snapshot->bytes();
    snapshot.reset();
  }
  if (moments_.size() > most_moments) moments_.pop_front();
}

void Feed::end(Consultant& consultant) {
  std::unique_lock lock(mutex_);
  has_news_ = has_ended_ = true;
  wake_();
  if (!is_live_) serve_until(lock, consultant, [this] { return has_left_; });
}

void Feed::update(History& history) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(has_news_, false)) return;
  history.moments.assign(moments_.begin(), moments_.end());
  history.has_ended = has_ended_;
}

void Feed::look_at(u64 number) {
  const std::lock_guard lock(mutex_);
  looked_at_ = number;
  viewer_moved_.notify_one();
}

void Feed::ask(Question question) {
  const std::lock_guard lock(mutex_);
  question_ = std::move(question);
  viewer_moved_.notify_one();
}

std::optional<Answer> Feed::take_answer() {
  const std::lock_guard lock(mutex_);
  return std::exchange(answer_, {});
}

void Feed::leave() {
  const std::lock_guard lock(mutex_);
  has_left_ = true;
  viewer_moved_.notify_one();
}

}  // namespace addrtop::top
