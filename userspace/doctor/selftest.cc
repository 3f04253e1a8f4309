#include "doctor/selftest.h"

#include <fmt/format.h>
#include <sys/mman.h>

#include "doctor/own_thread_capture.h"
#include "formats/recording/writer.h"
#include "model/clock.h"
#include "rings/shared_memory.h"
#include "system/system_files.h"

// The linker marks out the section of touch() with these.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" const char __start_addrtop_touch[];
extern "C" const char __stop_addrtop_touch[];
// NOLINTEND(bugprone-reserved-identifier)

namespace addrtop {
namespace {

constexpr u64 buffer_size = u64{256} << 20;  // larger than the caches
constexpr u64 exact_accesses = 200;
constexpr u64 hardware_test_time = 500'000'000;
constexpr u64 hardware_test_period = 32768;  // IBS and SPE accept it
// PEBS counts only some of the slow loads, and no fast one.
constexpr u64 pebs_test_period = 1009;
constexpr u64 timer_test_time = 300'000'000;
constexpr u64 least_hardware_samples = 10;

// Its only accesses are to `word`, and to the stack when it returns.
[[gnu::noinline, gnu::section("addrtop_touch")]] void touch(volatile u64* word) {
#pragma GCC unroll 1
  for (int i = 0; i < 4; ++i) *word = *word + 1;
}

// An emulator takes interrupts only at jumps and within string instructions.
[[gnu::noinline, gnu::section("addrtop_touch")]] void touch_as_string(
    [[maybe_unused]] volatile u64* word) {
#if defined(__x86_64__)
  u64 count = 4;
  asm volatile("rep stosb" : "+D"(word), "+c"(count) : "a"(1) : "memory");
#endif
}

bool is_in_touch(u64 ip) {
  return ip >= reinterpret_cast<u64>(__start_addrtop_touch) &&
         ip < reinterpret_cast<u64>(__stop_addrtop_touch);
}

// Untouched memory in small pages.
class Buffer {
 public:
  Buffer()
      : start_(::mmap(nullptr, buffer_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                      0)) {
    if (start_ == MAP_FAILED) throw std::bad_alloc();
    ::madvise(start_, buffer_size, MADV_NOHUGEPAGE);
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { ::munmap(start_, buffer_size); }

  [[nodiscard]] volatile u64* word_at(u64 offset) const {
    return static_cast<u64*>(start_) + offset / sizeof(u64);
  }
  [[nodiscard]] u64 offset_of(u64 address) const { return address - reinterpret_cast<u64>(start_); }
  void fill() const { std::memset(start_, 1, buffer_size); }

 private:
  void* start_;
};

struct Collector final : Sink {
  void on_samples(SampleBatch batch) override {
    for (const Sample* sample : batch) samples.emplace_back(*sample).extra_words = 0;
  }
  void on_end(const Outcome& outcome) override { lost = outcome.totals.lost; }

  std::vector<Sample> samples;
  u64 lost = 0;
};

using Verdict = std::pair<bool, std::string>;

// Each write must be one sample at its own address.
Verdict test_exact_source(OwnThreadCapture& capture, const Buffer& buffer, const SourceKind& source,
                          Collector& collector) {
  const u64 step = source.measure == Measure::accesses ? 0 : rings::page_size();
  capture.sample(
      [&] {
        for (u64 i = 0; i < exact_accesses; ++i) *buffer.word_at(i * step) = 1;
      },
      collector);
  std::ranges::stable_sort(collector.samples, {}, &Sample::time);
  u64 right = 0;
  u64 inside = 0;
  for (const Sample& sample : collector.samples) {
    if (buffer.offset_of(sample.addr) >= buffer_size) continue;
    const bool is_timed_if_due =
        has(sample, AT_HAS_LATENCY) == (source.latency_unit != LatencyUnit::none);
    if (buffer.offset_of(sample.addr) == inside++ * step && is_timed_if_due) ++right;
  }
  return {right == exact_accesses && inside == exact_accesses,
          fmt::format("{} writes gave {} samples, {} of them right; {} lost", exact_accesses,
                      inside, right, collector.lost)};
}

void touch_at_random(const Buffer& buffer, u64& state, void (*how)(volatile u64*)) {
  for (int i = 0; i < 10'000; ++i)
    how(buffer.word_at((state = at_mix(state, 1)) % (buffer_size - sizeof(u64))));
}

// Only some accesses are sampled, but those in touch() must name the buffer.
Verdict judge_sampled_touches(const Collector& collector, const Buffer& buffer, bool has_latency) {
  u64 right = 0;
  u64 wrong = 0;
  u64 timed = 0;
  for (const Sample& sample : collector.samples) {
    constexpr u64 stack_reach = u64{64} << 10;
    const bool on_stack =
        sample.addr - (reinterpret_cast<u64>(&collector) - stack_reach) < 2 * stack_reach;
    if (!is_in_touch(sample.ip) || !has(sample, AT_HAS_ADDR) || on_stack) continue;
    const bool is_right = buffer.offset_of(sample.addr) < buffer_size && sample.op != 0 &&
                          sample.tid == static_cast<u32>(::gettid());
    ++(is_right ? right : wrong);
    if (is_right && has(sample, AT_HAS_LATENCY)) ++timed;
  }
  return {
      right >= least_hardware_samples && wrong * 100 <= right && (timed != 0) == has_latency,
      fmt::format("{} samples; of those in the test loop {} right, {} wrong{}; {} lost",
                  collector.samples.size(), right, wrong,
                  has_latency ? fmt::format(", {} with a latency", timed) : "", collector.lost)};
}

Verdict test_hardware_source(OwnThreadCapture& capture, const Buffer& buffer,
                             Collector& collector) {
  capture.sample(
      [&] {
        u64 state = 1;
        for (const u64 end = now() + hardware_test_time; now() < end;)
          touch_at_random(buffer, state, touch);
      },
      collector);
  return judge_sampled_touches(collector, buffer, true);
}

// With checkpoints on the way, so that the later samples find their recipes in the kernel.
Verdict test_timer(OwnThreadCapture& capture, const Buffer& buffer, Collector& collector) {
  capture.sample(
      [&] {
        u64 state = 1;
        const u64 start = now(CLOCK_THREAD_CPUTIME_ID);
        // Under an emulator few ticks fall on an access, so a test that has not passed goes on.
        const auto is_done = [&] {
          const u64 spent = now(CLOCK_THREAD_CPUTIME_ID) - start;
          return spent >= 10 * timer_test_time ||
                 (spent >= timer_test_time &&
                  judge_sampled_touches(collector, buffer, false).first);
        };
        while (!is_done()) {
          touch_at_random(buffer, state, touch);
          touch_at_random(buffer, state, touch_as_string);
          capture.checkpoint(collector);
        }
      },
      collector);
  return judge_sampled_touches(collector, buffer, false);
}

std::string recording_of(RunInfo info, const std::vector<Sample>& samples) {
  constexpr std::size_t most_samples = 500;
  std::vector<const Sample*> own;
  for (const Sample& sample : samples) {
    if (own.size() < most_samples && !has(sample, AT_IN_KERNEL) &&
        !is_kernel_address(sample.addr) && sample.tid == static_cast<u32>(::gettid()))
      own.push_back(&sample);
  }
  info.host.name.clear();
  info.host.kernel_build_id.clear();
  info.start_wall_time.reset();
  const auto memory = rings::checked_fd(::memfd_create("selftest", MFD_CLOEXEC), "memfd_create");
  rings::FileWriter file(nullptr, memory.get());
  recording::Writer writer(info, file);
  writer.on_samples(own);
  Outcome outcome;
  outcome.totals.kept = own.size();
  outcome.totals.filtered = samples.size() - own.size();
  writer.on_end(outcome);
  return read_text_file(fmt::format("/proc/self/fd/{}", memory.get())).value_or("");
}

Verdict test_source(const SourceKind& source, Path path, Trial& trial) {
  const bool is_hardware = source.hardware != Driver::generic;
  const Buffer buffer;
  if (is_hardware || source.measure == Measure::time) buffer.fill();
  SourceRequest request;
  FilterRequest filter;
  request.path = path;
  if (is_hardware) request.period = hardware_test_period;
  if (source.counts_only_slow_loads) {
    request.period = pebs_test_period;
    filter.expression = "op == load";
  }
  OwnThreadCapture capture(source, buffer.word_at(0), request, filter);
  trial.events = capture.source().plan().events;
  Collector collector;
  Verdict verdict;
  if (source.measure == Measure::time) {
    verdict = test_timer(capture, buffer, collector);
  } else {
    verdict = is_hardware ? test_hardware_source(capture, buffer, collector)
                          : test_exact_source(capture, buffer, source, collector);
  }
  trial.recording = recording_of(capture.source().info(), collector.samples);
  return verdict;
}

Trial run_selftest(const SourceKind& source, Path path) {
  const std::string subject = fmt::format("{}/{}", source.name, name_of(path));
  Trial trial;
  try {
    const auto [passed, detail] = test_source(source, path, trial);
    trial.verdict = {subject, passed, detail,
                     passed ? "" : "try the other path, and send us the self-test's report"};
  } catch (const Error& error) {
    trial.verdict = {subject, false, error.what(), error.fix()};
  }
  return trial;
}

}  // namespace

std::vector<Trial> run_selftests(const std::vector<Finding>& sources) {
  const bool can_use_bpf = with_own_privileges({}).can_use_bpf;
  std::vector<Trial> trials;
  for (std::size_t index = 0; index < sources.size(); ++index) {
    if (!sources[index].works) continue;
    const SourceKind& source = *all_sources()[index];
    if (can_use_bpf) trials.push_back(run_selftest(source, Path::bpf));
    trials.push_back(run_selftest(source, Path::mmap));
  }
  return trials;
}

}  // namespace addrtop
