#include "capture/bpf/name_probes.h"

#include "bpf/name_probes.h"

#include <bpf/bpf.h>
#include <name_probes_bpf.skel.h>

#include <atomic>
#include <mutex>

#include "capture/bpf/kernel_support.h"
#include "capture/bpf/optional_probes.h"
#include "model/text.h"
#include "model/units.h"

namespace addrtop {
namespace {

// A probe has one place for its answer, and the thread that finds the kernel's types asks too.
std::mutex probe_mutex;
constexpr std::size_t most_lasting_symbols = 4096;

bool load_name_probes(name_probes_bpf* skeleton) {
  if (skeleton == nullptr) return false;
  set_own_namespace(*skeleton->rodata);
  if (name_probes_bpf__load(skeleton) != 0 || skeleton->bss == nullptr) return false;
  skeleton->links.note_exit = bpf_program__attach(skeleton->progs.note_exit);
  return true;
}

// Returns whether the program ran, and returned 0.
bool run_probe(const bpf_program* program, std::initializer_list<u64> arguments) {
  bpf_test_run_opts run{};
  run.sz = sizeof run;
  run.ctx_in = arguments.begin();
  run.ctx_size_in = static_cast<u32>(arguments.size() * sizeof(u64));
  return bpf_prog_test_run_opts(bpf_program__fd(program), &run) == 0 && run.retval == 0;
}

}  // namespace

NameProbes::NameProbes(bool are_wanted) : skeleton_(nullptr, name_probes_bpf__destroy) {
  if (!are_wanted || obstacle_to_bpf_path()) return;
  const QuietLibbpf quiet;
  skeleton_.reset(name_probes_bpf__open());
  if (!load_name_probes(skeleton_.get())) skeleton_.reset();
}

std::optional<KernelSymbol> NameProbes::kernel_symbol(u64 address) {
  const std::lock_guard lock(probe_mutex);
  if (const auto known = lasting_symbols_.upper_bound(address);
      known != lasting_symbols_.end() && known->second.start <= address)
    return known->second;
  if (!skeleton_ || !run_probe(skeleton_->progs.find_symbol, {address})) return {};
  const auto parts = split_at(skeleton_->bss->symbol_text, "+/ ");
  const auto offset = parts.size() >= 3 ? parse_integer(parts[1]) : std::nullopt;
  const auto size = offset ? parse_integer(parts[2]) : std::nullopt;
  if (!size || *offset >= *size) return {};
  KernelSymbol symbol{address - *offset, address - *offset + *size, std::string(parts[0]),
                      parts.size() > 3 || parts[0].starts_with("bpf_prog_")};
  if (lasting_symbols_.size() == most_lasting_symbols) lasting_symbols_.clear();
  // BPF's trampolines come and go too, and have no module in their names.
  if (!symbol.can_be_unloaded && !symbol.name.starts_with("bpf_"))
    lasting_symbols_.emplace(symbol.end, symbol);
  return symbol;
}

std::vector<u8> NameProbes::kernel_code(u64 address, u64 size) {
  std::vector<u8> code;
  while (skeleton_ && code.size() < size) {
    const u64 part = std::min<u64>(size - code.size(), AT_KERNEL_CODE_SIZE);
    const std::lock_guard lock(probe_mutex);
    if (!run_probe(skeleton_->progs.read_code, {address + code.size(), part})) break;
    code.insert(code.end(), skeleton_->bss->kernel_code, skeleton_->bss->kernel_code + part);
  }
  return code;
}

std::optional<u64> NameProbes::take_last_stack_pointer(u32 pid, u32 tid) {
  if (!skeleton_) return {};
  at_exited_thread& thread = skeleton_->bss->exited_threads[tid % AT_EXITED_THREADS];
  u64 ids = u64{pid} << 32 | tid;
  if (std::atomic_ref(thread.ids).load() != ids) return {};
  const u64 stack_pointer = std::atomic_ref(thread.stack_pointer).load();
  if (!std::atomic_ref(thread.ids).compare_exchange_strong(ids, 0)) return {};
  return stack_pointer;
}

}  // namespace addrtop
