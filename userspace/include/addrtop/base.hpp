// What all parts of the C++ interface share. It is inline over the C functions, so it suits any
// compiler and standard library, and follows the rules in base.h.
#ifndef ADDRTOP_BASE_HPP
#define ADDRTOP_BASE_HPP

#if __cplusplus < 202002L
#error "addrtop's C++ headers need -std=c++20; <addrtop/addrtop.h> works with older versions"
#endif

#include <addrtop/base.h>

#include <cstdint>
#include <stdexcept>
#include <string_view>
#include <utility>
#include <vector>

namespace addrtop {
inline namespace v1 {

// How every call fails. what() gives the cause and the fix.
class Error : public std::runtime_error {
 public:
  Error(addrtop_status code, const char* message) : std::runtime_error(message), code_(code) {}

  [[nodiscard]] addrtop_status code() const noexcept { return code_; }

 private:
  addrtop_status code_;
};

namespace detail {

inline void check(addrtop_status status) {
  if (status != ADDRTOP_OK) throw Error(status, addrtop_last_error());
}

template <typename Struct>
Struct sized() {
  Struct value{};
  value.size = sizeof value;
  return value;
}

// All that fill(array, capacity, &count) has, even if that grows between the calls.
template <typename Struct, typename Fill>
std::vector<Struct> list(const Fill& fill) {
  std::vector<Struct> items;
  for (std::size_t count = 0;;) {
    check(fill(items.data(), items.size(), &count));
    const bool had_room = count <= items.size();
    items.resize(count, sized<Struct>());
    if (had_room) return items;
  }
}

}  // namespace detail

inline std::string_view version() noexcept { return addrtop_version(); }

// Who is measured.
class Target {
 public:
  using Ids = std::vector<std::uint32_t>;

  // The one that makes the handle.
  static Target this_thread() { return {ADDRTOP_TARGET_THREADS, {}}; }
  static Target threads(Ids tids) { return {ADDRTOP_TARGET_THREADS, std::move(tids)}; }
  // These two include present and future threads and children.
  static Target this_process() { return {ADDRTOP_TARGET_PROCESSES, {}}; }
  static Target processes(Ids pids) { return {ADDRTOP_TARGET_PROCESSES, std::move(pids)}; }
  static Target cpus(Ids numbers) { return {ADDRTOP_TARGET_CPUS, std::move(numbers)}; }
  static Target system() { return {ADDRTOP_TARGET_CPUS, {}}; }

  // It points into this object.
  [[nodiscard]] addrtop_target to_c() const {
    auto target = detail::sized<addrtop_target>();
    target.kind = kind_;
    target.ids = ids_.data();
    target.id_count = ids_.size();
    return target;
  }

 private:
  Target(std::uint32_t kind, Ids ids) : kind_(kind), ids_(std::move(ids)) {}

  std::uint32_t kind_;
  Ids ids_;
};

}  // namespace v1
}  // namespace addrtop

#endif
