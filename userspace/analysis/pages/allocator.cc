#include "analysis/pages/allocator.h"

#include "model/text.h"

namespace addrtop {

Allocator allocator_of(u32 pid, const ProcessTable& processes) {
  // A later one takes the place of those before it.
  static constexpr auto libraries = std::to_array<std::pair<std::string_view, Allocator>>({
      {"libc.so.6", Allocator::glibc},
      {"python3", Allocator::python},
      {"libpython3", Allocator::python},
      {"libtcmalloc", Allocator::unknown},
      {"libmimalloc", Allocator::unknown},
      {"libjemalloc", Allocator::jemalloc},
      {"libjvm.so", Allocator::java},
      {"libnode.so", Allocator::node_or_go},
  });
  constexpr u64 start_of_go_heap = u64{0xc0} << 32;
  if (processes.mapping_at(pid, start_of_go_heap) != nullptr) return Allocator::node_or_go;
  std::optional<std::size_t> found;
  processes.mappings(pid).for_each([&](const Mapping& mapping) {
    const std::string_view file = file_name_of(processes.names().text(mapping.name));
    if (file == "node") found = libraries.size() - 1;
    for (std::size_t i = found.value_or(0); i < libraries.size(); ++i) {
      if (file.starts_with(libraries[i].first)) found = i;
    }
  });
  return found ? libraries[*found].second : Allocator::unknown;
}

}  // namespace addrtop
