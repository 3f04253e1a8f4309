#pragma once

#include "model/text.h"
#include "system/output.h"
#include "views/format.h"
#include "views/text_table.h"

namespace addrtop {

// Streams JSON, so that a million rows never exist as a tree.
class JsonWriter final : public MemberWriter {
 public:
  explicit JsonWriter(std::string& out) : out_(out) {}
  // With an Output, the writer sends on long lists as they grow.
  explicit JsonWriter(Output& output) : out_(output.text()), output_(&output) {}

  // Bounds the document's size: longer texts are shortened, and lists of texts are cut.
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

  void add(std::string_view key, const Cell& cell) override {
    begin_value(key);
    switch (cell.kind) {
      case Cell::Kind::absent: out_ += "null"; break;
      case Cell::Kind::hex:
        append_cell(out_ += '"', cell);
        out_ += '"';
        break;
      case Cell::Kind::text:
        if (cell.text.size() <= text_width_) return append_json_string(out_, cell.text);
        has_cut_texts_ = true;
        return append_json_string(out_, shorten_name(cell.text, text_width_));
      default: append_cell(out_, cell);
    }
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
