#include <malloc.h>

#include "capture/bpf/kernel_pipeline.h"
#include "cli/capture_run.h"
#include "cli/command_output.h"
#include "cli/file_run.h"
#include "cli/flag_values.h"
#include "cli/flags.h"
#include "cli/messages.h"
#include "cli/top_run.h"
#include "run/stop_signals.h"
#include "views/summary.h"

namespace addrtop::cli {
namespace {

using top::Setup;

bool can_draw(const Options& options) {
  if (!options.format.is_text() || ::isatty(STDOUT_FILENO) == 0) return false;
  top::adopt_locale();
  const std::string obstacle = top::Terminal::obstacle();
  if (!obstacle.empty()) say(obstacle + ", so frames are printed as with --batch");
  return obstacle.empty();
}

void check_top_flags(const Options& options) {
  if (contains(options.keys, Field::time))
    throw usage_error("top has no key 'time': each frame is one interval", "drop it from --by");
  if (options.interval.value_or(ns_per_second) < 1'000'000)
    throw usage_error("--interval: top takes none below 1ms", "give one such as 500ms or 2s");
  if (options.inputs.empty()) return;
  if (!options.capture_flag.empty()) {
    throw usage_error(fmt::format("-i reads a file, and {} is for sampling", options.capture_flag),
                      "drop one of them; --filter chooses among a file's samples");
  }
  if (options.inputs.size() > 1)
    throw usage_error("top reads one file", "merge several with 'addrtop report'");
}

Setup setup_for(const Options& options, const RunInfo& info, Setup::Origin origin) {
  Setup setup{origin, info, info.target, {}, options.sort, options.top, options.duration, {}};
  if (origin != Setup::Origin::file && info.aggregated)
    setup.kernel_row_span = std::exchange(setup.info.aggregated, {})->interval;
  Fields keys = options.keys;
  if (keys.empty() && setup.info.aggregated) keys = setup.info.aggregated->keys;
  std::erase(keys, Field::time);
  if (keys.empty()) keys = {Field::object, Field::function};
  setup.grouping = grouping_for(options, std::move(keys), setup.info);
  if (options.sort == SortBy::latency && !setup.has_latency()) {
    throw usage_error(fmt::format("--sort latency: source {} has no latency", info.source),
                      "sort by samples, or use a source that has one, such as --source faults");
  }
  return setup;
}

int top_of_file(const Options& options, bool draws) {
  FileRun file(options.inputs[0], options.filter);
  Setup setup = setup_for(options, file.info(), Setup::Origin::file);
  setup.subject = file.name();
  Grouping needed = setup.grouping;
  needed.keys.push_back(Field::time);
  file.require(needed);
  say(describe_source(file.info()));

  TopRun run(setup, file.supply());
  const Producer read = [&file](Sink& sink) { file.read_into(sink, false); };
  if (draws) {
    stop_signals::catch_them();
    const HeldMessages held;
    top::Feed feed(setup, top::Terminal::wake);
    feed.threshold = file.filter().threshold().latency;
    top::ViewState state;
    run.show(feed, state, read, [&file] { file.hang_up(); });
  } else {
    run.print(options.format, read);
  }
  return 0;
}

// At low rates, waking up is most of what top costs. Emptying the kernel's tables takes two.
u64 checkpoint_period_for(const Setup& setup) {
  constexpr u64 usual = Session::usual_checkpoint_period;
  return setup.kernel_row_span ? usual : std::clamp(setup.grouping.interval / 3, usual, 7 * usual);
}

// A live run or a replay. On the screen it is a series of captures, since a key switches the
// source.
class LiveTop {
 public:
  LiveTop(const Options& options, bool draws)
      : first_options_(options), options_(options), draws_(draws), capture_(options) {}

  int run() {
    std::array<int, 3> streams{-1, -1, -1};
    if (draws_ && !options_.target.command.empty()) streams = command_output_.emplace().streams();
    open(streams);
    return capture_.conclude([this] {
      std::optional<HeldMessages> held;
      capture_.start();
      if (command_output_)
        say("until the screen closes, the command writes to " + command_output_->path());
      if (draws_) held.emplace();
      const u64 started = now();
      do {
        sample();
      } while (state_.switches_source && switch_source(now() - started));
    });
  }

 private:
  void open(const std::array<int, 3>& streams = {-1, -1, -1}) {
    suit_capture_to_top(options_, capture_.live(), capture_.options());
    capture_.open(!options_.format.is_text(), streams);
    // Loading the BPF programs took megabytes that are free again.
    ::malloc_trim(0);
  }

  void sample() {
    const Setup setup = setup_for(options_, capture_.info(),
                                  options_.replay ? Setup::Origin::replay : Setup::Origin::live);
    Supply supply = capture_.source().supply();
    // Without BPF, a threshold that the user sets later needs the filter, even an empty one.
    if (capture_.kernel() == nullptr) supply.filter = &capture_.source().filter();
    TopRun top_run(setup, supply);
    const Producer produce = [&](Sink& entry) {
      capture_.run_into(entry, checkpoint_period_for(setup));
    };
    if (!draws_) return top_run.print(options_.format, produce);
    top::Feed feed(setup, top::Terminal::wake);
    feed.threshold = capture_.source().filter().threshold().latency;
    if (capture_.kernel() != nullptr) capture_.kernel()->follow_threshold(feed.threshold);
    top_run.show(feed, state_, produce, [this] {
      capture_.stop();
      if (command_output_ && !state_.switches_source) command_output_->release();
    });
  }

  // Returns false if the run is over anyway.
  bool switch_source(u64 elapsed) {
    if (stop_signals::stop_was_asked() || capture_.command_has_ended() ||
        elapsed >= first_options_.duration.value_or(end_of_time))
      return false;
    const auto restart = [&](Options options) {
      if (first_options_.duration) options.duration = *first_options_.duration - elapsed;
      options_ = std::move(options);
      capture_.plan_another(options_);
      open();
      capture_.start();
    };
    const Options before = options_;
    try {
      const bool had_faults = source_of(capture_.info()).measure == Measure::faults;
      restart(is_switched_ ? first_options_ : with_other_source(first_options_, had_faults));
      if (had_faults && source_of(capture_.info()).measure == Measure::faults)
        throw failure("on this host only page faults can answer the filter", "drop the filter");
      is_switched_ = !is_switched_;
    } catch (const Error& error) {
      restart(before);
      state_.notice = fmt::format("Not switched: {}", error.what());
    }
    return true;
  }

  const Options& first_options_;
  Options options_;
  bool draws_;
  bool is_switched_ = false;
  std::optional<CommandOutput> command_output_;
  CaptureRun capture_;
  top::ViewState state_;
};

int run_top(const Options& options, bool is_batch) {
  check_top_flags(options);
  if (!options.inputs.empty()) return top_of_file(options, !is_batch && can_draw(options));
  const Options targeted = with_default_target(options);
  // Otherwise one large block, such as the kernel's BTF, makes malloc hoard all that is freed
  // later.
  ::mallopt(M_MMAP_THRESHOLD, 256 << 10);
  return LiveTop(targeted, !is_batch && can_draw(options)).run();
}

}  // namespace

Subcommand top_subcommand() {
  const auto is_batch = std::make_shared<bool>(false);
  const FlagGroup view{"View",
                       {keys_flag("The keys of 'addrtop report' to begin with (object,function)"),
                        {"--sort", "ORDER", "samples (the default) or latency",
                         [](Options& options, Text text) {
                           options.sort = choice<SortBy>(
                               text, {{"samples", SortBy::samples}, {"latency", SortBy::latency}});
                         }},
                        {"--top", "N", "Show this many rows (20 with --batch); 0 shows all",
                         [](Options& options, Text text) { options.top = count(text, 0); }},
                        interval_flag("The length of a frame (1s)"),
                        bucket_flag(),
                        {"--batch", "", "Print each frame instead of drawing, as off a terminal",
                         [=](Options&, Text) { *is_batch = true; }},
                        format_flag(),
                        input_flag("Step through a recording or perf.data; - is a pipe")}};
  FlagGroup source = source_flags();
  source.flags.push_back(budget_flag("none"));
  return {"top",
          "Rank memory live, as htop ranks processes (the default)",
          "  sudo addrtop\n"
          "  addrtop top -p 4242 --by line\n"
          "  addrtop top --min-latency 100us -- ./app\n"
          "  addrtop top -i addrtop.data\n"
          "  sudo addrtop top --batch --format json --interval 5s",
          {target_flags(), view, filter_flags(), source, extra_flags()},
          [=](const Options& options) { return run_top(options, *is_batch); },
          true};
}

}  // namespace addrtop::cli
