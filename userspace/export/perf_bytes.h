#pragma once

#include <linux/perf_event.h>

#include <string>
#include <string_view>

#include "model/integers.h"

namespace addrtop {

// Builds the parts of a perf.data file.
class PerfBytes {
 public:
  template <typename... Values>
  PerfBytes& put(const Values&... values) {
    (bytes_.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
    return *this;
  }

  PerfBytes& put_padded(std::string_view bytes, std::size_t size) {
    bytes_.append(bytes.substr(0, size)).append(size - std::min(size, bytes.size()), '\0');
    return *this;
  }

  // Puts a name as records have it: with a NUL, and filled up to a whole word.
  PerfBytes& put_name(std::string_view text) {
    text = text.substr(0, longest_name);
    return put_padded(text, padded_size(text));
  }

  // Puts a text as the header's sections have it: after its length.
  PerfBytes& put_text(std::string_view text) {
    return put(static_cast<u32>(padded_size(text))).put_padded(text, padded_size(text));
  }

  PerfBytes& begin_record(u32 type, u32 misc) {
    record_start_ = bytes_.size();
    return put(perf_event_header{type, static_cast<u16>(misc), 0});
  }

  void end_record() {
    const auto size = static_cast<u16>(bytes_.size() - record_start_);
    bytes_.replace(record_start_ + offsetof(perf_event_header, size), sizeof size,
                   reinterpret_cast<const char*>(&size), sizeof size);
  }

  [[nodiscard]] std::string_view bytes() const { return bytes_; }
  void clear() { bytes_.clear(); }

 private:
  static constexpr std::size_t longest_name = 4095;

  static std::size_t padded_size(std::string_view text) { return (text.size() + 8) / 8 * 8; }

  std::string bytes_;
  std::size_t record_start_ = 0;
};

}  // namespace addrtop
