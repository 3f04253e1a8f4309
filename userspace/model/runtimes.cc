#include "model/runtimes.h"

#include "model/text.h"

namespace addrtop {

Runtime Runtimes::of(u32 pid) {
  // A process with more mappings than this has long loaded its runtime.
  constexpr std::size_t few_mappings = 256;
  Sample of_process{};
  of_process.pid = pid;
  const AddressSpace& space = processes_.mappings(pid);
  const Known present{pid, processes_.exec_count(of_process), std::min(space.size(), few_mappings)};
  Known& known = known_[pid % known_.size()];
  if (known.pid == pid && known.exec_count == present.exec_count &&
      (known.runtime != Runtime::other || known.mappings == present.mappings))
    return known.runtime;
  known = present;
  space.for_each([&](const Mapping& mapping) {
    const std::string_view file = file_name_of(processes_.names().text(mapping.name));
    const std::string_view word = file.substr(0, file.find(' '));  // without "(deleted)"
    if (word == "libjvm.so") known.runtime = Runtime::java;
    if (word == "node" || word == "nodejs" || word.starts_with("libnode.so"))
      known.runtime = Runtime::node;
  });
  return known.runtime;
}

}  // namespace addrtop
