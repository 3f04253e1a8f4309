// Timers, and the host's CPUs, caches and NUMA nodes. host.h has the details.
#ifndef ADDRTOP_HOST_HPP
#define ADDRTOP_HOST_HPP

#include <addrtop/host.h>

#include <addrtop/base.hpp>
#include <chrono>
#include <optional>

namespace addrtop {
inline namespace v1 {

inline std::chrono::nanoseconds real_time() noexcept {
  return std::chrono::nanoseconds(addrtop_real_ns());
}
inline std::chrono::nanoseconds thread_time() noexcept {
  return std::chrono::nanoseconds(addrtop_thread_ns());
}
inline std::chrono::nanoseconds process_time() noexcept {
  return std::chrono::nanoseconds(addrtop_process_ns());
}

inline addrtop_host describe_host() {
  auto host = detail::sized<addrtop_host>();
  detail::check(addrtop_describe_host(&host));
  return host;
}

inline std::vector<addrtop_cpu> list_cpus() { return detail::list<addrtop_cpu>(addrtop_list_cpus); }

inline std::vector<addrtop_cache> list_caches(std::uint32_t cpu) {
  return detail::list<addrtop_cache>(
      [cpu](auto... array) { return addrtop_list_caches(cpu, array...); });
}

inline std::vector<addrtop_node> list_nodes() {
  return detail::list<addrtop_node>(addrtop_list_nodes);
}

inline std::uint32_t node_distance(std::uint32_t from, std::uint32_t to) {
  std::uint32_t distance = 0;
  detail::check(addrtop_node_distance(from, to, &distance));
  return distance;
}

// Nothing for a page that has no memory of its own yet.
inline std::optional<std::uint32_t> node_of_address(const void* address) {
  std::uint32_t node = 0;
  const addrtop_status status = addrtop_node_of_address(address, &node);
  if (status == ADDRTOP_ERROR_NOT_FOUND) return std::nullopt;
  detail::check(status);
  return node;
}

}  // namespace v1
}  // namespace addrtop

#endif
