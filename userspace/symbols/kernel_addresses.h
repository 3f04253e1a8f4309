#pragma once

#include <functional>

#include "model/sink.h"
#include "symbols/kallsyms.h"
#include "symbols/symbol_map.h"

namespace addrtop {

// Whether the kernel shows this process its addresses, as kptr_restrict and CAP_SYSLOG decide.
bool may_see_kernel_addresses();

// Collects the kernel addresses of samples, and announces the symbol of each once. Whoever reads
// the samples later may not be allowed to look them up.
class KernelAddresses {
 public:
  using LookUp = std::function<std::optional<KernelSymbol>(u64)>;

  void notice(const Sample& sample) {
    if (is_kernel_address(sample.ip | sample.addr) || sample.extra_words != 0) notice_all(sample);
  }

  [[nodiscard]] bool has_new() const { return !new_.empty(); }
  void drop_new() { new_.clear(); }
  void announce(const LookUp& look_up, Sink& sink);
  // Modules and BPF programs pass their addresses on, so their symbols are looked up again from
  // `time` on.
  void forget_unloadable(u64 time);
  [[nodiscard]] bool knows_unloadable() const { return !unloadable_.empty(); }

 private:
  struct Wanted {
    u64 address;
    bool is_data;
  };

  void notice_all(const Sample& sample);
  void note(Wanted wanted);
  u64& place_of(u64 address) { return noted_[at_mix(0, address) % noted_.size()]; }

  std::array<u64, 2048> noted_{};  // addresses, and the pages of data that have no symbols
  std::vector<Wanted> new_;
  SymbolMap announced_;
  std::vector<u64> unloadable_;
  u64 forgotten_at_ = 0;
};

}  // namespace addrtop
