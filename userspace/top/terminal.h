#pragma once

#include <memory>
#include <optional>

#include "model/integers.h"
#include "top/canvas.h"

namespace addrtop::top {

// Every other key is a byte of its character.
struct Key {
  enum : int {
    enter = 256,
    escape,
    erase_back,
    up,
    down,
    left,
    right,
    page_up,
    page_down,
    home,
    end
  };
};

// The whole screen of standard output, on ncurses. It is given back by the destructor, during
// Ctrl-Z, and when a signal ends the program. There is one at a time, and one thread uses it.
class Terminal {
 public:
  // Why the terminal of standard output cannot be drawn on; empty if it can.
  static std::string obstacle();
  // Ends a wait(). For any thread.
  static void wake();

  // Takes over the screen. The stop signals must have their handler, to which it passes them on.
  Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;
  ~Terminal();

  [[nodiscard]] Size size() const { return size_; }
  void draw(const Lines& lines);
  // Waits for keys, a signal, a wake() or the time `until`. Returns nothing if the terminal has
  // hung up.
  std::optional<std::vector<int>> wait(std::optional<u64> until);

 private:
  struct Curses;

  void choose_styles();
  void measure();
  void suspend();

  std::unique_ptr<Curses> curses_;
  Size size_;
};

}  // namespace addrtop::top
