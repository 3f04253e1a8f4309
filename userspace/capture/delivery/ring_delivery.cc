// The mmap path: samples are read from perf's own rings. Whoever receives them filters them.

#include <deque>
#include <set>

#include "bpf/data_source.h"
#include "capture/delivery/member_picker.h"
#include "capture/delivery/trace_buffers.h"
#include "events/kernel_fit.h"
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
    if (kernel_counts_overruns_) event.attr.read_format |= PERF_FORMAT_LOST;
    u32 traits = traits_of(event);
    if (!context_.plan.extra.latencies) traits &= ~u32{AT_TIMES_INSTRUCTION};
    Stream& stream = streams_.emplace_back(Stream{{event.attr, traits, index}, event.role});
    if (event.role == EventRole::leader) return;
    stream.layout.keeps_trace = event.attr.aux_sample_size != 0;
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
    if (event.spec->driver == Driver::pt) return traces_.connect(event);
    if (event.spec->role == EventRole::leader) return connect_leader(event);
    RingSet& rings = streams_[event.index].rings;
    if (event.site.cpu >= 0) return rings.connect(event.fd.get(), static_cast<u32>(event.site.cpu));
    // An event that follows one thread over all CPUs has a ring of its own.
    const std::size_t threads = std::max(context_.target.ids().size(), online_cpus().size());
    rings.add_own_ring_of(event.fd.get(), static_cast<u32>(event.site.task),
                          perf_ring_size(context_.options.ring_size, threads, streams_.size()));
  }

  void forget_events() override { traces_.clear(); }
  void retire(const OpenEvent& event) override {
    if (event.spec->driver == Driver::pt) traces_.release(event);
  }

  bool keep_only(MemberKind kind, const std::function<std::vector<u32>()>& list) override {
    picker_.keep_only(kind, list);
    return true;
  }

  void start(rings::IoLoop& loop, std::uint32_t tag) override {
    for (const Stream& stream : streams_) stream.rings.watch(loop, tag);
    // What piled up while we attached would take the room of the first samples.
    const u64 occurrences = read_occurrences();
    for_each_ring([this](Stream& stream, rings::PerfRing& ring) {
      ring.drain([&](Bytes record) { note_arrival(stream, perf::Record(record)); });
    });
    overruns_before_start_ = read_overruns(occurrences);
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
      const u64 unread = *head - ring.control().data_tail;
      if (unread != 0) stream.note_fill(ring, unread);
      ring.drain_until(*head++, [&](Bytes bytes) {
        const perf::Record record(bytes);
        note_arrival(stream, record);
        if (record.type == PERF_RECORD_SAMPLE) take_sample(stream.layout, record);
        if (stream.role != EventRole::fault_entry) losses_.count(record, {});
        if (samples_.size() == batch_size) pass_on(sink);
      });
    });
    pass_on(sink);
    traces_.count_throttling(losses_);
  }

  // PEBS keeps its records until its buffer is full, the task leaves the CPU, or the event is read.
  u64 settle(Sink& sink, u64 taken_until) override {
    for (const OpenEvent& event : context_.open_events) {
      if (event.spec->driver == Driver::pebs && event.is_on) flush_records_of(event);
    }
    return Delivery::settle(sink, taken_until);
  }

  void drain_everything(Sink& sink) override {
    drain(sink);
    // A ring tells of an overrun only with the next record that fits, which may never come.
    final_overruns_ = read_overruns(read_occurrences());
    has_untold_overrun_ =
        !kernel_counts_overruns_ && std::ranges::any_of(streams_, [](const Stream& stream) {
          return !stream.samples_every_occurrence() && !stream.full_rings.empty();
        });
  }

  [[nodiscard]] Outcome outcome() const override {
    Outcome outcome{.totals = totals_};
    const u64 overruns = std::max({losses_.overrun(), final_overruns_, overruns_before_start_}) -
                         overruns_before_start_;
    const u64 period = context_.plan.fault_period;
    outcome.totals.lost = (overruns + period - 1) / period + losses_.dropped_by_hardware();
    outcome.totals.throttled_ns = losses_.throttled_ns();
    if (has_untold_overrun_) {
      outcome.warnings.emplace_back(
          "a ring was full at the end, and this kernel does not tell how many samples that lost");
    }
    return outcome;
  }

 private:
  struct Stream {
    perf::SampleLayout layout;
    EventRole role;
    RingSet rings{};
    // Those that were last found full. A ring tells of its loss only with its next record.
    std::set<const rings::PerfRing*> full_rings{};

    void note_fill(const rings::PerfRing& ring, u64 unread) {
      if (unread > ring.size() - ring.size() / 16) {
        full_rings.insert(&ring);
      } else {
        full_rings.erase(&ring);
      }
    }

    [[nodiscard]] bool samples_every_occurrence() const {
      return addrtop::samples_every_occurrence(layout.attr) &&
             (layout.attr.read_format & PERF_FORMAT_GROUP) == 0;
    }
    // Whether the difference between its events' counts and its samples is what was lost.
    [[nodiscard]] bool is_audited() const {
      return role != EventRole::fault_entry && samples_every_occurrence();
    }
  };

  // From Linux 6.16 on, only a group's leader tells of throttling.
  void connect_leader(const OpenEvent& leader) {
    const std::vector<EventSpec>& events = context_.plan.events;
    const auto member =
        std::ranges::find(events, std::optional<std::size_t>(leader.index), &EventSpec::leader);
    if (member == events.end() || leader.site.cpu < 0) return;
    streams_[static_cast<std::size_t>(member - events.begin())].rings.connect(
        leader.fd.get(), static_cast<u32>(leader.site.cpu));
  }

  void note_arrival(const Stream& stream, const perf::Record& record) {
    if (!kernel_counts_overruns_ && record.type == PERF_RECORD_SAMPLE && stream.is_audited())
      ++audited_samples_;
  }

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
    const bool is_outside = sample.time < started_at_ || !picker_.takes(sample.pid, sample.tid) ||
                            at_is_in_dropped_mode(layout.traits, &sample);
    // IBS goes on in a virtual machine, whose addresses mean nothing in the task that runs it.
    const u16 mode = record.misc & PERF_RECORD_MISC_CPUMODE_MASK;
    const bool is_of_guest =
        (layout.traits & (AT_IS_IBS_OP | AT_IS_IBS_FETCH)) != 0 &&
        (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER);
    const bool is_unwanted =
        !is_outside && (is_of_guest || at_is_unwanted_op(layout.traits, &sample));
    if (is_unwanted) ++totals_.filtered;
    if (is_outside || is_unwanted) samples_.remove_last(sample);
  }

  void pass_on(Sink& sink) {
    if (samples_.empty()) return;
    totals_.kept += samples_.size();
    sink.on_samples(samples_.batch());
    samples_.clear();
  }

  // A group is read as its size, then a count and a loss for each member, in the order of the plan.
  [[nodiscard]] u64 lost_by(const OpenEvent& event) const {
    if ((event.spec->attr.read_format & PERF_FORMAT_GROUP) == 0) return read_event(event).lost;
    std::array<u64, 128> words{};
    if (::read(event.fd.get(), words.data(), sizeof words) <= 0) return 0;
    const auto& leader = event.spec->leader;
    const auto earlier = std::span(context_.plan.events).first(event.index);
    const auto place = leader ? 1 + std::ranges::count(earlier, leader, &EventSpec::leader) : 0;
    return words.at(2 + 2 * static_cast<std::size_t>(place));
  }

  void flush_records_of(const OpenEvent& event) const { static_cast<void>(lost_by(event)); }

  // The counts of the audited events, where the kernel does not count overruns.
  [[nodiscard]] u64 read_occurrences() const {
    u64 total = 0;
    for (const OpenEvent& event : context_.open_events) {
      if (!kernel_counts_overruns_ && event.index < streams_.size() &&
          streams_[event.index].is_audited())
        total += read_event(event).count;
    }
    return total;
  }

  // The samples that found their ring full. `occurrences` were read before the last drain.
  [[nodiscard]] u64 read_overruns(u64 occurrences) const {
    if (!kernel_counts_overruns_) return occurrences - std::min(occurrences, audited_samples_);
    u64 total = 0;
    for (const OpenEvent& event : context_.open_events) {
      const EventRole role = event.spec->role;
      if (role == EventRole::sideband || role == EventRole::fault_entry ||
          event.spec->driver == Driver::pt)
        continue;
      total += lost_by(event);
    }
    return total;
  }

  DeliveryContext context_;
  std::deque<Stream> streams_;  // by event
  TraceBuffers traces_;
  std::vector<u64> heads_;
  MemberPicker picker_{context_.sideband};
  bool kernel_counts_overruns_ = kernel_counts_overruns();
  SampleBuffer samples_;
  DataSourceCache data_sources_;
  u64 started_at_ = 0;
  Totals totals_;
  perf::LossTally losses_;
  u64 overruns_before_start_ = 0;
  u64 final_overruns_ = 0;
  u64 audited_samples_ = 0;
  bool has_untold_overrun_ = false;
};

}  // namespace

std::unique_ptr<Delivery> make_ring_delivery(const DeliveryContext& context) {
  return std::make_unique<RingDelivery>(context);
}

}  // namespace addrtop
