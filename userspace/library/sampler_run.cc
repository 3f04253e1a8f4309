#include "library/sampler_run.h"

#include <fmt/format.h>

#include <numeric>

#include "library/boundary.h"
#include "model/clock.h"
#include "model/text.h"
#include "system/system_files.h"

namespace addrtop::library {
namespace {

TargetRequest request_for(const counting::Scope& scope) {
  TargetRequest request;
  request.tids = scope.threads;
  request.all = scope.is_on_cpus();
  if (scope.target) request.pids = scope.target->ids();
  if (scope.target) request.cpus = scope.target->cpus();
  return request;
}

TargetRequest all_but_our_threads(const counting::Scope& scope) {
  TargetRequest request;
  request.tids = scope.list_threads();
  std::erase_if(request.tids, [](u32 tid) {
    const auto name = read_text_file(fmt::format("/proc/self/task/{}/comm", tid));
    return !name || trim(*name) == own_thread_name;
  });
  return request;
}

}  // namespace

SamplerRun::SamplerRun(SamplerRequest& request, OutputFile* file, Gate& gate, rings::IoLoop& loop,
                       std::function<void(const Totals&)> on_totals)
    : request_(request), file_(file), gate_(gate), loop_(loop), on_totals_(std::move(on_totals)) {
  CaptureOptions options;
  {
    const auto lock = lock_process_state();
    plan();
    options.grouping = kernel_grouping();
    options.ring_size = request.ring_size;
    options.gate = &gate;
    options.notify = [this](const Message& message) { warnings_.push_back(message.text); };
    open(options);
  }
  info_.start_time = source_->info().start_time;
  info_.start_wall_time = source_->info().start_wall_time;
  describe(options.grouping.has_value());

  named_.begin(info_, true);
  sinks_.push_back(&tallies_.emplace(request, info_, event_names_.size(), named_.table()));
  if (request.callback != nullptr) {
    const u64 time_shift = source_->plan().hardware_takes_times() ? 0 : own_clock_shift.load();
    sinks_.push_back(&callback_.emplace(request.callback, request.context, request.batch,
                                        event_names_.size() > 1, time_shift));
  }
  const Grouping& grouping = request.grouping;
  has_second_thread_ =
      grouping.needs_types() || grouping.has_details() || source_->filter().needs_types();
  const Needs needs{
      .order = request.is_perf_data || grouping.needs_names() || grouping.has(Field::cgroup),
      .own_thread = has_second_thread_};
  pipeline_.emplace(source_->supply(), needs, named_.table(), static_cast<Sink&>(*this));
}

void SamplerRun::plan() {
  Fields shown = request_.grouping.keys;
  if (request_.finds_nodes) shown.push_back(Field::node);
  info_ =
      source_.emplace(request_.source, request_for(request_.scope), request_.filter, shown).info();
  if (std::has_single_bit(info_.host.line_size)) request_.grouping.line_size = info_.host.line_size;
  // The counters come last.
  const auto& events = source_->plan().events;
  while (events[info_.events.size() - 1].role == EventRole::leader) info_.events.pop_back();
}

// Nothing where a delivery needs the single samples, or the kernel's table cannot tell the keys.
std::optional<Grouping> SamplerRun::kernel_grouping() {
  const SourcePlan& plan = source_->plan();
  const bool has_groups = std::ranges::any_of(
      plan.events, [](const EventSpec& event) { return event.leader.has_value(); });
  Grouping grouping = request_.grouping;
  if (!source_->can_count_in_kernel(grouping.keys) || file_ != nullptr ||
      request_.callback != nullptr || (plan.source->measure == Measure::events && has_groups)) {
    return {};
  }
  grouping.keys.push_back(Field::op);
  if (const auto& bins = request_.bins; bins && bins->is_of_code) {
    grouping.keys.push_back(Field::ip);
  } else if (bins) {
    const u64 of_keys = grouping.has(Field::bucket) ? grouping.bucket_size : 0;
    grouping.bucket_size = std::gcd(std::gcd(bins->start, bins->size), of_keys);
    grouping.keys.push_back(Field::bucket);
  }
  return grouping;
}

// This process is sampled as its threads but ours. Later ones inherit the events, but nothing says
// whether one that was born while we attached has.
void SamplerRun::open(const CaptureOptions& options) {
  const Target& asked = source_->target();
  if (asked.kind() != Target::Kind::processes ||
      std::ranges::count(asked.ids(), static_cast<u32>(::getpid())) == 0) {
    capture_ = source_->open(nullptr, options);
    return;
  }
  for (int attempts = 3, listings = 100; attempts != 0;) {
    capture_.reset();
    const TargetRequest before = all_but_our_threads(request_.scope);
    try {
      source_->retarget(before);
    } catch (const Error&) {
      if (--listings == 0) throw;
      continue;  // one has just exited
    }
    capture_ = source_->open(nullptr, options);
    if (std::ranges::includes(before.tids, all_but_our_threads(request_.scope).tids)) return;
    --attempts;
  }
  warnings_.emplace_back(
      "the process kept starting threads, and one born while the sampler was made may be missed");
}

void SamplerRun::describe(bool counts_in_kernel) {
  if (source_->plan().source->measure == Measure::events) {
    for (const std::string& name : info_.events) event_names_.push_back(name.c_str());
  } else {
    event_names_ = {info_.source.c_str()};
  }
  if (info_.is_user_mode_only) description_.flags |= ADDRTOP_SAMPLER_IS_USER_ONLY;
  if (counts_in_kernel) description_.flags |= ADDRTOP_SAMPLER_COUNTS_IN_KERNEL;
  description_.source = info_.source.c_str();
  description_.path = info_.path.c_str();
  description_.latency_unit =
      info_.latency_unit == LatencyUnit::none ? "" : name_of(info_.latency_unit).data();
  description_.events = event_names_.data();
  description_.event_count = event_names_.size();
}

void SamplerRun::arm(std::uint32_t tag) {
  if (file_ != nullptr) {
    rings::IoLoop* loop = has_second_thread_ ? nullptr : &loop_;
    sinks_.push_back(&file_sink_.emplace(*file_, request_.is_perf_data, info_, loop).sink());
  }
  capture_->start(loop_, tag);
  // The first checkpoint sets up statics, which a child must not find half made.
  const auto lock = lock_process_state();
  checkpoint(Pace::usual);
  pipeline_->catch_up();
}

void SamplerRun::drain() {
  if (capture_) capture_->drain(pipeline_->entry());
}

void SamplerRun::checkpoint(Pace pace) {
  if (!capture_) return;
  gate_.pace = pace;
  capture_->checkpoint(pipeline_->entry());
  if (pace != Pace::all) return;
  pipeline_->catch_up();
  if (callback_) callback_->flush();
}

void SamplerRun::finish() {
  if (const auto capture = std::move(capture_)) capture->finish(pipeline_->entry());
}

void SamplerRun::check_callback() {
  if (callback_ && callback_->take_thrown())
    throw failure("the callback threw an exception", "catch it there; no sample was held back");
}

Findings SamplerRun::findings() {
  std::ranges::move(named_.take_warnings(), std::back_inserter(warnings_));
  Outcome outcome = pipeline_->outcome();
  outcome.warnings.insert(outcome.warnings.end(), warnings_.begin(), warnings_.end());
  return tallies_->findings(outcome);
}

void SamplerRun::on_samples(SampleBatch batch) {
  delivering_thread_ = std::this_thread::get_id();
  for (Sink* sink : sinks_) sink->on_samples(batch);
}

void SamplerRun::on_process_event(const ProcessEvent& event) {
  for (Sink* sink : sinks_) sink->on_process_event(event);
}

void SamplerRun::on_checkpoint(const Checkpoint& checkpoint) {
  on_totals_(checkpoint.totals);
  for (Sink* sink : sinks_) sink->on_checkpoint(checkpoint);
}

void SamplerRun::on_end(const Outcome& outcome) {
  on_totals_(outcome.totals);
  for (Sink* sink : sinks_) sink->on_end(outcome);
}

}  // namespace addrtop::library
