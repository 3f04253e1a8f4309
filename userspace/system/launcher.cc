#include "system/launcher.h"

#include <fmt/format.h>

#include <charconv>
#include <cstdlib>

#include "model/error.h"

namespace addrtop {
namespace {

// An unset variable is empty. These only label a run, so a program with file capabilities may
// believe them too.
std::string_view launcher_text(const char* variable) {
  const char* value = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): nobody sets any
  return value != nullptr ? value : "";
}

Error impossible_rank(const std::string& cause, const char* variable) {
  return failure(cause, fmt::format("if no launcher has set it, unset {}", variable));
}

std::optional<u64> launcher_number(const char* variable) {
  const std::string_view text = launcher_text(variable);
  if (text.empty()) return {};
  u32 number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc() && end == text.data() + text.size()) return number;
  throw impossible_rank(fmt::format("{} is '{}', which is not a whole number", variable, text),
                        variable);
}

// `count_variable` is null for a launcher that does not tell how many ranks there are.
JobPlace place_from(const char* rank_variable, const char* count_variable,
                    std::initializer_list<const char*> id_variables) {
  JobPlace place{launcher_number(rank_variable)};
  if (!place.rank) return {};
  if (count_variable != nullptr) place.ranks = launcher_number(count_variable);
  if (place.ranks && *place.rank >= *place.ranks) {
    throw impossible_rank(fmt::format("{} is {}, but {} is only {}", rank_variable, *place.rank,
                                      count_variable, *place.ranks),
                          rank_variable);
  }
  for (const char* variable : id_variables) {
    if (const std::string_view part = launcher_text(variable); !part.empty())
      place.id.append(place.id.empty() ? "" : ".").append(part);
  }
  return place;
}

// A batch script has SLURM_PROCID too, but is no step. A step with one task or with a terminal is
// how people get a shell on a node.
JobPlace place_in_slurm_step() {
  if (launcher_number("SLURM_STEP_NUM_TASKS").value_or(0) < 2 ||
      !launcher_text("SLURM_PTY_PORT").empty())
    return {};
  return place_from("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", {"SLURM_JOB_ID", "SLURM_STEP_ID"});
}

}  // namespace

// Slurm comes last: under mpirun, its variables describe the daemon that srun started on the node.
JobPlace own_job_place() {
  if (!launcher_text("OMPI_COMM_WORLD_RANK").empty()) {
    // Open MPI 4 makes its namespace of the host and a pid, which repeat in containers.
    return place_from("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                      {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"});
  }
  // With PMI-2, srun repeats its own numbers in these.
  const bool repeats_slurm = !launcher_text("PMI_JOBID").empty() &&
                             !launcher_text("PMI_SIZE").empty() &&
                             launcher_text("PMI_SIZE") == launcher_text("SLURM_STEP_NUM_TASKS");
  if (!launcher_text("PMI_RANK").empty() && !repeats_slurm)
    return place_from("PMI_RANK", "PMI_SIZE", {"PMI_JOBID", "SLURM_JOB_ID"});
  if (!launcher_text("PMIX_RANK").empty() &&
      !launcher_text("PMIX_NAMESPACE").starts_with("slurm.pmix."))
    return place_from("PMIX_RANK", nullptr, {"PMIX_NAMESPACE"});
  return place_in_slurm_step();
}

}  // namespace addrtop
