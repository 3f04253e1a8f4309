#include "agent/agent.h"

#include <fmt/format.h>
#include <malloc.h>

#include "agent/exposition.h"
#include "agent/source_worker.h"
#include "capture/budget/governor.h"
#include "capture/perf/ring_sizes.h"
#include "rings/shared_memory.h"
#include "run/stop_signals.h"
#include "system/privileges.h"
#include "system/system_files.h"

namespace addrtop::agent {
namespace {

using LiveSources = std::vector<std::unique_ptr<LiveSource>>;

constexpr u64 least_between_checkpoints = 100'000'000;
constexpr std::uint32_t first_source_tag = 1 << 8;  // the session has the low ones

// On a quiet host, checkpoints are most of the agent's own cost, since each wakes all its threads
// with cold caches. So they come as often as a twentieth of `income`, which is in CPUs, pays for. A
// spool must be on the disk within a second, and so allows only half as long a pause.
u64 pause_within(double income, bool has_spool) {
  constexpr double cost_of_checkpoint = 400'000;
  const double longest_pause = has_spool ? 0.5e9 : 1e9;
  return std::max(least_between_checkpoints,
                  static_cast<u64>(std::min(20 * cost_of_checkpoint / income, longest_pause)));
}

// Each flag goes to the sources that it can be meant for.
std::unique_ptr<LiveSource> plan_one(const Request& request, const SourceKind* kind,
                                     bool is_first) {
  const auto& kinds = request.settings.sources;
  SourceRequest source = request.source;
  FilterRequest filter = request.filter;
  source.source = kind;
  if (!is_first) source.period = source.frequency = std::nullopt;
  for (const SourceKind* other : kinds) {
    if (other != nullptr && other != kind && other->subjects != nullptr)
      (source.*other->subjects).clear();
  }
  if (kinds.size() > 1 && kind != nullptr && kind->latency_unit == LatencyUnit::none &&
      kind->measure != Measure::events)
    filter.min_latency.reset();
  if (!is_first && kind == &faults_source && filter.min_latency &&
      filter.min_latency->unit == LatencyUnit::cycles)
    filter.min_latency.reset();
  return std::make_unique<LiveSource>(source, request.target, filter, Fields{});
}

LiveSources plan_sources(const Request& request, const Notify& log) {
  std::vector<const SourceKind*> kinds = request.settings.sources;
  if (kinds.empty()) kinds = {nullptr};
  LiveSources sources;
  const auto add = [&](const SourceKind* kind) {
    auto planned = plan_one(request, kind, sources.empty());
    for (const auto& earlier : sources) {
      if (earlier->plan().source == planned->plan().source) return;
    }
    sources.push_back(std::move(planned));
  };
  for (const SourceKind* kind : kinds) add(kind);
  // No other source sees the stalls that last milliseconds.
  const SourceKind& first = *sources[0]->plan().source;
  if (kinds.size() == 1 && kinds[0] == nullptr && first.subjects == nullptr) {
    try {
      add(&faults_source);
    } catch (const Error& error) {
      if (first.hardware == Driver::generic) throw;
      log(as_warning(fmt::format("page faults are not sampled, since the settings suit only {}: {}",
                                 first.name, error.what())));
    }
  }

  const auto& trigger = request.settings.flight.trigger;
  if (trigger && std::ranges::none_of(sources, [&trigger](const auto& source) {
        return trigger_for(source->info(), trigger).has_value();
      })) {
    throw usage_error(
        fmt::format("--flight-trigger is in {}, and no source has such latencies",
                    name_of(trigger->unit)),
        "add faults to --source and give a time, such as 10ms; cycles need PEBS, IBS or SPE");
  }
  return sources;
}

class Agent {
 public:
  Agent(Request request, const Listener& listener)
      : request_(std::move(request)),
        listener_(listener),
        sources_(plan_sources(request_, listener.log)) {
    const Settings& settings = request_.settings;
    std::optional<Account> account;
    if (!settings.user.empty()) account = find_account(settings.user);
    board_.budget = budget_.share;
    board_.has_spool = !settings.spool.folder.empty();
    if (board_.has_spool)
      spool_.emplace(settings.spool, account, sources_.size(), board_.spool, listener.log);

    request_.capture.budget = &budget_;
    request_.capture.notify = listener.log;
    // A small budget brings few samples, and the usual rings would be most of our memory.
    // A whole copy of every stack does need them.
    const ExtraState& extra = request_.source.extra;
    if (!request_.capture.ring_size && budget_.share < 0.1 &&
        (!extra.user_stack || extra.rations_user_stack)) {
      request_.capture.ring_size =
          std::max(frugal_ring_size(online_cpus().size()), 2 * rings::page_size());
    }
    bool uses_bpf = false;
    for (const auto& source : sources_) {
      captures_.push_back(source->open(nullptr, request_.capture));
      request_.capture.sibling = captures_[0].get();
      uses_bpf = uses_bpf || source->plan().path == Path::bpf;
      const RunInfo& info = source->info();
      const bool converts = info.latency_unit == LatencyUnit::cycles && info.host.cpu_khz != 0;
      speeds_.emplace_back(info.host.cpu_khz, converts ? open_speed_gauge() : SpeedGauge());
    }
    for (const auto& capture : captures_) capture->meet_target();
    // Before the loop and any thread, which then have no more rights than we do.
    if (account) {
      const std::string kept = drop_privileges(*account, uses_bpf);
      listener.log(fmt::format("running as {}, with {}", account->name, kept));
    }
    if (spool_) spool_->check_access();
  }

  void run() {
    Session& session = session_.emplace(request_.io, nullptr);
    if (spool_) binaries_.emplace(*spool_, listener_.log);
    const Commons commons{request_.settings,
                          sources_.size(),
                          board_,
                          spool_ ? &*spool_ : nullptr,
                          binaries_ ? &*binaries_ : nullptr,
                          alarm_,
                          members_.emplace(budget_.share, listener_.log),
                          listener_.log};
    for (std::size_t index = 0; index < sources_.size(); ++index) {
      LiveSource& source = *sources_[index];
      workers_.emplace_back(source.supply(), std::move(speeds_[index]), commons);
      captures_[index]->start(session.loop(), first_source_tag << index);
      listener_.on_source(source.info(), source.plan().reason);
    }
    server_.start([this](std::string_view path) { return respond(board_, path); });
    listener_.log(fmt::format("listening on http://{}/metrics (io {}, budget {:g}%)",
                              server_.address(), session.loop().name(), budget_.share * 100));
    sample(session.loop());
    gather();
    for (std::size_t index = 0; index < sources_.size(); ++index) {
      captures_[index]->finish(workers_[index].entry());
      listener_.on_outcome(sources_[index]->info(), workers_[index].outcome());
    }
  }

 private:
  void sample(rings::IoLoop& loop) {
    const u64 started = now();
    const u64 deadline = started + std::min(request_.duration.value_or(end_of_time), ~started);
    checkpoint_time_ = started;
    for (u64 time = started; time < deadline && !stop_signals::stop_was_asked(); time = now()) {
      const u64 due = next_checkpoint();
      if (const bool is_for_dump = hear_signal(); is_for_dump || time >= due) {
        checkpoint(time, is_for_dump);
        if (captures_[0]->has_ended()) return listener_.log("the target has ended");
        continue;
      }
      if (!loop.has_ready()) loop.wait(std::chrono::nanoseconds(std::min(due, deadline) - time));
      const std::uint32_t ready = loop.take_ready();
      for (std::size_t index = 0; index < captures_.size(); ++index) {
        if ((ready & first_source_tag << index) != 0)
          captures_[index]->drain(workers_[index].entry());
      }
    }
    hear_signal();
  }

  [[nodiscard]] u64 next_checkpoint() const {
    const bool is_pressed = std::ranges::any_of(captures_, &Capture::is_pressed);
    return checkpoint_time_ + (is_pressed ? least_between_checkpoints : usual_pause_);
  }

  void gather() {
    for (std::size_t index = 0; index < captures_.size(); ++index)
      captures_[index]->gather(workers_[index].entry());
  }

  void checkpoint(u64 time, bool is_for_dump) {
    // Held samples must not be missing from a dump, nor delay one until its cause has left the
    // window.
    const u64 longest_hold = std::min(longest_useful_hold, request_.settings.flight.window / 2);
    budget_.longest_hold = is_for_dump ? 0 : longest_hold;
    gather();
    for (std::size_t index = 0; index < captures_.size(); ++index)
      captures_[index]->checkpoint(workers_[index].entry());
    board_.interrupt_ns = budget_.interrupt_ns;
    board_.target_ns = budget_.target_ns;
    checkpoint_time_ = time;
    members_->give_way(budget_.governor->is_filled());
    usual_pause_ = pause_within(budget_.governor->income(), spool_.has_value());
  }

  // Returns whether a dump was asked for.
  bool hear_signal() {
    if (!stop_signals::take_dump_request()) return false;
    spool_ ? alarm_.on_signal()
           : listener_.log(as_warning("SIGUSR2 writes nothing without --spool"));
    return true;
  }

  Request request_;
  const Listener& listener_;
  LiveSources sources_;
  Budget budget_{.share = request_.budget};
  u64 checkpoint_time_ = 0;  // of the last
  u64 usual_pause_ = least_between_checkpoints;
  Board board_;
  FlightAlarm alarm_{request_.settings.flight.pause, board_.spool};
  std::optional<MemberFinder> members_;
  HttpServer server_{request_.settings.listen};
  std::optional<SpoolFolder> spool_;
  std::optional<SpoolBinaries> binaries_;
  std::vector<CpuSpeeds> speeds_;  // until the workers take them
  std::deque<SourceWorker> workers_;
  std::optional<Session> session_;
  std::vector<std::unique_ptr<Capture>> captures_;
};

}  // namespace

void run(Request request, const Listener& listener) {
  stop_signals::catch_them();
  stop_signals::catch_dump_requests();
  // Each further arena would keep a peak of its own.
  ::mallopt(M_ARENA_MAX, 1);
  // Otherwise the packed sections of DWARF stay resident beside the unpacked ones.
  ::mallopt(M_MMAP_THRESHOLD, 256 << 10);
  raise_descriptor_limit();
  if (request.target.empty()) request.target.all = true;
  Agent(std::move(request), listener).run();
}

}  // namespace addrtop::agent
