#include "cli/report_diff.h"

#include <filesystem>
#include <fstream>
#include <map>

#include "binary/file_witness.h"
#include "binary/mapped_file.h"
#include "cli/flag_values.h"
#include "cli/messages.h"
#include "cli/report_destination.h"
#include "cli/report_flags.h"
#include "formats/job_folder.h"
#include "formats/recording/layout.h"
#include "html/diff_page.h"
#include "views/summary.h"

namespace addrtop::cli {
namespace {

constexpr int status_of_regression = 3;

double tolerated_share(Text text) {
  if (trim(text) == "0" || trim(text) == "0%") return 0;
  return require(parse_percentage(text), text, "a percentage", "give one up to 100%, such as 5%");
}

// The folder of a job, or of `perf record --threads`, is one recording too.
bool is_one_recording(const std::filesystem::path& path) {
  if (is_job_folder(path)) return true;
  std::error_code unreadable;
  const bool is_folder = std::filesystem::is_directory(path, unreadable);
  const std::filesystem::path file = is_folder ? path / "data" : path;
  if (!std::filesystem::is_regular_file(file, unreadable)) return false;
  std::string start(recording::file_magic.size(), '\0');
  std::ifstream in(file, std::ios::binary);
  // A file that cannot be opened may well be a run, and reading it tells the user what is wrong.
  if (!in) return true;
  in.read(start.data(), std::ssize(start));
  return start == perf::file_magic || (!is_folder && start == recording::file_magic);
}

// The recordings in a folder. Those that a later one has replaced may be of another build.
std::vector<std::string> runs_in_folder(const std::string& folder) {
  std::vector<std::string> runs;
  std::error_code error;
  for (std::filesystem::directory_iterator each(folder, error), end; !error && each != end;
       each.increment(error)) {
    const std::string name = each->path().filename();
    if (!name.starts_with('.') && !name.ends_with(".old") && is_one_recording(each->path()))
      runs.push_back(each->path());
  }
  if (error)
    throw failure(fmt::format("cannot list {}: {}", folder, error.message()), "check the path");
  if (runs.empty())
    throw usage_error(folder + " holds no recording", "record into it with -o, once for each run");
  std::ranges::sort(runs);
  return runs;
}

std::vector<std::string> runs_of_side(std::span<const std::string> paths) {
  std::vector<std::string> runs;
  std::error_code missing;
  for (const std::string& path : paths) {
    const bool holds_runs = std::filesystem::is_directory(path, missing) && !is_one_recording(path);
    for (const std::string& run : holds_runs ? runs_in_folder(path) : std::vector{path}) {
      if (std::ranges::any_of(runs, [&](const std::string& earlier) {
            return std::filesystem::equivalent(earlier, run, missing);
          })) {
        throw usage_error(run + " is twice on one side, which would hide how much runs vary",
                          "name each run once");
      }
      runs.push_back(run);
    }
  }
  return runs;
}

// The runs of the old or the new side. Only the first stays open, since each holds its own DWARF.
class ComparedSide {
 public:
  ComparedSide(std::span<const std::string> paths, const FilterRequest& filter)
      : paths_(runs_of_side(paths)) {
    for (const std::string& path : paths_) {
      const RunInfo& info = inputs_.emplace_back(std::span(&path, 1), filter).info();
      if (const std::string why = why_incomparable(inputs_.front().info(), info); !why.empty()) {
        throw usage_error(
            fmt::format("{} and {} are not runs of one kind: {}", paths_[0], path, why),
            "record all runs of a side with the same flags");
      }
    }
  }

  [[nodiscard]] const std::vector<std::string>& paths() const { return paths_; }
  [[nodiscard]] const RunInfo& info() const { return inputs_.front().info(); }

  void read(const ReportRequest& request, bool is_new, DiffMaker& maker) {
    auto input = inputs_.begin();
    for (const std::string& path : paths_) {
      NameSources names;
      const FileWitness witness([&names](const FoundFile& found) {
        if (found.part == binary_cache::Part::binary)
          names.builds[std::string(file_name_of(plain_path(found.identity.path)))].insert(
              found.identity.id);
      });
      Report report = input->read(request);
      names.gaps = input->name_gaps();
      maker.add(is_new, path, report, names);
      advice_.push_back(list_advice(report));
      if (first_) {
        report = {};
        input = inputs_.erase(input);
      } else {
        first_ = std::move(report);
        ++input;
      }
    }
  }

  // These two are there after read().
  [[nodiscard]] const Report& first() const { return first_.value(); }
  [[nodiscard]] const std::vector<std::vector<Advice>>& advice() const { return advice_; }

 private:
  std::vector<std::string> paths_;
  std::list<ReportInputs> inputs_;
  std::optional<Report> first_;
  std::vector<std::vector<Advice>> advice_;  // by run
};

void check_diff_flags(const DiffFlags& flags) {
  if (flags.compared.empty()) {
    throw usage_error("--against, --noise and --fail-above are for a comparison",
                      "add --diff, as in: --diff old.data new.data");
  }
  if (flags.against.empty() && flags.compared.size() != 2) {
    throw usage_error("--diff compares two files or folders",
                      "name them, as in: --diff old.data new.data; or for several runs: "
                      "--diff a1 a2 a3 --against b1 b2 b3");
  }
}

void check_diff_keys(const Fields& keys) {
  for (const Field key : keys) {
    if (!is_local_to_run(key) && key != Field::time) continue;
    throw usage_error(
        fmt::format("--diff compares by name, and the key {} means something only within one run",
                    name_of(key)),
        "use keys such as object, member, function, srcline, mapping or comm");
  }
}

// What the format has no place for goes to standard error.
void say_rest_of_diff(const Diff& diff, const AdviceChanges& advice, const Format& format) {
  std::map<std::string, std::vector<std::string_view>> paths_by_warning;
  for (const std::span<const DiffRun> side : {diff.runs_before, diff.runs_after}) {
    for (const DiffRun& run : side) {
      if (format.is_rows()) {
        say(fmt::format("{}: {}, {}", run.path, describe_source(run.info),
                        describe_totals(run.outcome.totals)));
      }
      for (const std::string& warning : list_warnings(run.outcome))
        paths_by_warning[warning].push_back(run.path);
    }
  }
  for (const auto& [warning, paths] : paths_by_warning)
    say(as_warning(fmt::format("{}: {}", fmt::join(paths, ", "), warning)));
  if (!format.is_text() && !diff.unjudged_because.empty())
    say(as_warning("no change is judged, since " + diff.unjudged_because));
  if (!format.is_rows()) return;
  for (const std::string& sentence : describe_advice_changes(advice)) say("advice " + sentence);
}

// A comparison that cannot be judged must not pass for a good one.
int status_for_growth(const Diff& diff, double most_growth) {
  if (!diff.is_comparable()) {
    throw failure("--fail-above cannot judge the two sides, since " + diff.incomparable_because,
                  "record both with the same flags");
  }
  if (!diff.unjudged_because.empty()) {
    throw failure("--fail-above cannot judge, since " + diff.unjudged_because,
                  "record it again; 'addrtop export --format archive' keeps a run with its names");
  }
  // A target that failed to start has grown by nothing.
  for (const DiffRun& run : diff.runs_after) {
    if (run.outcome.totals.seen() != 0) continue;
    throw failure(fmt::format("--fail-above cannot judge, since {} has no samples", run.path),
                  "check that its target ran");
  }
  constexpr std::size_t most_named = 10;
  const bool fails = std::ranges::any_of(diff.grown, &DiffRow::is_significant);
  std::size_t count = 0;
  for (const DiffRow& row : diff.grown) {
    if (row.is_significant != fails || ++count > most_named) continue;
    say(fmt::format("{} {:g}%: {}", fails ? "regression above" : "may be noise, though above",
                    100 * most_growth, describe_growth(diff, row)));
  }
  if (count > most_named) say(fmt::format("and {} more rows", count - most_named));
  if (!fails && count != 0) say("more runs on each side would tell, or --noise on a quiet host");
  return fails ? status_of_regression : 0;
}

}  // namespace

FlagGroup diff_flags(const std::shared_ptr<DiffFlags>& flags) {
  return {"Comparing",
          {{"--diff", "OLD NEW", "Show what got hotter and colder between two files or folders",
            [flags](Options&, Text text) { flags->compared.push_back(text); }, true},
           {"--against", "NEW", "The new runs; all those of --diff are then old",
            [flags](Options&, Text text) { flags->against.push_back(text); }, true},
           {"--noise", "PERCENT", "How much two single runs may differ without any change (50%)",
            [flags](Options&, Text text) { flags->noise = tolerated_share(text); }},
           {"--fail-above", "PERCENT",
            "Exit with 3 if a row or the total grew significantly, by this much of the old total",
            [flags](Options&, Text text) { flags->most_growth = tolerated_share(text); }}}};
}

int compare_files(const Options& options, const ReportFlags& flags) {
  const DiffFlags& asked = flags.diff;
  check_diff_flags(asked);
  const std::span<const std::string> compared = asked.compared;
  const bool is_pair = asked.against.empty();
  ComparedSide before(is_pair ? compared.first(1) : compared, options.filter);
  ComparedSide after(is_pair ? compared.last(1) : std::span(asked.against), options.filter);
  ReportRequest request =
      request_for(options, flags, before.info().aggregated ? before.info() : after.info());
  check_diff_keys(request.grouping.keys);
  request.has_pictures = false;
  const std::size_t top = std::exchange(request.top, 0);

  std::vector<std::string> paths = before.paths();
  paths.insert(paths.end(), after.paths().begin(), after.paths().end());
  Destination destination(options.format, flags.output, paths);
  DiffMaker maker;
  before.read(request, false, maker);
  after.read(request, true, maker);
  const Diff diff =
      maker.diff(before.first(), after.first(), {top, asked.noise, asked.most_growth});
  // A side without its names also lacks the advice that they lead to.
  const AdviceChanges advice = diff.unjudged_because.empty() && diff.is_comparable()
                                   ? compare_advice(before.advice(), after.advice())
                                   : AdviceChanges{};
  try {
    if (options.format.is_page()) {
      destination.output().text() = html_diff(diff, advice);
    } else {
      print_diff(diff, advice, options.format, destination.output());
    }
    destination.finish();
  } catch (const OutputClosed&) {
    // A reader such as `head` must not turn a regression into a success.
    if (!asked.most_growth) throw;
  }
  say_rest_of_diff(diff, advice, options.format);
  return asked.most_growth ? status_for_growth(diff, *asked.most_growth) : 0;
}

}  // namespace addrtop::cli
