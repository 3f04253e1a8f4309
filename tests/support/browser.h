#pragma once

#include "support/addrtop.h"

#define NEEDS_CHROMIUM() \
  SKIP_UNLESS(test::shell("command -v chromium").status == 0, "chromium is not installed")

namespace test {

// A page in Chromium, with a real keyboard, mouse and window, driven through the DevTools pipe. Its
// files go to the current folder. An error in a script, or anything on the console, throws.
class Browser {
 public:
  explicit Browser(const std::string& page, int width = 1366, int height = 700);
  Browser(const Browser&) = delete;
  Browser& operator=(const Browser&) = delete;
  ~Browser();

  // Runs `script` as the body of a function once the page has settled, and returns its result. It
  // can use all(selector), texts(selector), named(selector, text), isInView(element) and tip(),
  // which is null while no tip shows.
  json ask(const std::string& script);

  // `element` is an expression like those of ask(). It is scrolled into view if need be.
  void point_at(const std::string& element);
  void click(const std::string& element);
  // `key` is as in KeyboardEvent.key.
  void press(const std::string& key);
  // Replaces the text of the field that has the focus.
  void type(const std::string& text);

 private:
  json call(const std::string& method, const json& parameters);
  json next_message();
  void send_mouse(const std::string& type, const std::string& button);

  int socket_ = -1;
  std::optional<Process> chromium_;
  std::string unread_;
  std::string session_;
  int last_id_ = 0;
  double x_ = 0;  // of the pointer
  double y_ = 0;
};

inline json ask_browser(const std::string& page, const std::string& script) {
  return Browser(page).ask(script);
}

}  // namespace test
