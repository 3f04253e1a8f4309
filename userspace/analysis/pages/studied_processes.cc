#include "analysis/pages/studied_processes.h"

namespace addrtop {

std::optional<StudiedProcess::Reading> StudiedProcess::used() const {
  if (!first || !last || last->usage.cpu_ns <= first->usage.cpu_ns ||
      last->usage.minor_faults < first->usage.minor_faults)
    return {};
  Reading between = *last;
  between.usage.cpu_ns -= first->usage.cpu_ns;
  between.usage.minor_faults -= first->usage.minor_faults;
  between.fault_ns -= first->fault_ns;
  return between;
}

void StudiedProcesses::begin(u32 run, std::string_view input) {
  run_ = run;
  input_ = input;
  latest_.reset();
}

u32 StudiedProcesses::add(const Sample& sample) {
  if (!latest_ || all_[*latest_].pid != sample.pid) {
    Life& life = lives_[key_of(sample.pid)];
    if (!life.number) {
      life.number = static_cast<u32>(all_.size());
      StudiedProcess& process = all_.emplace_back(StudiedProcess{sample.pid, input_});
      if (const auto name = table_.process_name(sample)) process.name = table_.names().text(*name);
      if (life.began_in_run) process.first = StudiedProcess::Reading{};
    }
    latest_ = life.number;
  }
  all_[*latest_].tally.add(sample);
  return *latest_;
}

void StudiedProcesses::follow(const ProcessEvent& event) {
  using Kind = ProcessEvent::Kind;
  if (event.kind == Kind::exec || (event.kind == Kind::fork && event.pid != event.parent_pid)) {
    lives_[key_of(event.pid)] = {.began_in_run = event.time != 0};
    latest_.reset();
  }
  if (event.kind != Kind::usage) return;
  const auto life = lives_.find(key_of(event.pid));
  if (life == lives_.end() || !life->second.number) return;
  StudiedProcess& process = all_[*life->second.number];
  process.last = StudiedProcess::Reading{ProcessUsage::of(event), process.fault_ns};
  if (!process.first) process.first = process.last;
  process.peak_resident = std::max(process.peak_resident.value_or(0), process.last->usage.resident);
}

}  // namespace addrtop
