#include "capture/bpf/kernel_pipeline.h"

#include "capture/bpf/ring_shard.h"
#include "capture/bpf/shortcuts.h"
#include "model/error.h"
#include "system/cpu_watch.h"
#include "system/topology.h"

namespace addrtop {
namespace {

// A ring need hold no more than what comes while its reader is held up for two seconds.
RingTable::Sizes ring_sizes_for(const CaptureOptions& options,
                                const KernelPipeline::Layout& layout) {
  constexpr u64 least_by_rate = u64{512} << 10;
  constexpr u64 enough_for_quick_reader = u64{1} << 20;
  // Growing takes a thread, which a budget would pay for and a gate's owner would sample.
  const bool may_grow = layout.outruns_reader && !options.ring_size && options.budget == nullptr &&
                        options.gate == nullptr;
  u64 usual = rings::default_ring_size(layout.lanes.size());
  if (layout.most_bytes_a_second)
    usual = std::min(usual, std::max(2 * *layout.most_bytes_a_second, least_by_rate));
  if (may_grow && options.has_quick_reader && !are_cpus_crowded())
    usual = std::min(usual, enough_for_quick_reader);
  return {std::bit_ceil(std::max(options.ring_size.value_or(usual), rings::page_size())), may_grow};
}

// The kernel lets its count of ticks stand still for five, before another CPU takes it over. In a
// virtual machine a tick can also come late by some milliseconds.
u32 longest_tick() {
  constexpr u64 least = 10'000'000;
  timespec tick{};
  ::clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
  return static_cast<u32>(std::max(7 * nanoseconds_of(tick), least));
}

at_settings complete_settings(const KernelPipeline::Layout& layout, const CaptureOptions& options,
                              const Filter& filter, std::size_t ring_size) {
  at_settings settings = layout.settings;
  settings.filter = filter.kernel_part();
  settings.wakeup_bytes = static_cast<u32>(ring_size / 4);
  if (contains(filter.fields(), Field::comm)) settings.filter_wants |= AT_WANT_COMM;
  if (contains(filter.fields(), Field::fault)) settings.filter_wants |= AT_WANT_FAULT_KIND;
  for (const at_term& term : std::span(settings.filter.terms, settings.filter.term_count)) {
    if (term.field == AT_FIELD_ADDR || term.field == AT_FIELD_IP || term.field == AT_FIELD_OP)
      settings.filter_needs_recovery = 1;
    if (term.field == AT_FIELD_PID || term.field == AT_FIELD_TID)
      settings.filter_wants |= AT_WANT_IDS;
  }

  const auto& grouping = options.grouping;
  if (!grouping || grouping->has(Field::cgroup)) settings.want |= AT_WANT_CGROUP;
  if (!grouping || grouping->has(Field::fault)) settings.want |= AT_WANT_FAULT_KIND;

  if (grouping && kernel_can_count(grouping->keys, filter)) {
    settings.aggregate = 1;
    // The other programs need the time themselves, or are given it.
    settings.defers_clock = std::ranges::all_of(layout.programs, [](Program program) {
      return program == Program::event || program == Program::follow_fork ||
             program == Program::follow_exit || program == Program::follow_end;
    });
    settings.longest_tick = longest_tick();
    settings.grouping = grouping->table_settings(options.table_slots);
  }
  if (layout.has_many_hits) choose_shortcuts(settings);
  return settings;
}

u64 read_counter(const u64& counter) { return __atomic_load_n(&counter, __ATOMIC_ACQUIRE); }

}  // namespace

class KernelPipeline::Counter final : public Stage {
 public:
  Counter(u64& kept, Sink& next) : Stage(next), kept_(kept) {}

  void on_samples(SampleBatch batch) override {
    for (const Sample* sample : batch) kept_ += count_of(*sample);
    Stage::on_samples(batch);
  }

 private:
  u64& kept_;
};

KernelPipeline::KernelPipeline(const CaptureOptions& options, const Filter& filter, Layout layout)
    : ring_sizes_(ring_sizes_for(options, layout)),
      object_(complete_settings(layout, options, filter, ring_sizes_.first), layout.programs,
              layout.lanes, layout.lane_limit, ring_sizes_, layout.members_from),
      consumers_(options.consumers),
      notify_(options.notify),
      recovers_addresses_(layout.settings.recovers_addresses != 0) {
  object_.control().threshold = filter.threshold();
  if (object_.tables().size() > 1) {
    tables_.emplace(object_.tables(), options.table_slots / AT_WAYS, object_.control(),
                    [this] { object_.rings().wait_for_programs(); });
  }
}

KernelPipeline::~KernelPipeline() = default;

void KernelPipeline::start_shards(const std::function<std::shared_ptr<Sink>()>& make_sink) try {
  std::vector<u32> lanes;
  for (const LaneRing& ring : object_.rings().lanes()) lanes.push_back(ring.lane());
  const auto groups = group_cpus(lanes, consumers_);
  if (groups.size() < 2) return;
  for (const std::vector<u32>& cpus : groups) {
    std::vector<LaneRing*> rings;
    for (LaneRing& ring : object_.rings().lanes()) {
      if (std::ranges::count(cpus, ring.lane()) != 0) rings.push_back(&ring);
    }
    shards_.push_back(std::make_unique<RingShard>(rings, cpus, recovers_addresses_, make_sink()));
  }
  sharded_rings_ = lanes.size();
} catch (const std::system_error& error) {
  shards_.clear();
  const std::string cause = "cannot start the consumers' threads: " + error.code().message();
  if (consumers_) throw failure(cause, "give fewer --consumers, or raise ulimit -n and -u");
  notify_(as_warning(cause + "; one thread reads all rings"));
}

void KernelPipeline::scale_in_shards(const std::shared_ptr<const WeightFactors>& factors) {
  for (const auto& shard : shards_) shard->set_factors(factors);
}

void KernelPipeline::hear_shards(Sink& sink, u64 settled_time) {
  for (const auto& shard : shards_) shard->ask(settled_time);
  for (const auto& shard : shards_) kept_ += shard->take_answer(sink);
}

void KernelPipeline::watch_rings(rings::IoLoop& loop, std::uint32_t tag) {
  std::deque<LaneRing>& rings = object_.rings().lanes();
  for (std::size_t index = sharded_rings_; index < rings.size(); ++index)
    rings[index].watch(loop, tag);
  loop_ = &loop;
  tag_ = tag;
}

void KernelPipeline::add_lane(u32 lane) {
  if (object_.rings().add_lane(lane) && loop_ != nullptr)
    object_.rings().lanes().back().watch(*loop_, tag_);
}

void KernelPipeline::drain(Sink& sink) {
  std::deque<LaneRing>& rings = object_.rings().lanes();
  for (std::size_t index = sharded_rings_; index < rings.size(); ++index)
    kept_ += rings[index].drain(reader_, sink);
}

// A program counts a sample as seen before it hands it over, so `seen` is read last.
bool KernelPipeline::is_caught_up() const {
  const u64 finished = kept_ + sum(&at_counters::filtered) + sum(&at_counters::lost);
  return sum(&at_counters::seen) == finished;
}

u64 KernelPipeline::settle(Sink& sink, u64 handled_until) {
  if (changing_threshold_ != nullptr) {
    const u64 latency = *changing_threshold_;
    object_.control().threshold = {.latency = latency, .enabled = latency != 0};
  }
  Counter counted(kept_, sink);
  const u64 settled = tables_ ? tables_->advance(counted, handled_until) : handled_until;
  // After the tables, since a row that has left them may still be in a ring.
  drain(sink);
  hear_shards(sink, settled);
  return settled;
}

void KernelPipeline::drain_everything(Sink& sink) {
  object_.rings().wait_for_programs();
  drain(sink);
  hear_shards(sink, end_of_time);
  Counter counted(kept_, sink);
  if (tables_) tables_->collect_everything(counted);
  is_drained_ = true;
}

void KernelPipeline::forget_samples() {
  struct Nowhere final : Sink {
    void on_samples(SampleBatch /*batch*/) override {}
  } nowhere;
  drain(nowhere);
  if (tables_) tables_->collect_everything(nowhere);
  object_.clear_lanes();
  kept_ = 0;
}

Totals KernelPipeline::totals() const {
  Totals totals;
  totals.filtered = sum(&at_counters::filtered);
  totals.lost = sum(&at_counters::lost);
  totals.filtered_latency_sum = sum(&at_counters::filtered_latency_sum);
  for (const at_cpu& lane : object_.lanes()) {
    totals.filtered_latency_max =
        std::max(totals.filtered_latency_max, read_counter(lane.counters.filtered_latency_max));
  }
  const u64 seen = sum(&at_counters::seen);
  totals.kept = kept_;
  // Nothing is under way any more, so whatever was seen and did not arrive is lost.
  if (is_drained_ && seen > totals.seen()) totals.lost += seen - totals.seen();
  return totals;
}

u64 KernelPipeline::sum(__u64 at_counters::*counter) const {
  u64 total = 0;
  for (const at_cpu& lane : object_.lanes()) total += read_counter(lane.counters.*counter);
  const bool counts_all = counter == &at_counters::runs || counter == &at_counters::seen;
  if (!counts_all && counter != &at_counters::filtered) return total;
  for (const at_shortcut_lane& lane : object_.shortcut_lanes())
    total += read_counter(lane.dropped) + (counts_all ? read_counter(lane.kept) : 0);
  return total;
}

u64 KernelPipeline::open_faults() const {
  const u64 open = sum(&at_counters::open_faults);
  // A fault can end on a CPU that is read after the one where it had not yet begun.
  return static_cast<std::int64_t>(open) < 0 ? 0 : open;
}

}  // namespace addrtop
