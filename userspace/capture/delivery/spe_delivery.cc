// Arm SPE, which runs no program and writes packets into an AUX buffer. The mmap path decodes them
// where they lie; the bpf path hands them to a program.
#include <fmt/format.h>

#include <set>

#include "capture/delivery/delivery.h"
#include "capture/delivery/spe_feeder.h"
#include "capture/perf/ring_set.h"
#include "formats/spe/decoder.h"
#include "system/procfs.h"
#include "system/system_files.h"

#include "rings/perf_ring.h"

namespace addrtop {
namespace {

// For the notices of chunks and of context switches.
constexpr std::size_t notice_ring_size = std::size_t{128} << 10;
// The hardware announces its data only at the watermark, or when it is stopped. It takes no samples
// for the moment of a stop, so that is done only to a buffer that has been quiet this long.
constexpr u64 flush_period = 250'000'000;
// Bounds the memory for decoded samples.
constexpr std::size_t decode_step = std::size_t{64} << 10;

struct AuxNotice {
  u64 offset;
  u64 size;
  u64 flags;
};

class SpeDelivery final : public Delivery {
 public:
  explicit SpeDelivery(const DeliveryContext& context)
      : context_(context),
        decoder_(tasks_, context.plan.extra),
        trusts_context_(own_pid_namespace() == 0) {
    if (context.plan.path == Path::bpf) {
      pipeline_.emplace(context.options, context.filter,
                        KernelPipeline::Layout{.programs = {Program::spe}, .lanes = {0}});
      feeder_.emplace(*pipeline_, tasks_, context.plan.extra);
    }
    context.sideband.listen([this](const ProcessEvent& event) { tasks_.apply(event); });
  }

  void prepare(EventSpec& event, u16 /*index*/) override {
    event.attr.wakeup_watermark = notice_ring_size / 4;
    event.attr.aux_watermark = static_cast<u32>(buffer_size_ / 4);
  }

  // Where records carry no context packet, only the switches tell whose they are. Even a task's own
  // event runs on when its child takes over the CPU. These are never stopped, so none is missed.
  [[nodiscard]] std::vector<EventSpec> companions() const override {
    std::vector<EventSpec> switches;
    for (const EventSpec& spe : context_.plan.events) {
      EventSpec& event = switches.emplace_back(dummy_event("context switches"));
      event.attr.sample_type = spe.attr.sample_type;
      event.attr.context_switch = 1;
      event.cpus = spe.cpus;
    }
    return switches;
  }

  // SPE admits no idle event beside the real ones, so the first on each CPU owns the buffer.
  void connect(const OpenEvent& event) override {
    const auto cpu = static_cast<u32>(event.site.cpu);
    if (buffers_.contains(cpu) && event.spec->driver == Driver::spe &&
        buffers_.at(cpu).event != event.spec) {
      throw usage_error("a CPU has one SPE unit, and two events ask for it", "keep one of them");
    }
    if (buffers_.contains(cpu)) return notices_.connect(event.fd.get(), cpu);
    const rings::PerfRing& ring = notices_.add_own_ring_of(event.fd.get(), cpu, notice_ring_size);
    try {
      buffers_.emplace(cpu, Buffer{{ring, buffer_size_}, event.spec, event.index});
    } catch (const std::system_error& error) {
      throw cannot_lock_memory(error);
    }
  }

  void forget_events() override {
    buffers_.clear();
    notices_.by_cpu().clear();
  }

  [[nodiscard]] std::optional<Hits> hits() const override {
    return Hits{pipeline_ ? pipeline_->totals().seen() : kept_ + decoder_.filtered()};
  }
  void announce(const at_slice& slice) override { weight_ = slice.weight; }
  void set_paused(bool is_paused) override { is_paused_ = is_paused; }

  void start(rings::IoLoop& loop, std::uint32_t tag) override {
    notices_.watch(loop, tag);
    // What was taken while we attached is not seen.
    control_events(PERF_EVENT_IOC_DISABLE, {});
    read_notices();
    for (auto& [cpu, buffer] : buffers_) buffer.aux.release(buffer.aux.head());
    chunks_.clear();
    control_events(PERF_EVENT_IOC_ENABLE, {});
    is_started_ = true;
  }

  void drain(Sink& sink) override {
    read_notices();
    context_.sideband.deliver(sink);
    std::set<u32> stalled;
    for (const auto& [notice, chunk] : chunks_) {
      const u32 cpu = chunk.cpu.value();
      rings::AuxRing& aux = buffers_.at(cpu).aux;
      spe::Chunk part = chunk;
      for (const Bytes bytes : aux.spans(notice.offset, notice.size)) {
        decode(part, bytes, sink);
        part.position += bytes.size();
      }
      aux.release(notice.offset + notice.size);
      gaps_.count(notice.flags);
      if ((notice.flags & PERF_AUX_FLAG_TRUNCATED) != 0) stalled.insert(cpu);
    }
    chunks_.clear();
    for (const u32 cpu : stalled) restart(cpu);
  }

  u64 settle(Sink& sink, u64 taken_until) override {
    read_notices();
    u64 settled = taken_until;
    for (auto& [cpu, buffer] : buffers_) {
      if (!buffer.is_running) continue;
      if (buffer.quiet_since + flush_period < taken_until) {
        restart(cpu);
        buffer.quiet_since = taken_until;
      }
      settled = std::min(settled, buffer.quiet_since);
    }
    drain(sink);
    return pipeline_ ? pipeline_->settle(sink, settled) : settled;
  }

  void disarm() override { is_started_ = false; }

  void drain_everything(Sink& sink) override {
    drain(sink);
    if (pipeline_) pipeline_->drain_everything(sink);
  }

  [[nodiscard]] Outcome outcome() const override {
    Outcome outcome;
    if (pipeline_) {
      outcome.totals = pipeline_->totals();
    } else {
      outcome.totals.kept = kept_;
      outcome.totals.filtered = decoder_.filtered();
      outcome.totals.lost = decoder_.damage().records;
    }
    for (const std::string& loss :
         spe::describe_losses(feeder_ ? feeder_->damage() : decoder_.damage(), gaps_)) {
      outcome.warnings.push_back("the SPE trace " + loss);
    }
    if (lost_notices_ != 0) {
      outcome.warnings.push_back(
          fmt::format("{} notices of SPE data or of context switches were lost, so samples or "
                      "their threads may be missing",
                      lost_notices_));
    }
    return outcome;
  }

  [[nodiscard]] KernelPipeline* kernel() override { return pipeline_ ? &*pipeline_ : nullptr; }

 private:
  struct Buffer {
    rings::AuxRing aux;
    const EventSpec* event;
    u16 index;
    bool is_running = false;  // a task's events are stopped while it is off this CPU
    u64 quiet_since = 0;      // it may hold data from this time on
    u64 left_at = 0;

    void follow(const perf::Record& record) {
      // When a child takes over from its parent at once, the events run on.
      constexpr u64 handover_time = 1'000'000;
      const u64 time = perf::time_of(event->attr, record).value_or(0);
      if (record.type == PERF_RECORD_SWITCH && (record.misc & PERF_RECORD_MISC_SWITCH_OUT) != 0) {
        is_running = false;
        left_at = time;
      } else if (record.type == PERF_RECORD_AUX ||
                 (!std::exchange(is_running, true) && time - left_at > handover_time)) {
        quiet_since = time;
      }
    }
  };

  void read_notices() {
    for (auto& [cpu, ring] : notices_.by_cpu()) {
      ring.drain([this, cpu = cpu](Bytes bytes) {
        const perf::Record record(bytes);
        Buffer& buffer = buffers_.at(cpu);
        buffer.follow(record);
        ByteReader in(record.body);
        if (record.type == PERF_RECORD_LOST) lost_notices_ += in.read<std::array<u64, 2>>()[1];
        if (record.type != PERF_RECORD_AUX) return tasks_.absorb(buffer.event->attr, record);
        const auto notice = in.read<AuxNotice>();
        chunks_.emplace_back(notice, describe_chunk(cpu, notice.offset));
      });
    }
  }

  [[nodiscard]] spe::Chunk describe_chunk(u32 cpu, u64 position) const {
    const Buffer& buffer = buffers_.at(cpu);
    spe::Chunk chunk{.cpu = cpu,
                     .event = buffer.index,
                     .period = buffer.event->attr.sample_period * weight_,
                     .midr = cpu < context_.plan.midrs.size() ? context_.plan.midrs[cpu] : 0,
                     .position = position,
                     .trusts_context = trusts_context_};
    if (const auto time = buffer.aux.time_conversion()) {
      chunk.clock = {time->zero, time->cycles, time->mask, 0, time->mult, time->shift};
    }
    return chunk;
  }

  void decode(spe::Chunk chunk, Bytes bytes, Sink& sink) {
    if (feeder_) return feeder_->decode(chunk, bytes, sink);
    spe::Decoder::Stream stream;
    while (!bytes.empty()) {
      const Bytes part = bytes.first(std::min(bytes.size(), decode_step));
      decoder_.decode_part(stream, chunk, part, samples_);
      bytes = bytes.subspan(part.size());
      chunk.position += part.size();
      kept_ += samples_.size();
      if (!samples_.empty()) sink.on_samples(samples_.batch());
      samples_.clear();
    }
    decoder_.end(stream);
  }

  // Stopping makes the hardware announce what it has. After a full buffer the kernel may still
  // think the event enabled, so enabling alone would not revive it.
  void restart(u32 cpu) {
    if (!is_started_ || is_paused_) return;
    control_events(PERF_EVENT_IOC_DISABLE, cpu);
    control_events(PERF_EVENT_IOC_ENABLE, cpu);
  }

  void control_events(unsigned long request, std::optional<u32> cpu) {
    for (const OpenEvent& event : context_.open_events) {
      if (event.spec->driver != Driver::spe || (cpu && event.site.cpu != static_cast<int>(*cpu)))
        continue;
      // Before the command has started, its exec is what enables these.
      if (is_started_ || !event.site.starts_at_exec) control_event(event.fd.get(), request);
    }
  }

  DeliveryContext context_;
  spe::Tasks tasks_;
  spe::Decoder decoder_;
  bool trusts_context_;
  std::size_t buffer_size_ = perf_ring_size(context_.options.ring_size, online_cpus().size(), 1);
  std::optional<KernelPipeline> pipeline_;
  std::optional<SpeFeeder> feeder_;
  RingSet notices_;
  std::map<u32, Buffer> buffers_;
  std::vector<std::pair<AuxNotice, spe::Chunk>> chunks_;
  SampleBuffer samples_;
  spe::Gaps gaps_;
  u64 kept_ = 0;
  u64 lost_notices_ = 0;
  u64 weight_ = 1;
  bool is_paused_ = false;
  bool is_started_ = false;
};

}  // namespace

std::unique_ptr<Delivery> make_spe_delivery(const DeliveryContext& context) {
  return std::make_unique<SpeDelivery>(context);
}

}  // namespace addrtop
