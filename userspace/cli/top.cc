#include <malloc.h>

#include <future>

#include "capture/bpf/kernel_pipeline.h"
#include "cli/capture_run.h"
#include "cli/command_output.h"
#include "cli/file_run.h"
#include "cli/flag_values.h"
#include "cli/flags.h"
#include "cli/messages.h"
#include "run/stop_signals.h"
#include "symbols/named_processes.h"
#include "top/batch_printer.h"
#include "top/snapshot_maker.h"
#include "top/viewer.h"
#include "views/summary.h"

namespace addrtop::cli {
namespace {

using top::Setup;

// Sends a run to the entry of top's pipeline.
using Producer = std::function<void(Sink&)>;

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

// The way from a source to frames, with the names that they need.
class TopRun final : private top::IntervalSink {
 public:
  TopRun(const Setup& setup, const Supply& supply) : setup_(setup), supply_(supply) {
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
    // The cutter applies the filter itself.
    Supply unfiltered = supply_;
    top::IntervalCutter cutter(setup_, std::exchange(unfiltered.filter, nullptr), threshold,
                               named_.table(), *this);
    Pipeline pipeline(unfiltered, {.order = true, .own_thread = supply_.file == nullptr},
                      named_.table(), cutter);
    produce(pipeline.entry());
    say_outcome(setup_.info, cutter.outcome());
  }

  void on_samples(SampleBatch batch) override { sink_->on_samples(batch); }

  void on_interval(const top::Interval& interval) override {
    for (const std::string& warning : named_.take_warnings()) say(as_warning(warning));
    sink_->on_interval(interval);
    if (named_.table().forget_unused_names()) sink_->on_names_forgotten();
  }

  const Setup& setup_;
  Supply supply_;
  NamedProcesses named_{supply_.is_live ? LibraryDwarf::skip : LibraryDwarf::read};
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

  TopRun run(setup, file.supply());
  const Producer read = [&file](Sink& sink) { file.read_into(sink, false); };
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

// At low rates, waking up is most of what top costs. Emptying the kernel's tables takes two.
u64 checkpoint_period_for(const Setup& setup) {
  constexpr u64 usual = Session::usual_checkpoint_period;
  return setup.kernel_row_span ? usual : std::clamp(setup.grouping.interval / 3, usual, 7 * usual);
}

int top_of_capture(const Options& options, bool draws) {
  std::optional<CommandOutput> command_output;
  std::array<int, 3> streams{-1, -1, -1};
  if (draws && !options.target.command.empty()) streams = command_output.emplace().streams();
  // Otherwise one large block, such as the kernel's BTF, makes malloc hoard all that is freed
  // later.
  ::mallopt(M_MMAP_THRESHOLD, 256 << 10);
  CaptureRun capture(options);
  suit_capture_to_top(options, capture.live(), capture.options());
  capture.open(!options.format.is_text(), streams);
  // Loading the BPF programs took megabytes that are free again.
  ::malloc_trim(0);

  return capture.conclude([&] {
    const Setup setup = setup_for(options, capture.info(),
                                  options.replay ? Setup::Origin::replay : Setup::Origin::live);
    Supply supply = capture.source().supply();
    // Without BPF, a threshold that the user sets later needs the filter, even an empty one.
    if (capture.kernel() == nullptr) supply.filter = &capture.source().filter();
    TopRun run(setup, supply);
    top::Feed feed(setup, top::Terminal::wake);
    feed.threshold = capture.source().filter().threshold().latency;
    if (draws && capture.kernel() != nullptr) capture.kernel()->follow_threshold(feed.threshold);
    const Producer sample = [&](Sink& entry) {
      capture.run_into(entry, checkpoint_period_for(setup));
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

int run_top(const Options& options, bool is_batch) {
  check_top_flags(options);
  if (!options.inputs.empty()) return top_of_file(options, !is_batch && can_draw(options));
  const Options targeted = with_default_target(options);
  return top_of_capture(targeted, !is_batch && can_draw(options));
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
