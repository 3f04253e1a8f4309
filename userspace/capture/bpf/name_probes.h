#pragma once

#include <map>
#include <memory>
#include <vector>

#include "symbols/kallsyms.h"

struct name_probes_bpf;

namespace addrtop {

// What BPF can tell about names. Without the right to load it, nothing.
class NameProbes {
 public:
  explicit NameProbes(bool are_wanted = true);

  [[nodiscard]] bool is_loaded() const { return skeleton_ != nullptr; }

  // A look-up takes at most one system call, where reading all of /proc/kallsyms takes a tenth of a
  // second.
  std::optional<KernelSymbol> kernel_symbol(u64 address);
  // The kernel's code as it runs, with its patches. It is cut short where it cannot be read.
  std::vector<u8> kernel_code(u64 address, u64 size);
  // An exited thread's stack pointer can be taken once, and only soon after the exit.
  std::optional<u64> take_last_stack_pointer(u32 pid, u32 tid);

 private:
  std::unique_ptr<name_probes_bpf, void (*)(name_probes_bpf*)> skeleton_;
  // Symbols that were found and cannot be unloaded, by their ends. The kernel's own search is slow,
  // and each new instruction asks again for its function and for those to which that jumps.
  std::map<u64, KernelSymbol> lasting_symbols_;
};

}  // namespace addrtop
