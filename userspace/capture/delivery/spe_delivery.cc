// Arm SPE, which runs no program and writes packets into an AUX buffer. The mmap path decodes them
// where they lie; the bpf path hands them to a program.
#include <fmt/format.h>

#include "capture/delivery/member_picker.h"
#include "capture/delivery/spe_feeder.h"
#include "capture/perf/ring_set.h"
#include "capture/perf/ring_sizes.h"
#include "formats/perf/aux_decoder.h"
#include "formats/spe/decoder.h"
#include "system/procfs.h"
#include "system/system_files.h"

#include "rings/perf_ring.h"

namespace addrtop {
namespace {

// The hardware announces its data only at the watermark, or when it is stopped. It takes no samples
// for the moment of a stop, so that is done only to a buffer that has been quiet this long.
constexpr u64 flush_period = 250'000'000;
// Bounds the memory for decoded samples.
constexpr std::size_t decode_step = std::size_t{64} << 10;

using perf::AuxNotice;

class SpeDelivery final : public Delivery {
 public:
  explicit SpeDelivery(const DeliveryContext& context)
      : context_(context),
        decoder_(tasks_, context.plan.extra),
        trusts_context_(own_pid_namespace() == 0) {
    if (context.plan.path == Path::bpf) {
      pipeline_.emplace(context.options, context.filter,
                        KernelPipeline::Layout{.programs = {Program::spe}, .lanes = {0}});
      feeder_.emplace(*pipeline_, tasks_, context.plan.extra,
                      [this](at_spe_task task) { return picker_.takes(task.pid, task.tid); });
    }
    context.sideband.listen([this](const ProcessEvent& event) { tasks_.apply(event); });
  }

  void prepare(EventSpec& event, u16 /*index*/) override {
    event.attr.wakeup_watermark = static_cast<u32>(notices_size_ / 4);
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
    const rings::PerfRing& ring = notices_.add_own_ring_of(event.fd.get(), cpu, notices_size_);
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

  bool keep_only(MemberKind kind, const std::function<std::vector<u32>()>& list) override {
    picker_.keep_only(kind, list);
    return true;
  }

  [[nodiscard]] std::optional<Hits> hits() const override {
    if (pipeline_) return Hits{pipeline_->totals().seen() + feeder_->strangers()};
    return Hits{kept_ + decoder_.filtered() + strangers_};
  }
  void announce(const at_slice& slice) override { weight_ = slice.weight; }
  void set_paused(bool is_paused) override { is_paused_ = is_paused; }

  void start(rings::IoLoop& loop, std::uint32_t tag) override {
    notices_.watch(loop, tag);
    // What was taken while we attached is not seen.
    control_events(PERF_EVENT_IOC_DISABLE, {});
    read_notices();
    for (auto& [cpu, buffer] : buffers_) buffer.aux.release(buffer.decoded = buffer.aux.head());
    chunks_.clear();
    control_events(PERF_EVENT_IOC_ENABLE, {});
    is_started_ = true;
  }

  void drain(Sink& sink) override {
    // The kernel writes a notice before it moves the head, so no notice of this data is still to
    // come.
    for (auto& [cpu, buffer] : buffers_) {
      buffer.written = buffer.aux.head();
      if (buffer.written + 1 >= buffer.decoded + buffer.aux.size()) buffer.may_be_stalled = true;
    }
    read_notices();
    context_.sideband.deliver(sink);
    for (const auto& [notice, chunk] : chunks_) {
      Buffer& buffer = buffers_.at(chunk.cpu.value());
      take_unannounced(chunk.cpu.value(), notice.position, sink);
      take(buffer, chunk, notice.size, sink);
      gaps_.count(notice.flags);
      if ((notice.flags & PERF_AUX_FLAG_TRUNCATED) != 0) buffer.may_be_stalled = true;
    }
    chunks_.clear();
    for (auto& [cpu, buffer] : buffers_) {
      take_unannounced(cpu, buffer.written, sink);
      if (std::exchange(buffer.may_be_stalled, false)) restart(cpu);
      tasks_.forget_turns(cpu, buffer.quiet_since - std::min(buffer.quiet_since, time_in_flight));
    }
  }

  u64 settle(Sink& sink, u64 taken_until) override {
    // A restart on a full buffer would leave the kernel about to disable the event again.
    drain(sink);
    u64 settled = taken_until;
    for (auto& [cpu, buffer] : buffers_) {
      if (!buffer.is_running) continue;
      if (buffer.quiet_since + flush_period < taken_until) {
        flush(cpu);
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
    if (lost_notices_ != 0 || has_unannounced_data_) {
      outcome.warnings.push_back(
          fmt::format("{} notices of SPE data or of context switches were lost, so samples or "
                      "their threads may be missing",
                      lost_notices_ != 0 ? std::to_string(lost_notices_) : "some"));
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
    u64 decoded = 0;  // positions in the buffer
    u64 written = 0;
    bool may_be_stalled = false;  // the kernel disables the event when its buffer is full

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
        if (record.type == PERF_RECORD_LOST) {
          lost_notices_ += in.read<std::array<u64, 2>>()[1];
          buffer.may_be_stalled = true;
        }
        if (record.type != PERF_RECORD_AUX) return tasks_.absorb(buffer.event->attr, record);
        const auto notice = in.read<AuxNotice>();
        chunks_.emplace_back(notice, describe_chunk(cpu, notice.position));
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

  void take(Buffer& buffer, spe::Chunk chunk, u64 size, Sink& sink) {
    for (const Bytes bytes : buffer.aux.spans(chunk.position, size)) {
      decode(chunk, bytes, sink);
      chunk.position += bytes.size();
    }
    buffer.decoded = std::max(buffer.decoded, chunk.position);
    buffer.aux.release(buffer.decoded);
  }

  // What lies between notices is the driver's padding, or data whose notice was lost. Left in the
  // buffer, either would stop the CPU for good, since a full buffer gives no further notice.
  void take_unannounced(u32 cpu, u64 end, Sink& sink) {
    Buffer& buffer = buffers_.at(cpu);
    if (end <= buffer.decoded) return;
    const auto is_padding = [](Bytes bytes) {
      return std::ranges::all_of(bytes, [](std::byte each) { return each == std::byte{}; });
    };
    if (std::ranges::all_of(buffer.aux.spans(buffer.decoded, end - buffer.decoded), is_padding))
      return buffer.aux.release(buffer.decoded = end);
    take(buffer, describe_chunk(cpu, buffer.decoded), end - buffer.decoded, sink);
    buffer.may_be_stalled = true;
    has_unannounced_data_ = true;
  }

  void decode(spe::Chunk chunk, Bytes bytes, Sink& sink) {
    if (feeder_) return feeder_->decode(chunk, bytes, sink);
    spe::Decoder::Stream stream;
    while (!bytes.empty()) {
      const Bytes part = bytes.first(std::min(bytes.size(), decode_step));
      decoder_.decode_part(stream, chunk, part, samples_);
      bytes = bytes.subspan(part.size());
      chunk.position += part.size();
      pass_on(sink);
    }
    decoder_.end(stream);
  }

  void pass_on(Sink& sink) {
    SampleBatch batch = samples_.batch();
    if (!picker_.takes_everyone()) {
      picked_.clear();
      std::ranges::copy_if(batch, std::back_inserter(picked_), [this](const Sample* sample) {
        return picker_.takes(sample->pid, sample->tid);
      });
      strangers_ += batch.size() - picked_.size();
      batch = picked_;
    }
    kept_ += batch.size();
    if (!batch.empty()) sink.on_samples(batch);
    samples_.clear();
  }

  // Stopping makes the hardware announce what it has. Setting the period stops and starts an event
  // in one step, so nothing runs unseen in between. It does not reach the copies that a task's
  // children have inherited.
  void flush(u32 cpu) {
    if (!is_started_ || is_paused_) return;
    for (const OpenEvent& event : context_.open_events) {
      if (!is_spe_on(event, cpu)) continue;
      if (event.site.is_on_task()) {
        control_event(event.fd.get(), PERF_EVENT_IOC_DISABLE);
      } else {
        change_period(event.fd.get(), event.spec->attr.sample_period);
      }
    }
    control_events(PERF_EVENT_IOC_ENABLE, cpu);
  }

  // After a full buffer the kernel may still think the event enabled, so enabling alone would not
  // revive it.
  void restart(u32 cpu) {
    if (!is_started_ || is_paused_) return;
    control_events(PERF_EVENT_IOC_DISABLE, cpu);
    control_events(PERF_EVENT_IOC_ENABLE, cpu);
  }

  static bool is_spe_on(const OpenEvent& event, std::optional<u32> cpu) {
    return event.spec->driver == Driver::spe && (!cpu || event.site.cpu == static_cast<int>(*cpu));
  }

  void control_events(unsigned long request, std::optional<u32> cpu) {
    for (const OpenEvent& event : context_.open_events) {
      if (!is_spe_on(event, cpu)) continue;
      // Before the command has started, its exec is what enables these.
      if (is_started_ || !event.site.starts_at_exec) control_event(event.fd.get(), request);
    }
  }

  DeliveryContext context_;
  spe::Tasks tasks_;
  spe::Decoder decoder_;
  bool trusts_context_;
  std::size_t buffer_size_ = perf_ring_size(context_.options.ring_size, online_cpus().size(), 1);
  std::size_t notices_size_ = std::max(notice_ring_size(online_cpus().size()), rings::page_size());
  MemberPicker picker_{context_.sideband};
  std::optional<KernelPipeline> pipeline_;
  std::optional<SpeFeeder> feeder_;
  RingSet notices_;
  std::map<u32, Buffer> buffers_;
  std::vector<std::pair<AuxNotice, spe::Chunk>> chunks_;
  SampleBuffer samples_;
  std::vector<const Sample*> picked_;
  spe::Gaps gaps_;
  u64 strangers_ = 0;  // samples of tasks outside the target
  bool has_unannounced_data_ = false;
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
