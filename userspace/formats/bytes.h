#pragma once

#include <bit>
#include <cstring>
#include <span>
#include <stdexcept>
#include <string_view>
#include <utility>
#include <vector>

#include "model/integers.h"

namespace addrtop {

static_assert(std::endian::native == std::endian::little, "files are read and written in place");

using Bytes = std::span<const std::byte>;

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// Bytes that are not what their format says. A reader decides how much of the file that costs.
class Malformed : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Reads values from bytes. Every read is checked, and throws Malformed past the end.
class ByteReader {
 public:
  explicit ByteReader(Bytes bytes) : rest_(bytes) {}

  [[nodiscard]] bool empty() const { return rest_.empty(); }
  [[nodiscard]] Bytes rest() const { return rest_; }

  Bytes take(u64 size) {
    if (size > rest_.size()) end_too_early();
    const Bytes taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  Bytes take_array(u64 count, std::size_t item_size) {
    return take(count > rest_.size() ? count : count * item_size);
  }

  template <typename T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  u64 varint() {
    u64 value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const auto byte = read<u8>();
      value |= u64{byte & 0x7fU} << shift;
      if (byte < 0x80) return value;
    }
    throw Malformed("a number is too long");
  }

  // Reads a varint, then that many bytes.
  Bytes sized() { return take(varint()); }

  // Reads the text up to the first NUL of the next `size` bytes.
  std::string_view padded_text(u64 size) {
    const std::string_view text = as_text(take(size));
    return text.substr(0, text.find('\0'));
  }

 private:
  // Apart, so that each read is small enough to be inlined.
  [[noreturn, gnu::cold, gnu::noinline]] static void end_too_early() {
    throw Malformed("a record ends too early");
  }

  Bytes rest_;
};

class ByteWriter {
 public:
  [[nodiscard]] Bytes bytes() const { return bytes_; }
  [[nodiscard]] std::size_t size() const { return bytes_.size(); }
  void clear() { bytes_.clear(); }

  void append(Bytes bytes) { bytes_.insert(bytes_.end(), bytes.begin(), bytes.end()); }

  void varint(u64 value) {
    for (; value >= 0x80; value >>= 7) bytes_.push_back(static_cast<std::byte>(value | 0x80));
    bytes_.push_back(static_cast<std::byte>(value));
  }

  void sized(Bytes bytes) {
    varint(bytes.size());
    append(bytes);
  }

 private:
  std::vector<std::byte> bytes_;
};

}  // namespace addrtop
