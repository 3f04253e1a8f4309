#pragma once

#include <linux/perf_event.h>

#include <bitset>
#include <map>
#include <string>
#include <string_view>

#include "model/run.h"
#include "system/output.h"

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

// What stands before and after the records of a perf.data file. An event's id is its index plus 1.
class PerfHeader {
 public:
  // Leaves room at the start of `output`.
  PerfHeader(const RunInfo& info, Output& output);

  // The id that perf.data gives to a sample's `event`.
  [[nodiscard]] u64 id_of(u8 event) const { return std::min<u64>(event + 1, names_.size()); }
  // Writes the event as a watchpoint, which is how perf.data says that an ip follows its access.
  void note_watchpoint(u8 event) { is_watchpoint_.set(id_of(event) - 1); }
  // Returns false if the path has another already.
  bool add_build_id(const std::string& path, const std::string& id, bool is_kernel);

  // Writes the header, after the last record. All events have the fields of `layout`.
  void finish(const perf_event_attr& layout);

 private:
  struct BuildId {
    std::string id;
    bool is_kernel;
  };

  [[nodiscard]] perf_event_attr attr_of(std::size_t event, perf_event_attr layout) const;
  [[nodiscard]] std::map<u64, std::string> features(const perf_event_attr& layout) const;

  const RunInfo& info_;
  Output& output_;
  std::vector<std::string> names_;
  std::bitset<256> is_watchpoint_;
  std::map<std::string, BuildId> build_ids_;
  u64 data_start_;
};

}  // namespace addrtop
