#include "pipeline/file_names.h"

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

bool is_running_kernel(const std::string& build_id) {
  return !build_id.empty() &&
         read_text_file("/sys/kernel/notes").value_or("").find(build_id) != std::string::npos;
}

}  // namespace

FileNames::FileNames(const InputFile& input, const RunInfo& info, Sink& next)
    : Stage(next), next_(next), origin_(input, info) {}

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

  if (origin_.can_identify(event)) {
    ProcessEvent mapping = event;
    origin_.identify(mapping);
    Stage::on_process_event(mapping);
  } else {
    Stage::on_process_event(event);
  }

  // perf writes the address of _text in the place of the file offset.
  if (origin_.is_from_perf() && event.name == "[kernel.kallsyms]_text" && event.file_offset != 0 &&
      is_running_kernel(event.build_id)) {
    kernel_text_start_ = event.file_offset;
  }
  if (!maps_generated_code(event)) return;
  if (!origin_.is_from_perf() && !std::exchange(has_looked_ahead_, true))
    bring_forward_jit_symbols();
  if (origin_.is_from_this_host() && origin_.path() &&
      processes_with_symbols_.insert(event.pid).second)
    read_perf_map(event.pid);
}

void FileNames::bring_forward_jit_symbols() {
  const auto& path = origin_.path();
  if (!path) return;
  JitSymbolPicker picker([this](const ProcessEvent& symbol) {
    ++symbols_to_skip_;
    processes_with_symbols_.insert(symbol.pid);
    Stage::on_process_event(symbol);
  });
  InputFile again(*path);
  open_reader(again)->read(picker);
}

// A process that has run since before the file was finished is the one that was sampled, and may
// have been asked for its map afterwards, as a JVM can be. Of one that is gone, we would have
// stored the map; for perf's file it is one from this boot that was there by the end.
void FileNames::read_perf_map(u32 pid) {
  rings::UniqueFd file;
  const auto place = PerfMapPlace::of_living(pid);
  const bool is_running = place && place->process_start() <= origin_.written_at();
  if (is_running) {
    file = place->open();
  } else if (origin_.is_from_perf() && boot_wall_time() < origin_.written_at()) {
    file = PerfMapPlace::of_gone(pid, boot_wall_time()).open(origin_.written_at());
  }
  std::vector<ProcessEvent> symbols;
  PerfMapReader(pid, program_starts_[pid]).read(file, end_of_time, !is_running, symbols);
  for (const ProcessEvent& symbol : symbols) {
    if (symbol.time != end_of_time) Stage::on_process_event(symbol);
  }
}

// Each boot moves the kernel as a whole, but may load other modules.
std::optional<KernelSymbol> FileNames::kernel_symbol(u64 address) {
  if (!kallsyms_) kallsyms_.emplace(read_text_file("/proc/kallsyms").value_or(""));
  const u64 shift = kallsyms_->text_start() - kernel_text_start_.value();
  auto symbol = kallsyms_->find(address + shift);
  const bool is_this_boot = shift == 0 && origin_.written_at() > boot_wall_time();
  if (!symbol || (symbol->can_be_unloaded && !is_this_boot)) return {};
  symbol->start -= shift;
  symbol->end -= shift;
  return symbol;
}

}  // namespace addrtop
