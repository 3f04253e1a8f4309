#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>

#include "top/inquiry.h"
#include "top/snapshot.h"

namespace addrtop::top {

// The screen's own copy of what has been fed.
struct History {
  std::vector<Moment> moments;
  bool has_ended = false;
};

// Unwinds the reading of a file that nobody looks at any more.
class ViewerLeft : public std::exception {};

// Hands snapshots from the thread that makes them to the screen's, and keeps a bounded history.
class Feed {
 public:
  // `wake` is called when there is news.
  Feed(const Setup& setup, std::function<void()> wake);

  // Adds a moment. For a file, it waits until the screen comes near, and may throw ViewerLeft.
  // `consultant` answers questions meanwhile.
  void publish(Moment moment, Consultant& consultant);
  // For a file or a replay, it then answers questions until the screen has left.
  void end(Consultant& consultant);
  // Answers the screen's question, if it has a new one.
  void serve(Consultant& consultant);

  void update(History& history);
  void look_at(u64 number);
  void ask(Question question);
  std::optional<Answer> take_answer();
  void leave();

  // The least latency to keep, as the user has set it; 0 is none.
  std::atomic<u64> threshold = 0;

 private:
  void forget_oldest();
  template <typename Condition>
  void serve_until(std::unique_lock<std::mutex>& lock, Consultant& consultant, Condition is_met);

  bool is_file_;
  bool is_live_;
  std::function<void()> wake_;
  std::mutex mutex_;
  std::condition_variable viewer_moved_;
  std::deque<Moment> moments_;
  std::optional<Question> question_;
  std::optional<Answer> answer_;
  std::size_t bytes_ = 0;  // of the snapshots
  u64 count_ = 0;
  u64 first_with_snapshot_ = 0;
  u64 looked_at_ = 0;
  bool has_news_ = false;
  bool has_ended_ = false;
  bool has_left_ = false;
};

}  // namespace addrtop::top
