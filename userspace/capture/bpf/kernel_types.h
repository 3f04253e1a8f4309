#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/integers.h"

struct btf;

namespace addrtop {

// The part of the kernel's type information that some BPF objects mention. Given all of it, libbpf
// copies megabytes and searches them once for each type, which takes longer than all else in a
// run's start-up.
struct KernelTypes {
  std::string btf;                 // in the raw format
  std::optional<u32> rdonly_cast;  // the id of that kfunc, which Linux 6.1 lacks
  u32 event_context = 0;           // the id of bpf_perf_event_data_kern
  u32 task = 0;                    // the id of task_struct
  // What the sampler's programs need, and this kernel does not have.
  std::vector<std::string_view> missing;
  bool prepares_samples = false;  // it completes a sample before a program runs
};

// Throws std::system_error if the kernel's cannot be read.
KernelTypes kernel_types_for(std::initializer_list<const btf*> objects);

// Leaves libbpf something to read in `memory_file`, an empty memfd. Throws likewise.
void store_kernel_types(const KernelTypes& types, int memory_file);

}  // namespace addrtop
