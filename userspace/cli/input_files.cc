#include "cli/input_files.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <filesystem>

#include "formats/job_folder.h"
#include "model/clock.h"
#include "model/error.h"
#include "model/units.h"

namespace addrtop::cli {
namespace {

ListedFile list_file(const std::string& path, const FilterRequest& filter,
                     const BranchRequest& branches, bool is_one_of_several) {
  auto file = std::make_unique<FileRun>(path, filter, branches);
  ListedFile listed{path, file->name(), file->info(), std::move(file)};
  std::error_code missing;
  if (is_one_of_several && path != "-" && std::filesystem::is_regular_file(listed.name, missing))
    listed.open.reset();
  return listed;
}

bool are_of_one_job(const ListedFile& one, const ListedFile& other) {
  return one.info.job.id == other.info.job.id && one.info.job.ranks == other.info.job.ranks;
}

// A rank that was killed at its start may leave an unreadable file, which must not cost the others.
std::vector<ListedFile> readable_ranks_in(const std::string& folder, const FilterRequest& filter,
                                          Outcome& outcome) {
  std::vector<ListedFile> files;
  std::exception_ptr last_failure;
  for (const std::string& path : recordings_of_job(folder)) {
    try {
      files.push_back(list_file(path, filter, {}, true));
    } catch (const Error& error) {
      if (error.kind() == Error::Kind::usage) throw;
      last_failure = std::current_exception();
      outcome.complete = false;
      outcome.warnings.push_back(fmt::format("{}, so it is left out", error.what()));
    }
  }
  if (last_failure && files.empty()) std::rethrow_exception(last_failure);
  return files;
}

// MPICH gives its jobs no id, or only that of Slurm's allocation.
bool has_own_id(const JobPlace& job) {
  return job.id.find_first_not_of("0123456789") != std::string::npos;
}

// The wall time at which a file was last written; 0 if it is missing.
u64 end_of_file(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return 0;
  return nanoseconds_of(status.st_mtim);
}

u64 start_of(const ListedFile& file) { return file.info.start_wall_time.value_or(0); }

// The wall times of the run that was the last to end, among those whose files `files` replaced.
struct ReplacedRun {
  u64 start = 0;
  u64 end = 0;

  explicit ReplacedRun(const std::vector<ListedFile>& files) {
    std::string path;
    for (const ListedFile& file : files) {
      const u64 its_end = end_of_file(file.path + ".old");
      // A time after its successor's start is that of a copy.
      if (its_end <= end || its_end > start_of(file)) continue;
      end = its_end;
      path = file.path + ".old";
    }
    try {
      if (end != 0) start = start_of(list_file(path, {}, {}, true));
    } catch (const Error&) {
      end = 0;
    }
  }

  // A rank that records twice in one job can begin its second file as early, but then its first
  // is of the same time as this run.
  [[nodiscard]] bool was_beside(const ListedFile& file) const {
    return start_of(file) < end && end_of_file(file.path + ".old") < start;
  }
};

// Nothing older tells the jobs of old files apart. But the ranks of an MPI program overlap in time.
void doubt_early_old_files(const std::vector<ListedFile>& files, u64 latest_start,
                           Outcome& outcome) {
  const auto early = std::ranges::find_if(files, [latest_start](const ListedFile& file) {
    return file.path.ends_with(".old") && end_of_file(file.path) < latest_start;
  });
  if (early == files.end()) return;
  outcome.warnings.push_back(fmt::format(
      "{} had ended before another rank began, and may be of an earlier job", early->name));
}

// An earlier job's file stays in place if the rank that should replace it never starts.
void keep_latest_job(std::vector<ListedFile>& files, const std::string& folder, Outcome& outcome) {
  const auto latest = std::ranges::max_element(files, {}, start_of);
  if (latest == files.end()) throw failure(folder + " was emptied just now", "run it again");
  const ListedFile kept{latest->path, latest->name, latest->info, nullptr};
  std::optional<ReplacedRun> replaced;
  if (!has_own_id(kept.info.job)) replaced.emplace(files);
  const std::size_t stale = std::erase_if(files, [&](const ListedFile& file) {
    return !are_of_one_job(file, kept) || (replaced && replaced->was_beside(file));
  });
  if (replaced) doubt_early_old_files(files, start_of(kept), outcome);
  if (stale == 0) return;
  outcome.warnings.push_back(fmt::format("{} also holds {} of an earlier job, left out here",
                                         folder,
                                         stale == 1 ? "a file" : format_count(stale) + " files"));
}

// `files` are of one job, in the order of their ranks.
void tell_of_missing_ranks(const std::vector<ListedFile>& files, Outcome& outcome) {
  u64 present = 0;
  u64 next = 0;
  std::optional<u64> first_missing;
  for (const ListedFile& file : files) {
    const u64 rank = file.info.job.rank.value();
    if (rank < next) continue;
    if (rank > next && !first_missing) first_missing = next;
    next = rank + 1;
    ++present;
  }
  const u64 ranks = std::max(next, files[0].info.job.ranks.value_or(0));
  if (present >= ranks) return;
  outcome.complete = false;
  outcome.warnings.push_back(fmt::format(
      "only {} of the job's {} ranks have a file, and the first without one is rank {}; if the "
      "nodes do not share the folder, copy their files into one",
      format_count(present), format_count(ranks), first_missing.value_or(next)));
}

}  // namespace

InputFiles list_input_files(std::span<const std::string> paths, const FilterRequest& filter,
                            const BranchRequest& branches) {
  InputFiles inputs;
  std::vector<ListedFile>& files = inputs.files;
  bool has_job_folder = false;
  for (const std::string& path : paths) {
    if (path == "-" || !is_job_folder(path)) {
      files.push_back(list_file(path, filter, branches, paths.size() > 1));
      continue;
    }
    has_job_folder = true;
    std::vector<ListedFile> ranks = readable_ranks_in(path, filter, inputs.outcome);
    keep_latest_job(ranks, path, inputs.outcome);
    for (ListedFile& rank : ranks) files.push_back(std::move(rank));
  }
  const auto rank_of = [](const ListedFile& file) { return file.info.job.rank; };
  inputs.are_ranks =
      std::ranges::all_of(files, [&](const ListedFile& file) { return rank_of(file).has_value(); });
  if (!inputs.are_ranks) return inputs;
  std::ranges::stable_sort(files, {}, rank_of);
  if (!std::ranges::all_of(
          files, [&](const ListedFile& file) { return are_of_one_job(file, files[0]); })) {
    inputs.outcome.warnings.emplace_back(
        "the files come from several jobs, whose ranks add up by their numbers");
  } else if (has_job_folder) {
    tell_of_missing_ranks(files, inputs.outcome);
  }
  return inputs;
}

}  // namespace addrtop::cli
