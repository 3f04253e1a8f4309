#include "pipeline/file_names.h"

#include <sys/mman.h>
#include <sys/utsname.h>

#include "formats/file_reader.h"
#include "model/clock.h"
#include "symbols/perf_map.h"
#include "system/system_files.h"
#include "system/time_namespace.h"

namespace addrtop {
namespace {

bool is_jit_symbol(const ProcessEvent& event) {
  return event.kind == ProcessEvent::Kind::symbol && event.pid != kernel_pid;
}

class JitSymbolPicker final : public Sink {
 public:
  explicit JitSymbolPicker(std::function<void(const ProcessEvent&)> take)
      : take_(std::move(take)) {}

  void on_samples(SampleBatch /*batch*/) override {}
  void on_process_event(const ProcessEvent& event) override {
    if (is_jit_symbol(event)) take_(event);
  }

 private:
  std::function<void(const ProcessEvent&)> take_;
};

bool is_this_host(const HostFacts& host) {
  utsname ours{};
  return ::uname(&ours) == 0 && host.name == ours.nodename;
}

bool is_running_kernel(const std::string& build_id) {
  return !build_id.empty() &&
         read_text_file("/sys/kernel/notes").value_or("").find(build_id) != std::string::npos;
}

}  // namespace

FileNames::FileNames(const InputFile& input, const RunInfo& info, Sink& next)
    : Stage(next),
      next_(next),
      written_at_(now(CLOCK_REALTIME)),
      is_from_perf_(!info.start_wall_time && info.replay_of.empty()),
      is_from_this_host_(info.replay_of.empty() && is_this_host(info.host)) {
  struct stat status {};
  if (::stat(input.name().c_str(), &status) == 0 && S_ISREG(status.st_mode) && input.size()) {
    path_ = input.name();
    written_at_ = nanoseconds_of(status.st_mtim);
  }
}

void FileNames::on_samples(SampleBatch batch) {
  if (kernel_text_start_) {
    for (const Sample* sample : batch) kernel_addresses_.notice(*sample);
    kernel_addresses_.announce([this](u64 address) { return kernel_symbol(address); }, next_);
  }
  Stage::on_samples(batch);
}

void FileNames::on_process_event(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  if (is_jit_symbol(event) && symbols_to_skip_ != 0) {
    --symbols_to_skip_;
    return;
  }
  if (event.kind == Kind::exec || (event.kind == Kind::fork && event.pid != event.parent_pid))
    program_starts_[event.pid] = std::max(program_starts_[event.pid], event.time);

  const bool is_code = event.kind == Kind::mapping && (event.protection & PROT_EXEC) != 0;
  if (is_from_perf_ && is_from_this_host_ && is_code && event.build_id.empty() &&
      event.inode != 0) {
    ProcessEvent mapping = event;
    identify(mapping);
    Stage::on_process_event(mapping);
  } else {
    Stage::on_process_event(event);
  }

  // perf writes the address of _text in the place of the file offset.
  if (is_from_perf_ && event.name == "[kernel.kallsyms]_text" && event.file_offset != 0 &&
      is_running_kernel(event.build_id)) {
    kernel_text_start_ = event.file_offset;
  }
  if (!maps_generated_code(event)) return;
  if (!is_from_perf_ && !std::exchange(has_looked_ahead_, true)) bring_forward_jit_symbols();
  if (is_from_this_host_ && path_ && processes_with_symbols_.insert(event.pid).second)
    read_perf_map(event.pid);
}

void FileNames::bring_forward_jit_symbols() {
  if (!path_) return;
  JitSymbolPicker picker([this](const ProcessEvent& symbol) {
    ++symbols_to_skip_;
    processes_with_symbols_.insert(symbol.pid);
    Stage::on_process_event(symbol);
  });
  InputFile again(*path_);
  open_reader(again)->read(picker);
}

// A process that has run since before the file was finished is the one that was sampled, and may
// have been asked for its map afterwards, as a JVM can be. Of one that is gone, we would have
// stored the map; for perf's file it is one from this boot that was there by the end.
void FileNames::read_perf_map(u32 pid) {
  rings::UniqueFd file;
  const auto place = PerfMapPlace::of_living(pid);
  const bool is_running = place && place->process_start() <= written_at_;
  if (is_running) {
    file = place->open();
  } else if (is_from_perf_ && boot_wall_time() < written_at_) {
    file = PerfMapPlace::of_gone(pid, boot_wall_time()).open(written_at_);
  }
  std::vector<ProcessEvent> symbols;
  PerfMapReader(pid, program_starts_[pid]).read(file, end_of_time, !is_running, symbols);
  for (const ProcessEvent& symbol : symbols) {
    if (symbol.time != end_of_time) Stage::on_process_event(symbol);
  }
}

// A file is the one that was mapped if it has the inode, and has not changed since. A pipe has no
// time of its own, but perf's clock counts from the boot.
void FileNames::identify(ProcessEvent& mapping) {
  build_ids_.identify(mapping, mapping.pid, path_ ? written_at_ : boot_wall_time() + mapping.time);
}

// Each boot moves the kernel as a whole, but may load other modules.
std::optional<KernelSymbol> FileNames::kernel_symbol(u64 address) {
  if (!kallsyms_) kallsyms_.emplace(read_text_file("/proc/kallsyms").value_or(""));
  const u64 shift = kallsyms_->text_start() - kernel_text_start_.value();
  auto symbol = kallsyms_->find(address + shift);
  const bool is_this_boot = shift == 0 && written_at_ > boot_wall_time();
  if (!symbol || (symbol->can_be_unloaded && !is_this_boot)) return {};
  symbol->start -= shift;
  symbol->end -= shift;
  return symbol;
}

}  // namespace addrtop
