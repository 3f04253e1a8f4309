// The mmap path: samples are read from perf's own rings. Whoever receives them filters them.

#include <deque>
#include <unordered_set>

#include "bpf/data_source.h"
#include "capture/delivery/delivery.h"
#include "capture/perf/ring_set.h"
#include "formats/perf/records.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

constexpr std::size_t batch_size = 512;

class RingDelivery final : public Delivery {
 public:
  explicit RingDelivery(const DeliveryContext& context) : context_(context) {}

  // Each event has rings of its own. The ids in samples could not tell them apart: where two
  // sessions sample one software event, Linux 6.12 gives both the first one's id.
  void prepare(EventSpec& event, u16 index) override {
    event.attr.read_format = PERF_FORMAT_LOST;
    u32 traits = traits_of(event);
    if (!context_.plan.extra.latencies) traits &= ~u32{AT_TIMES_INSTRUCTION};
    Stream& stream = streams_.emplace_back(Stream{{event.attr, traits, index}, event.role});
    if (event.role == EventRole::leader) return;
    if ((event.attr.sample_type & PERF_SAMPLE_READ) != 0) {
      stream.layout.attr.read_format = event.attr.read_format |= PERF_FORMAT_GROUP;
      stream.layout.counters =
          static_cast<u16>(std::ranges::count_if(context_.plan.events, [&](const EventSpec& other) {
            return other.role == EventRole::leader && other.leader == event.leader.value_or(index);
          }));
    }
    if (reads_counters(context_.plan)) return;

    const std::vector<u32> online = online_cpus();
    const std::size_t size =
        perf_ring_size(context_.options.ring_size, online.size(), context_.plan.events.size());
    EventSpec holder = dummy_event("the sample rings");
    context_.clock.apply_to(holder.attr);
    for (const u32 cpu : cpus_of(event, online)) stream.rings.add(holder, cpu, size);
  }

  void connect(const OpenEvent& event) override {
    if (event.spec->role == EventRole::leader) return;
    RingSet& rings = streams_[event.index].rings;
    if (event.site.cpu >= 0) return rings.connect(event.fd.get(), static_cast<u32>(event.site.cpu));
    // An event that follows one thread over all CPUs has a ring of its own.
    const std::size_t threads = std::max(context_.target.ids().size(), online_cpus().size());
    rings.add_own_ring_of(event.fd.get(), static_cast<u32>(event.site.task),
                          perf_ring_size(context_.options.ring_size, threads, streams_.size()));
  }

  // The sideband follows exactly the target's processes, as long as no stranger's sample gets by.
  bool keep_only(MemberKind kind, const std::function<std::vector<u32>()>& list) override {
    members_ = kind;
    if (kind == MemberKind::processes) return true;
    for (const u32 tid : list()) threads_.insert(tid);
    context_.sideband.listen([this](const ProcessEvent& event) {
      if (event.kind != ProcessEvent::Kind::fork) return;
      threads_.erase(event.tid);
      if (threads_.contains(event.parent_tid)) threads_.insert(event.tid);
    });
    return true;
  }

  void start(rings::IoLoop& loop, std::uint32_t tag) override {
    for (const Stream& stream : streams_) stream.rings.watch(loop, tag);
    // What piled up while we attached would take the room of the first samples.
    for_each_ring(
        [](Stream& /*stream*/, rings::PerfRing& ring) { ring.drain([](Bytes /*record*/) {}); });
    overruns_before_start_ = read_overruns();
    started_at_ = context_.clock.now();
  }

  void drain(Sink& sink) override {
    // A child's fork is in the sideband before its first sample is in a ring.
    heads_.clear();
    for_each_ring(
        [this](Stream& /*stream*/, rings::PerfRing& ring) { heads_.push_back(ring.head()); });
    context_.sideband.deliver(sink);
    auto head = heads_.begin();
    for_each_ring([&](Stream& stream, rings::PerfRing& ring) {
      ring.drain_until(*head++, [&](Bytes bytes) {
        const perf::Record record(bytes);
        if (record.type == PERF_RECORD_SAMPLE) take_sample(stream.layout, record);
        if (stream.role != EventRole::fault_entry) losses_.count(record, {});
        if (samples_.size() == batch_size) pass_on(sink);
      });
    });
    pass_on(sink);
  }

  void drain_everything(Sink& sink) override {
    drain(sink);
    // A ring tells of an overrun only with the next record that fits, which may never come.
    final_overruns_ = read_overruns();
  }

  [[nodiscard]] Outcome outcome() const override {
    Outcome outcome{.totals = totals_};
    const u64 overruns = std::max({losses_.overrun(), final_overruns_, overruns_before_start_}) -
                         overruns_before_start_;
    const u64 period = context_.plan.fault_period;
    outcome.totals.lost = (overruns + period - 1) / period + losses_.dropped_by_hardware();
    outcome.totals.throttled_ns = losses_.throttled_ns();
    return outcome;
  }

 private:
  struct Stream {
    perf::SampleLayout layout;
    EventRole role;
    RingSet rings{};
  };

  template <typename Visit>
  void for_each_ring(Visit visit) {
    for (Stream& stream : streams_) {
      for (auto& [cpu, ring] : stream.rings.by_cpu()) visit(stream, ring);
    }
  }

  void take_sample(const perf::SampleLayout& layout, const perf::Record& record) {
    Sample& sample = perf::parse_sample(layout, record, samples_, &data_sources_);
    // As in BPF, the kernel's "not available" is absent.
    if (at_op_of(sample.data_src) == 0) {
      sample.flags &= static_cast<u16>(~AT_HAS_DATA_SRC);
      sample.data_src = 0;
    }
    const bool is_outside = sample.time < started_at_ || !is_member(sample) ||
                            at_is_in_dropped_mode(layout.traits, &sample);
    const bool is_unwanted = !is_outside && at_is_unwanted_op(layout.traits, &sample);
    if (is_unwanted) ++totals_.filtered;
    if (is_outside || is_unwanted) samples_.remove_last(sample);
  }

  [[nodiscard]] bool is_member(const Sample& sample) const {
    if (!members_) return true;
    return context_.sideband.follows(sample.pid) &&
           (members_ == MemberKind::processes || threads_.contains(sample.tid));
  }

  void pass_on(Sink& sink) {
    if (samples_.empty()) return;
    totals_.kept += samples_.size();
    sink.on_samples(samples_.batch());
    samples_.clear();
  }

  // A group is read as its size, then a count and a loss for each member, in the order of the plan.
  [[nodiscard]] u64 lost_by(const OpenEvent& event) const {
    std::array<u64, 128> words{};
    if (::read(event.fd.get(), words.data(), sizeof words) <= 0) return 0;
    if ((event.spec->attr.read_format & PERF_FORMAT_GROUP) == 0) return words[1];
    const auto& leader = event.spec->leader;
    const auto earlier = std::span(context_.plan.events).first(event.index);
    const auto place = leader ? 1 + std::ranges::count(earlier, leader, &EventSpec::leader) : 0;
    return words.at(2 + 2 * static_cast<std::size_t>(place));
  }

  // The samples that found their ring full.
  [[nodiscard]] u64 read_overruns() const {
    u64 total = 0;
    for (const OpenEvent& event : context_.open_events) {
      const EventRole role = event.spec->role;
      if (role == EventRole::sideband || role == EventRole::fault_entry) continue;
      total += lost_by(event);
    }
    return total;
  }

  DeliveryContext context_;
  std::deque<Stream> streams_;  // by event
  std::vector<u64> heads_;
  std::optional<MemberKind> members_;
  std::unordered_set<u32> threads_;
  SampleBuffer samples_;
  DataSourceCache data_sources_;
  u64 started_at_ = 0;
  Totals totals_;
  perf::LossTally losses_;
  u64 overruns_before_start_ = 0;
  u64 final_overruns_ = 0;
};

}  // namespace

std::unique_ptr<Delivery> make_ring_delivery(const DeliveryContext& context) {
  return std::make_unique<RingDelivery>(context);
}

}  // namespace addrtop
