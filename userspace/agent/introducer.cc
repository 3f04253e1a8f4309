#include "agent/introducer.h"

namespace addrtop::agent {

void Introducer::pass(SampleBatch batch, Sink& sink) {
  const ProcessTable& table = roster_.table();
  const Sample* previous = nullptr;
  for (const Sample* sample : batch) {
    if (previous == nullptr) introduce(kernel_pid, *sample, sink);
    if (previous == nullptr || previous->pid != sample->pid) introduce(sample->pid, *sample, sink);
    if (previous == nullptr || previous->cgroup != sample->cgroup) {
      const auto name = table.cgroup_name(*sample);
      if (name && cgroups_.insert(sample->cgroup).second) {
        sink.on_process_event({.kind = ProcessEvent::Kind::cgroup,
                               .inode = sample->cgroup,
                               .name = std::string(table.names().text(*name))});
      }
    }
    previous = sample;
  }
  sink.on_samples(batch);
}

void Introducer::introduce(u32 pid, const Sample& sample, Sink& sink) {
  const u64 life = roster_.life_of(pid);
  if (life == 0) return;
  Known& known = processes_[pid];
  if (known.is_in_piece && known.life == life) return;
  // Time 0 would reach back to the samples of the pid's earlier program.
  const u64 time = known.life == 0 ? 0 : sample.time;
  if (known.life != 0 && known.life != life)
    sink.on_process_event({.kind = ProcessEvent::Kind::exec, .time = time, .pid = pid, .tid = pid});
  known = {life, true};
  roster_.describe(pid, time, [&sink](const ProcessEvent& event) { sink.on_process_event(event); });
}

void Introducer::pass(const ProcessEvent& event, Sink& sink) {
  const auto known = processes_.find(event.pid);
  if (event.kind != ProcessEvent::Kind::cgroup && known != processes_.end() &&
      known->second.is_in_piece && known->second.life == roster_.life_of(event.pid)) {
    sink.on_process_event(event);
  }
}

void Introducer::begin_next_piece() {
  std::erase_if(processes_, [](const auto& entry) { return !entry.second.is_in_piece; });
  for (auto& entry : processes_) entry.second.is_in_piece = false;
  cgroups_.clear();
}

void Introducer::forget() {
  processes_.clear();
  cgroups_.clear();
}

}  // namespace addrtop::agent
