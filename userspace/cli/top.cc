#include <malloc.h>

#include <future>

#include "cli/capture_run.h"
#include "cli/command_output.h"
#include "cli/file_run.h"
#include "cli/flag_values.h"
#include "cli/messages.h"
#include "cli/subcommands.h"
#include "cli/top_capture.h"
#include "pipeline/handoff.h"
#include "run/stop_signals.h"
#include "symbols/named_processes.h"
#include "top/batch_printer.h"
#include "top/snapshot_maker.h"
#include "top/viewer.h"
#include "views/summary.h"

namespace addrtop::cli {
namespace {

using top::Setup;

// A subcommand runs from a plain function, which can capture nothing.
bool batch_is_asked = false;

// Sends a run, unfiltered, to the sink.
using Producer = std::function<void(Sink&)>;

bool can_draw(const Options& options) {
  if (batch_is_asked || !options.format.is_text() || ::isatty(STDOUT_FILENO) == 0) return false;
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

// The way from a source to frames, with the names that they need.
class TopRun final : private top::IntervalSink {
 public:
  // `filter` is what is left to userspace; null for nothing.
  TopRun(const Setup& setup, const Filter* filter) : setup_(setup), filter_(filter) {
    named_.begin(setup.info, setup.origin == Setup::Origin::live);
  }

  void print(const Format& format, const Producer& produce) {
    Output output(STDOUT_FILENO);
    top::BatchPrinter printer(setup_, format, named_.table(), output);
    cut(produce, nullptr, printer);
  }

  // `stop` makes `produce` return. It is called on another thread.
  void show(top::Feed& feed, const Producer& produce, const std::function<void()>& stop) {
    const HeldMessages held;
    top::Viewer viewer(setup_, feed, {stop_signals::stop_was_asked, recent_messages});
    std::atomic<bool> has_failed = false;
    auto farewell = std::async(std::launch::async, [&] {
      const std::shared_ptr<void> on_exit(nullptr, [&](void*) {
        feed.leave();
        stop();
      });
      top::Terminal terminal;
      return viewer.run(terminal, has_failed);
    });
    try {
      top::SnapshotMaker maker(setup_, named_.table(), feed);
      cut(produce, setup_.origin == Setup::Origin::file ? nullptr : &feed.threshold, maker);
      feed.end();
    } catch (const top::ViewerLeft&) {
      // The rest of the file is not wanted.
    } catch (...) {
      has_failed = true;
      top::Terminal::wake();
      throw;
    }
    Output output(STDOUT_FILENO);
    output.text() = farewell.get();
    output.flush();
  }

 private:
  void cut(const Producer& produce, const std::atomic<u64>* threshold, top::IntervalSink& sink) {
    sink_ = &sink;
    top::IntervalCutter cutter(setup_, filter_, threshold, named_.table(), *this);
    produce(cutter.entry());
    say_outcome(setup_.info, cutter.outcome());
  }

  void on_samples(SampleBatch batch) override { sink_->on_samples(batch); }

  void on_interval(const top::Interval& interval) override {
    for (const std::string& warning : named_.take_warnings()) say("warning: " + warning);
    sink_->on_interval(interval);
  }

  const Setup& setup_;
  const Filter* filter_;
  NamedProcesses named_{setup_.origin == Setup::Origin::live ? LibraryDwarf::skip
                                                             : LibraryDwarf::read};
  top::IntervalSink* sink_ = nullptr;
};

int top_of_file(const Options& options, bool draws) {
  FileRun file(options.inputs[0], options.filter);
  Setup setup = setup_for(options, file.info(), Setup::Origin::file);
  setup.subject = file.name();
  Grouping needed = setup.grouping;
  needed.keys.push_back(Field::time);
  file.require(needed);
  say(describe_source(file.info()));

  TopRun run(setup, file.filter().keeps_everything() ? nullptr : &file.filter());
  const Producer read = [&file](Sink& sink) { file.read_unfiltered(sink); };
  if (draws) {
    stop_signals::catch_them();
    top::Feed feed(setup, top::Terminal::wake);
    feed.threshold = file.filter().threshold().latency;
    run.show(feed, read, [&file] { file.hang_up(); });
  } else {
    run.print(options.format, read);
  }
  return 0;
}

// Puts the user's threshold where the capture takes it up, on the thread that reads it there.
class ThresholdRelay final : public Stage {
 public:
  ThresholdRelay(const std::atomic<u64>& wanted, at_threshold& threshold, Sink& next)
      : Stage(next), wanted_(wanted), threshold_(threshold) {}

  void on_checkpoint(const Checkpoint& checkpoint) override {
    const u64 latency = wanted_;
    threshold_ = {.latency = latency, .enabled = latency != 0};
    Stage::on_checkpoint(checkpoint);
  }

 private:
  const std::atomic<u64>& wanted_;
  at_threshold& threshold_;
};

// At low rates, waking up is most of what top costs. Emptying the kernel's tables takes two.
u64 checkpoint_period_for(const Setup& setup) {
  constexpr u64 usual = Session::usual_checkpoint_period;
  return setup.kernel_row_span ? usual : std::clamp(setup.grouping.interval / 3, usual, 7 * usual);
}

int top_of_capture(const Options& options, bool draws) {
  std::optional<CommandOutput> command_output;
  at_threshold threshold{};
  CaptureExtras extras;
  if (draws && !options.target.command.empty())
    extras.command_streams = command_output.emplace().streams();
  extras.adjust = [&](const RunInfo& info, const Filter& filter, CaptureOptions& capture) {
    suit_capture_to_top(options, info, filter, capture);
    threshold = filter.threshold();
    capture.changing_threshold = &threshold;
  };
  // Otherwise one large block, such as the kernel's BTF, makes malloc hoard all that is freed
  // later.
  ::mallopt(M_MMAP_THRESHOLD, 256 << 10);
  CaptureRun capture(options, !options.format.is_text(), extras);
  // Loading the BPF programs took megabytes that are free again.
  ::malloc_trim(0);

  return capture.conclude([&] {
    const Setup setup = setup_for(options, capture.info(),
                                  options.replay ? Setup::Origin::replay : Setup::Origin::live);
    const bool filters = setup.info.path == "mmap" || capture.filter().needs_userspace();
    TopRun run(setup, filters ? &capture.filter() : nullptr);
    top::Feed feed(setup, top::Terminal::wake);
    feed.threshold = threshold.latency;
    // The first name from a large binary can take longer than the rings hold samples.
    const Producer sample = [&](Sink& sink) {
      Handoff handoff(sink);
      ThresholdRelay relay(feed.threshold, threshold, handoff);
      capture.run_unfiltered(draws ? static_cast<Sink&>(relay) : handoff,
                             checkpoint_period_for(setup));
    };
    capture.start();
    if (!draws) return run.print(options.format, sample);
    if (command_output)
      say("until the screen closes, the command writes to " + command_output->path());
    run.show(feed, sample, [&] {
      capture.stop();
      if (command_output) command_output->release();
    });
  });
}

int run_top(const Options& options) {
  check_top_flags(options);
  if (!options.inputs.empty()) return top_of_file(options, can_draw(options));
  const Options targeted = with_default_target(options);
  return top_of_capture(targeted, can_draw(options));
}

}  // namespace

Subcommand top_subcommand() {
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
                         [](Options&, Text) { batch_is_asked = true; }},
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
          run_top,
          true};
}

}  // namespace addrtop::cli
