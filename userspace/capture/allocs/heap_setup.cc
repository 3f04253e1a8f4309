#include "capture/allocs/heap_setup.h"

#include <fmt/format.h>

#include "capture/allocs/heap_stage.h"
#include "model/units.h"

namespace addrtop {
namespace {

// Returns whether any process has an allocator.
bool probe_target(allocs::ProbedProcesses& probed, const Target& target, const Command* command) {
  if (target.kind() == Target::Kind::command) {
    auto files = allocs::mapped_code_files(command->pid());
    std::ranges::move(allocs::coming_code_files(command->pid()), std::back_inserter(files));
    return probed.add(command->pid(), files);
  }
  // Those that were named come before their descendants.
  std::vector<u32> pids = target.processes();
  std::stable_partition(pids.begin(), pids.end(),
                        [&target](u32 pid) { return std::ranges::count(target.ids(), pid) != 0; });
  bool has_any = false;
  for (const u32 pid : pids) has_any |= probed.add(pid, allocs::mapped_code_files(pid));
  return has_any;
}

}  // namespace

void check_allocation_request(const SourcePlan& plan, const Target& target) {
  if (target.kind() != Target::Kind::command && target.ids().empty()) {
    throw usage_error(
        fmt::format("--allocs slows every process that it probes, and so does not take {}",
                    target.description()),
        "name processes with -p, or start a command");
  }
  if (plan.uses(Driver::spe)) {
    throw usage_error("--allocs cannot put its events in order with SPE's, which has another clock",
                      "use --source timer or faults");
  }
  if (plan.path != Path::bpf) {
    throw usage_error("--allocs needs BPF, and this run takes the mmap path",
                      "run as root, without --path mmap; 'addrtop doctor' says whether this kernel "
                      "has the bpf path");
  }
}

std::unique_ptr<CaptureStage> make_heap_stage(const Target& target, const Command* command,
                                              const CaptureOptions& options, const RunInfo& info,
                                              Sink& next) {
  auto stage = std::make_unique<allocs::HeapStage>(options, info,
                                                   target.kind() == Target::Kind::command, next);
  allocs::ProbedProcesses& probed = stage->probed();
  if (!probe_target(probed, target, command)) {
    throw failure(
        fmt::format("--allocs finds no malloc and free in {}", target.description()),
        "a static program needs its symbols; for one that manages its own heap, drop --allocs");
  }
  const u64 limit = options.allocations->cost_limit;
  probed.calibrate();
  options.notify(as_warning(fmt::format(
      "--allocs adds about {} to each malloc and free of any size, which can make a "
      "program "
      "many times slower; {}",
      format_time(probed.hit_cost() * 3 / 2),
      limit < 100
          ? fmt::format("it stops above {}% of the target's CPU time{} (--allocs-limit)", limit,
                        target.kind() == Target::Kind::command
                            ? ", after an allowance for its start-up"
                            : "")
          : "it has no limit")));
  return stage;
}

}  // namespace addrtop
