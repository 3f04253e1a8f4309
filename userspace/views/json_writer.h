#pragma once

#include <fmt/format.h>

#include "model/text.h"
#include "views/output.h"

namespace addrtop {

// Streams JSON, so that a million rows never exist as a tree.
class JsonWriter {
 public:
  explicit JsonWriter(std::string& out) : out_(out) {}

  // `bracket` is { or [. Inside an array, and at the top, there is no key.
  void open(std::string_view key, char bracket) {
    begin_value(key);
    out_ += bracket;
    is_first_ = true;
  }

  void close(char bracket) {
    out_ += bracket;
    is_first_ = false;
  }

  void add(std::string_view key, const Cell& cell) {
    begin_value(key);
    append_cell(out_, cell, Format::json);
  }

  void add_number(std::string_view key, std::optional<u64> number) {
    add(key, number_cell(number));
  }
  void add_text(std::string_view key, std::string_view text) { add(key, text_cell(text)); }
  void add_boolean(std::string_view key, bool value) {
    add(key, {Cell::Kind::boolean, value ? 1U : 0U});
  }

  void add_fraction(std::string_view key, double value) {
    begin_value(key);
    fmt::format_to(std::back_inserter(out_), "{:.6g}", value);
  }

  void add_texts(std::string_view key, std::span<const std::string> texts) {
    open(key, '[');
    for (const std::string& text : texts) add_text({}, text);
    close(']');
  }

 private:
  void begin_value(std::string_view key) {
    if (!std::exchange(is_first_, false)) out_ += ", ";
    if (!key.empty()) out_.append("\"").append(key).append("\": ");
  }

  std::string& out_;
  bool is_first_ = true;
};

}  // namespace addrtop
