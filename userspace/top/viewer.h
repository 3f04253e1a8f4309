#pragma once

#include "top/feed.h"
#include "top/terminal.h"
#include "top/view_state.h"

namespace addrtop::top {

// Shows what is fed, and follows the keys.
class Viewer {
 public:
  struct Surroundings {
    std::function<bool()> stop_was_asked;
    std::function<std::vector<Message>()> messages;
  };

  // `state` keeps the user's choices from one source to the next.
  Viewer(const Setup& setup, Feed& feed, ViewState& state, Surroundings surroundings);

  // Runs until the user quits or switches the source, a signal asks to stop, the feeding fails, or
  // a capture ends. In the last case it returns the final ranking, so that a short run leaves
  // something to read.
  std::string run(Terminal& terminal, const std::atomic<bool>& has_failed);

 private:
  void take_news();
  [[nodiscard]] Scene scene() const;
  void press(int key);
  void type(int key);
  void go_back();
  void toggle(ViewState::Page page);
  void open_row();
  void enter();
  [[nodiscard]] std::optional<std::string> name_in_row(Field key) const;
  void ask(Question question);
  void take_answer();
  void move(long rows);
  void step(long snapshots);
  void toggle_pause();
  void group(std::size_t number);
  void sort_next();
  void change_threshold(bool raises);
  void switch_source();
  void save();

  const Setup& setup_;
  bool is_file_;
  Feed& feed_;
  Surroundings surroundings_;
  History history_;
  ViewState& state_;
  Size size_;
  u64 wanted_ = 0;  // the number of the moment to show, or one that is still to come
  u64 next_play_ = 0;
  std::size_t asked_at_ = 0;  // how many moments there had been
  u64 next_question_ = 0;
  bool is_done_ = false;
};

}  // namespace addrtop::top
