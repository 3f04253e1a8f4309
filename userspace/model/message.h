#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace addrtop {

// Something that a run tells its user while it goes on. Any text makes a plain one.
struct Message {
  Message(std::string words) : text(std::move(words)) {}
  Message(std::string_view words) : text(words) {}
  Message(const char* words) : text(words) {}

  [[nodiscard]] std::string shown() const { return is_warning ? "warning: " + text : text; }

  std::string text;
  bool is_warning = false;
};

inline Message as_warning(Message message) {
  message.is_warning = true;
  return message;
}

using Notify = std::function<void(const Message&)>;

}  // namespace addrtop
