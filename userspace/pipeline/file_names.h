#pragma once

#include <set>
#include <unordered_map>

#include "pipeline/file_origin.h"
#include "symbols/kernel_addresses.h"

namespace addrtop {

// Brings what names need to the time at which they need it, while a file is read. A JIT may write
// its symbols long after the samples. And perf leaves some things on the host that we would store:
// kernel symbols, perf maps and, in a pipe, build ids.
class FileNames final : public Stage {
 public:
  FileNames(const InputFile& input, const RunInfo& info, Sink& next);

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;

 private:
  void bring_forward_jit_symbols();
  void read_perf_map(u32 pid);
  std::optional<KernelSymbol> kernel_symbol(u64 address);

  Sink& next_;
  FileOrigin origin_;
  bool has_looked_ahead_ = false;
  u64 symbols_to_skip_ = 0;
  std::set<u32> processes_with_symbols_;
  std::unordered_map<u32, u64> program_starts_;
  std::optional<u64> kernel_text_start_;  // if the kernel is the one that runs here
  std::optional<Kallsyms> kallsyms_;
  KernelAddresses kernel_addresses_;
};

}  // namespace addrtop
