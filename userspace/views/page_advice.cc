#include "views/page_advice.h"

#include <fmt/format.h>

#include "analysis/pages/working_set_report.h"
#include "views/estimate_text.h"
#include "views/wording.h"

namespace addrtop {
namespace {

constexpr std::string_view by_madvise = "call madvise(MADV_HUGEPAGE) on it before its first touch";

std::string heap_step(Allocator allocator, std::string_view mode) {
  if (allocator == Allocator::java) return "start Java with -XX:+UseTransparentHugePages";
  if (allocator == Allocator::node_or_go)
    return "write always to /sys/kernel/mm/transparent_hugepage/enabled, since its runtime cannot "
           "ask for them";
  if (allocator == Allocator::jemalloc)
    return fmt::format("run with MALLOC_CONF=thp:always, or {}", by_madvise);
  if (allocator == Allocator::python && mode != "always") {
    return "run with GLIBC_TUNABLES=glibc.malloc.hugetlb=1 (glibc 2.35 or later) and "
           "PYTHONMALLOC=malloc, without which CPython keeps small objects apart from malloc";
  }
  // In the mode `always`, glibc takes it that there is nothing to ask for.
  if (allocator != Allocator::glibc || mode == "always") return std::string(by_madvise);
  return fmt::format(
      "run with GLIBC_TUNABLES=glibc.malloc.hugetlb=1 (glibc 2.35 or later), or, if it does not "
      "come from malloc, {}",
      by_madvise);
}

std::string huge_page_step(const ScatteredMemory& memory, std::string_view mode) {
  if (memory.backing == Backing::shared) {
    return "reserve them with sysctl vm.nr_hugepages, and map it with MAP_HUGETLB or SHM_HUGETLB, "
           "as PostgreSQL does with huge_pages=on";
  }
  std::string step;
  const bool asks = memory.backing != Backing::heap || memory.allocator != Allocator::node_or_go;
  if (mode == "never" && asks)
    step = "write madvise to /sys/kernel/mm/transparent_hugepage/enabled, then ";
  if (memory.refuses_huge_pages)
    step +=
        "drop the prctl(PR_SET_THP_DISABLE) by which the program or its parent refuses them, then ";
  if (memory.backing == Backing::heap) return step + heap_step(memory.allocator, mode);
  if (memory.backing == Backing::variable)
    return step + fmt::format("align it to 2 MiB and {}", by_madvise);
  return step + fmt::format("move the data to anonymous memory and {}", by_madvise);
}

Advice huge_page_advice(const ScatteredMemory& memory, const HostFacts& host) {
  return {AdviceKind::huge_pages, std::string(memory.object), memory.share,
          fmt::format("Accesses to {} jump about over an estimated {} of small pages, more than a "
                      "TLB covers. To get huge pages, {}.",
                      describe_object(memory.object, memory.process), rough_size(memory.footprint),
                      huge_page_step(memory, host.huge_page_mode))};
}

std::string prefault_step(const FaultCost& cost, std::string_view mode) {
  // CPython takes its large blocks from malloc.
  const bool has_glibc = cost.allocator == Allocator::glibc || cost.allocator == Allocator::python;
  if (!cost.faults_again) {
    std::string step =
        "Bring the memory in at once, with MAP_POPULATE or madvise(MADV_POPULATE_WRITE), or in "
        "huge pages";
    if (has_glibc && mode == "madvise")
      step += ", which GLIBC_TUNABLES=glibc.malloc.hugetlb=1 asks for";
    if (cost.allocator == Allocator::java) step += "; Java has -XX:+AlwaysPreTouch";
    return step;
  }
  std::string step =
      "It gives memory back and faults it in again. Keep and reuse its buffers, or map them with "
      "MAP_POPULATE";
  if (has_glibc) {
    step +=
        "; malloc keeps its memory under "
        "GLIBC_TUNABLES=glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=0x100000000";
  }
  if (cost.allocator == Allocator::jemalloc)
    step += "; jemalloc keeps its memory under MALLOC_CONF=dirty_decay_ms:-1";
  return step;
}

Advice prefault_advice(const FaultCost& cost, const HostFacts& host) {
  const auto in_prose = [](std::string_view name) {
    return shorten_name(name, name_width_in_prose);
  };
  const std::string_view process = cost.process.empty() ? "the program" : cost.process;
  std::string finding =
      fmt::format("Page faults take {}{} of the CPU time of {}",
                  cost.evidence == FaultCost::Evidence::counts ? "an estimated " : "",
                  whole_percent(cost.share_of_cpu_time), process);
  if (cost.evidence == FaultCost::Evidence::counts) finding += ", at a microsecond each";
  if (!cost.function.empty()) finding += ", above all in " + in_prose(cost.function);
  if (!cost.function.empty() && !cost.object.empty()) finding += " on " + in_prose(cost.object);
  std::string_view subject = cost.object.empty() ? cost.function : cost.object;
  if (subject.empty()) subject = process;
  return {AdviceKind::prefault, std::string(subject), cost.share,
          fmt::format("{}. {}.", finding, prefault_step(cost, host.huge_page_mode))};
}

}  // namespace

std::string describe_object(std::string_view object, std::string_view process) {
  const std::string name = shorten_name(object, name_width_in_prose);
  return process.empty() ? name : fmt::format("{} of '{}'", name, process);
}

void advise_on_pages(const Report& report, std::vector<Advice>& advice) {
  if (!report.working_set) return;
  for (const ScatteredMemory& memory : report.working_set->scattered) {
    const bool has_no_step =
        memory.backing == Backing::heap && memory.allocator == Allocator::node_or_go &&
        report.info.host.huge_page_mode == "always" && !memory.refuses_huge_pages;
    if (!has_no_step) advice.push_back(huge_page_advice(memory, report.info.host));
  }
  for (const FaultCost& cost : report.working_set->fault_costs)
    advice.push_back(prefault_advice(cost, report.info.host));
}

}  // namespace addrtop
