#pragma once

#include <fmt/format.h>

#include "model/text.h"
#include "views/ellipsis.h"
#include "views/output.h"

namespace addrtop {

// Streams JSON, so that a million rows never exist as a tree.
class JsonWriter {
 public:
  explicit JsonWriter(std::string& out) : out_(out) {}
  // This one also sends on long lists as they grow.
  explicit JsonWriter(Output& output) : out_(output.text()), output_(&output) {}

  // For a document of bounded size: longer texts are shortened, and lists of texts are cut.
  void limit_texts(std::size_t width, std::size_t count) {
    text_width_ = width;
    text_count_ = count;
  }
  [[nodiscard]] bool has_cut_texts() const { return has_cut_texts_; }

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
    if (cell.text.size() <= text_width_) return append_cell(out_, cell, Format::json);
    has_cut_texts_ = true;
    append_json_string(out_, shorten_name(cell.text, text_width_));
  }

  void add_number(std::string_view key, std::optional<u64> number) {
    add(key, number_cell(number));
  }
  void add_text(std::string_view key, std::string_view text) { add(key, text_cell(text)); }
  void add_boolean(std::string_view key, bool value) {
    add(key, {Cell::Kind::boolean, value ? 1U : 0U});
  }

  void add_fraction(std::string_view key, std::optional<double> value) {
    if (!value) return add(key, {});
    begin_value(key);
    fmt::format_to(std::back_inserter(out_), "{:.6g}", *value);
  }

  void add_texts(std::string_view key, std::span<const std::string> texts) {
    open(key, '[');
    has_cut_texts_ = has_cut_texts_ || texts.size() > text_count_;
    for (const std::string& text : texts.first(std::min(texts.size(), text_count_)))
      add_text({}, text);
    close(']');
  }

  void add_numbers(std::string_view key, std::span<const u32> numbers) {
    open(key, '[');
    for (const u32 number : numbers) add_number({}, number);
    close(']');
  }

  // An array with one object for each of `rows`, whose members `add_members(row)` adds.
  template <typename Rows, typename AddMembers>
  void add_objects(std::string_view key, const Rows& rows, AddMembers add_members) {
    open(key, '[');
    for (const auto& row : rows) {
      open({}, '{');
      add_members(row);
      close('}');
      if (output_ != nullptr) output_->flush_if_large();
    }
    close(']');
  }

 private:
  void begin_value(std::string_view key) {
    if (!std::exchange(is_first_, false)) out_ += ", ";
    if (!key.empty()) out_.append("\"").append(key).append("\": ");
  }

  std::string& out_;
  Output* output_ = nullptr;
  bool is_first_ = true;
  std::size_t text_width_ = std::string::npos;
  std::size_t text_count_ = std::string::npos;
  bool has_cut_texts_ = false;
};

}  // namespace addrtop
