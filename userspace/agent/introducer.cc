#include "agent/introducer.h"

#include <utility>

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
  if (is_told(pid) || roster_.life_of(pid) == 0) return;
  const Roster::Listener tell = [&sink](const ProcessEvent& event) {
    sink.on_process_event(event);
  };
  const auto model = model_for(pid);
  if (!is_told(model.value_or(pid))) tell_in_full(model.value_or(pid), sample.time, tell);
  if (!model) return;
  processes_[pid] = {roster_.life_of(pid), true};
  roster_.describe_as_fork(pid, *model, sample.time, tell);
}

void Introducer::tell_in_full(u32 pid, u64 time, const Roster::Listener& tell) {
  const u64 life = roster_.life_of(pid);
  const u64 told_life = std::exchange(processes_[pid], {life, true}).life;
  if (told_life != 0 && told_life != life)
    tell({.kind = ProcessEvent::Kind::exec, .time = time, .pid = pid, .tid = pid});
  // Time 0 would reach back to the samples of the pid's earlier program.
  roster_.describe(pid, told_life == 0 ? 0 : time, tell);
  if (const auto family = family_of(roster_.table().mappings(pid))) models_[*family] = pid;
}

std::optional<u32> Introducer::model_for(u32 pid) const {
  const ProcessTable& table = roster_.table();
  const auto family = family_of(table.mappings(pid));
  if (!family) return {};
  const auto fits = [&](u32 model) {
    return model != pid && roster_.is_running(model) &&
           family_of(table.mappings(model)) == family &&
           resembles(table.mappings(pid), table.mappings(model));
  };
  const u32 parent = roster_.parent_of(pid);
  if (is_told(parent) && fits(parent)) return parent;
  const auto last = models_.find(*family);
  if (last != models_.end() && is_told(last->second) && fits(last->second)) return last->second;
  // A parent is worth telling even without a sample, since it tends to outlive many children.
  return fits(parent) ? std::optional(parent) : std::nullopt;
}

bool Introducer::is_told(u32 pid) const {
  const auto known = processes_.find(pid);
  return known != processes_.end() && known->second.is_in_piece &&
         known->second.life == roster_.life_of(pid);
}

void Introducer::pass(const ProcessEvent& event, Sink& sink) {
  if (event.kind != ProcessEvent::Kind::cgroup && is_told(event.pid)) sink.on_process_event(event);
}

void Introducer::begin_next_piece() {
  std::erase_if(processes_, [](const auto& entry) { return !entry.second.is_in_piece; });
  for (auto& entry : processes_) entry.second.is_in_piece = false;
  models_.clear();
  cgroups_.clear();
}

void Introducer::forget() {
  processes_.clear();
  models_.clear();
  cgroups_.clear();
}

}  // namespace addrtop::agent
