#include "cli/top_run.h"

#include <unistd.h>

#include <future>

#include "cli/messages.h"
#include "run/stop_signals.h"
#include "top/batch_printer.h"
#include "top/snapshot_maker.h"

namespace addrtop::cli {

TopRun::TopRun(const top::Setup& setup, const Supply& supply) : setup_(setup), supply_(supply) {
  named_.begin(setup.info, setup.origin == top::Setup::Origin::live);
}

void TopRun::print(const Format& format, const Producer& produce) {
  Output output(STDOUT_FILENO);
  top::BatchPrinter printer(setup_, format, named_.table(), output);
  cut(produce, nullptr, printer);
}

void TopRun::show(top::Feed& feed, top::ViewState& state, const Producer& produce,
                  const std::function<void()>& stop) {
  top::Viewer viewer(setup_, feed, state, {stop_signals::stop_was_asked, recent_messages});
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
    cut(produce, setup_.origin == top::Setup::Origin::file ? nullptr : &feed.threshold, maker);
    maker.end();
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

void TopRun::cut(const Producer& produce, const std::atomic<u64>* threshold,
                 top::IntervalSink& sink) {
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

void TopRun::on_interval(const top::Interval& interval) {
  for (const std::string& warning : named_.take_warnings()) say(as_warning(warning));
  sink_->on_interval(interval);
  if (named_.table().forget_unused_names()) sink_->on_names_forgotten();
}

}  // namespace addrtop::cli
