#include "capture/live/replay.h"

#include <fmt/format.h>

#include <mutex>
#include <thread>

#include "capture/bpf/kernel_pipeline.h"
#include "model/error.h"
#include "pipeline/time_order.h"
#include "rings/io_loop.h"
#include "sources/source.h"

namespace addrtop {
namespace {

// What the two threads share, besides the ring.
struct Exchange {
  rings::Doorbell doorbell;
  std::atomic<u32> drains = 0;
  std::atomic<bool> cancelled = false;
  std::atomic<bool> done = false;

  std::mutex mutex;
  std::vector<ProcessEvent> events;
  u64 pushed_until = 0;
  Outcome of_file;  // without its `kept`, which the pipeline divides up anew

  void announce_drain() {
    ++drains;
    drains.notify_one();
  }
};

struct Cancelled : std::exception {};

// Takes one pass over the file on the producing thread.
class Feeder final : public Sink {
 public:
  struct Pass {
    bool first;
    bool last;
  };

  // `processes` is null if the programs need no names.
  Feeder(BpfObject& object, Exchange& exchange, const ProcessTable* processes, Pass pass)
      : object_(object),
        ring_(object.rings().lanes()[0].newest()),
        exchange_(exchange),
        processes_(processes),
        pass_(pass) {}

  void on_samples(SampleBatch batch) override {
    const std::span<u64> input = object_.replay_input();
    for (const Sample* sample : batch) {
      const std::size_t words = sample_words + sample->extra_words;
      const std::size_t footprint = rings::BpfRing::footprint(words * sizeof(u64));
      if (footprint + open_bundle >= ring_.size()) {
        throw usage_error("a sample's call chain is larger than the ring",
                          "give --ring-size 16K or more");
      }
      if (used_ + prefix_words + words > input.size() || footprint_ + footprint > ring_.size() / 2)
        push();
      const Comm comm = processes_ != nullptr ? processes_->comm(*sample) : Comm{};
      input[used_] = processes_ != nullptr ? processes_->exec_count(*sample) : 0;
      std::memcpy(&input[used_ + 1], comm.data(), sizeof comm);
      // A copy of a known size needs no call.
      std::memcpy(&input[used_ + prefix_words], sample, sizeof *sample);
      std::ranges::copy(extra_words(*sample), input.data() + used_ + prefix_words + sample_words);
      used_ += prefix_words + words;
      footprint_ += footprint;
      ++count_;
    }
  }

  void on_process_event(const ProcessEvent& event) override {
    const std::lock_guard lock(exchange_.mutex);
    if (pass_.first) exchange_.events.push_back(event);
  }

  void on_checkpoint(const Checkpoint& checkpoint) override {
    // Every pass goes through the same times again.
    if (!pass_.last) return;
    push();
    const std::lock_guard lock(exchange_.mutex);
    exchange_.pushed_until = checkpoint.settled_time;
  }

  void on_end(const Outcome& outcome) override {
    push();
    const std::lock_guard lock(exchange_.mutex);
    exchange_.of_file.totals += outcome.totals;
    exchange_.of_file.totals.kept = 0;
    exchange_.of_file.warnings = outcome.warnings;
  }

 private:
  static constexpr std::size_t prefix_words = 1 + AT_COMM_WORDS;
  // The room that the earlier samples can still take, which the lane has not sent yet.
  static constexpr std::size_t open_bundle =
      rings::BpfRing::footprint(AT_BUNDLE_WORDS * sizeof(u64));

  void push() {
    while (true) {
      const u32 drains = exchange_.drains;
      if (exchange_.cancelled) throw Cancelled();
      if (ring_.free_bytes() >= footprint_ + open_bundle) break;
      exchange_.doorbell.ring();
      exchange_.drains.wait(drains);
    }
    if (count_ != 0) object_.run_replay(count_);
    used_ = footprint_ = count_ = 0;
  }

  BpfObject& object_;
  const rings::BpfRing& ring_;
  Exchange& exchange_;
  const ProcessTable* processes_;
  Pass pass_;
  std::size_t used_ = 0;
  std::size_t footprint_ = 0;  // the most that the packed samples can take in the ring
  u64 count_ = 0;
};

class ReplayCapture final : public Capture {
 public:
  ReplayCapture(ReplaySource& file, const Filter& filter, const CaptureOptions& options)
      : file_(file),
        needs_names_(contains(filter.fields(), Field::comm) ||
                     (options.grouping && options.grouping->needs_names())),
        pipeline_(options, filter, {.programs = {Program::replay}, .lanes = {0}}) {}
  ReplayCapture(const ReplayCapture&) = delete;
  ReplayCapture& operator=(const ReplayCapture&) = delete;
  ~ReplayCapture() override { stop_producer(); }

  [[nodiscard]] KernelPipeline* kernel() override { return &pipeline_; }

  void start(rings::IoLoop& loop, std::uint32_t tag) override {
    pipeline_.watch_rings(loop, tag);
    loop.watch(exchange_.doorbell.fd(), tag);
    producer_ = std::thread([this] { produce(); });
  }

  void drain(Sink& sink) override {
    pipeline_.drain(sink);
    exchange_.announce_drain();
  }

  void checkpoint(Sink& sink) override {
    const u64 settled = pipeline_.settle(sink, pass_on_events(sink));
    // The rows that have just come may hold samples from after the events above.
    pass_on_events(sink);
    exchange_.announce_drain();
    sink.on_checkpoint({outcome().totals, settled});
  }

  [[nodiscard]] bool has_ended() const override { return exchange_.done; }

  void finish(Sink& sink) override {
    stop_producer();
    if (failure_) std::rethrow_exception(failure_);
    pass_on_events(sink);
    pipeline_.drain_everything(sink);
    sink.on_end(outcome());
  }

 private:
  void produce() {
    try {
      for (u64 pass = 0; pass < file_.passes() && !exchange_.cancelled; ++pass) {
        NamePool names;
        ProcessTable processes(names);
        Feeder feeder(pipeline_.object(), exchange_, needs_names_ ? &processes : nullptr,
                      {.first = pass == 0, .last = pass + 1 == file_.passes()});
        TimeOrder ordered(processes, feeder);
        file_.read(needs_names_ ? static_cast<Sink&>(ordered) : feeder);
      }
    } catch (const Cancelled&) {
      // The consumer has had enough.
    } catch (...) {
      failure_ = std::current_exception();
    }
    exchange_.done = true;
    exchange_.doorbell.ring();
  }

  void stop_producer() {
    exchange_.cancelled = true;
    file_.hang_up();
    exchange_.announce_drain();
    if (producer_.joinable()) producer_.join();
  }

  // Returns the time up to which the file has been pushed.
  u64 pass_on_events(Sink& sink) {
    std::unique_lock lock(exchange_.mutex);
    const std::vector<ProcessEvent> events = std::exchange(exchange_.events, {});
    const u64 pushed_until = exchange_.pushed_until;
    lock.unlock();
    for (const ProcessEvent& event : events) sink.on_process_event(event);
    return pushed_until;
  }

  Outcome outcome() {
    const std::lock_guard lock(exchange_.mutex);
    Outcome outcome = exchange_.of_file;
    outcome.totals += pipeline_.totals();
    return outcome;
  }

  ReplaySource& file_;
  bool needs_names_;
  KernelPipeline pipeline_;
  Exchange exchange_;
  std::exception_ptr failure_;
  std::thread producer_;
};

}  // namespace

ReplaySource::ReplaySource(const std::string& path, u64 passes, const FilterRequest& filter)
    : input_(path), passes_(passes), info_(describe_file()), filter_(filter, info_) {
  std::ranges::copy(filter_.descriptions(), std::back_inserter(info_.filters));
}

RunInfo ReplaySource::describe_file() {
  if (passes_ > 1) input_.make_seekable();
  reader_ = open_reader(input_, ip_traits_of_source);
  if (const auto& grouping = reader_->info().aggregated) {
    throw usage_error(fmt::format("{} holds counts by {}, not samples to replay", input_.name(),
                                  join_names(grouping->keys)),
                      "read it with 'addrtop report', or record without --by");
  }

  RunInfo info = reader_->info();
  if (info.replay_of.empty()) info.replay_of = info.source;
  info.source = "replay";
  info.path = "bpf";
  info.target = input_.name();
  return info;
}

void ReplaySource::read(Sink& sink) {
  if (!reader_) {
    input_.seek(0);
    reader_ = open_reader(input_, ip_traits_of_source);
  }
  std::exchange(reader_, nullptr)->read(sink);
}

std::unique_ptr<Capture> ReplaySource::open(Command* /*command*/, const CaptureOptions& options) {
  info_.aggregated = options.grouping;
  if (info_.aggregated) info_.extra = {};
  return std::make_unique<ReplayCapture>(*this, filter_, options);
}

}  // namespace addrtop
