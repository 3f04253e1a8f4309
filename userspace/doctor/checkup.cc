#include "doctor/checkup.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include "capture/live/live_source.h"
#include "model/clock.h"
#include "rings/shared_memory.h"
#include "system/privileges.h"

// The linker marks out the section of touch() with these.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" const char __start_addrtop_touch[];
extern "C" const char __stop_addrtop_touch[];
// NOLINTEND(bugprone-reserved-identifier)

namespace addrtop {
namespace {

// A source that is attached to the calling thread.
class OwnThreadCapture {
 public:
  // A source that needs to be told what to sample is aimed at `word`.
  OwnThreadCapture(const SourceKind& source, const volatile u64* word, SourceRequest request = {})
      : source_(aimed(std::move(request), source, word), this_thread(), {}, {}),
        capture_(source_.open(nullptr, {})) {}

  // The rings must hold the samples of `work`, unless it calls checkpoint() on the way.
  void sample(const std::function<void()>& work, Sink& sink) {
    const auto loop = rings::make_epoll_loop();
    capture_->start(*loop, 1);
    work();
    capture_->finish(sink);
  }
  void checkpoint(Sink& sink) { capture_->checkpoint(sink); }

 private:
  static SourceRequest aimed(SourceRequest request, const SourceKind& source,
                             const volatile u64* word) {
    request.source = &source;
    if (source.subjects != nullptr)
      request.*source.subjects = {source.example_subject(reinterpret_cast<u64>(word))};
    return request;
  }

  static TargetRequest this_thread() {
    TargetRequest request;
    request.tids = {static_cast<u32>(::gettid())};
    return request;
  }

  LiveSource source_;
  std::unique_ptr<Capture> capture_;
};

Finding unless(std::string subject, const std::optional<Error>& obstacle, std::string detail) {
  if (obstacle) return {std::move(subject), false, obstacle->what(), obstacle->fix()};
  return {std::move(subject), true, std::move(detail)};
}

std::optional<Error> obstacle_to_source(const SourceKind& source) {
  static u64 watched = 0;
  try {
    const OwnThreadCapture capture(source, &watched);
    return {};
  } catch (const Error& error) {
    return error;
  } catch (const std::system_error& error) {
    return failure(error.what(), "look for a reason in the kernel log");
  }
}

std::optional<Error> obstacle_to_uring(const Privileges& privileges) {
  try {
    rings::make_uring_loop();
    return {};
  } catch (const std::system_error& error) {
    return failure(explain_uring_failure(error.code().value(), privileges).what(),
                   "none is needed: addrtop uses epoll instead");
  }
}

std::vector<Finding> check_system() {
  const Privileges privileges = current_privileges();
  const bool has_btf = ::access("/sys/kernel/btf/vmlinux", R_OK) == 0;
  return {
      {"btf", has_btf,
       has_btf ? "the kernel describes its types" : "/sys/kernel/btf/vmlinux is missing",
       has_btf ? "" : "use a kernel built with CONFIG_DEBUG_INFO_BTF"},
      unless("bpf", obstacle_to_bpf(privileges), "this user may load programs"),
      unless("perf", obstacle_to_perf(privileges, false),
             fmt::format("this user may sample {} (perf_event_paranoid is {})",
                         may_watch_cpus(privileges) ? "every task" : "their own processes",
                         privileges.perf_event_paranoid.value_or(0))),
      unless("io_uring", obstacle_to_uring(privileges), "available"),
  };
}

constexpr u64 buffer_size = u64{256} << 20;  // larger than the caches
constexpr u64 exact_accesses = 200;
constexpr u64 hardware_test_time = 500'000'000;
constexpr u64 hardware_test_period = 32768;  // every vendor accepts it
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
    for (const Sample* sample : batch) samples.push_back(*sample);
  }
  void on_end(const Outcome& outcome) override { lost = outcome.totals.lost; }

  std::vector<Sample> samples;
  u64 lost = 0;
};

using Verdict = std::pair<bool, std::string>;

// Each write must be one sample at its own address.
Verdict test_exact_source(OwnThreadCapture& capture, const Buffer& buffer,
                          const SourceKind& source) {
  const u64 step = source.measure == Measure::accesses ? 0 : rings::page_size();
  Collector collector;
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

Verdict test_hardware_source(OwnThreadCapture& capture, const Buffer& buffer) {
  Collector collector;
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
Verdict test_timer(OwnThreadCapture& capture, const Buffer& buffer) {
  Collector collector;
  capture.sample(
      [&] {
        u64 state = 1;
        for (const u64 end = now(CLOCK_THREAD_CPUTIME_ID) + timer_test_time;
             now(CLOCK_THREAD_CPUTIME_ID) < end;) {
          touch_at_random(buffer, state, touch);
          touch_at_random(buffer, state, touch_as_string);
          capture.checkpoint(collector);
        }
      },
      collector);
  return judge_sampled_touches(collector, buffer, false);
}

Verdict test_source(const SourceKind& source, Path path) {
  const bool is_hardware = source.hardware != Driver::generic;
  const Buffer buffer;
  if (is_hardware || source.measure == Measure::time) buffer.fill();
  SourceRequest request;
  request.path = path;
  if (is_hardware) request.period = hardware_test_period;
  OwnThreadCapture capture(source, buffer.word_at(0), request);
  if (source.measure == Measure::time) return test_timer(capture, buffer);
  return is_hardware ? test_hardware_source(capture, buffer)
                     : test_exact_source(capture, buffer, source);
}

Finding run_selftest(const SourceKind& source, Path path) {
  const std::string subject = fmt::format("{}/{}", source.name, name_of(path));
  try {
    const auto [passed, detail] = test_source(source, path);
    return {subject, passed, detail,
            passed ? "" : "try the other path, and report this with the output of 'addrtop list'"};
  } catch (const Error& error) {
    return {subject, false, error.what(), error.fix()};
  }
}

}  // namespace

Checkup check_this_host() {
  const SourceChoice automatic = choose_source(with_own_privileges({}), probe_hardware());
  Checkup checkup{check_system(),
                  {},
                  std::string(automatic.source->name),
                  std::string(name_of(automatic.path))};
  for (const SourceKind* source : all_sources()) {
    checkup.sources.push_back(
        unless(std::string(source->name), obstacle_to_source(*source), std::string(source->help)));
  }
  return checkup;
}

std::vector<Finding> run_selftests(const std::vector<Finding>& sources) {
  const bool can_use_bpf = with_own_privileges({}).can_use_bpf;
  std::vector<Finding> verdicts;
  for (std::size_t index = 0; index < sources.size(); ++index) {
    if (!sources[index].works) continue;
    const SourceKind& source = *all_sources()[index];
    if (can_use_bpf) verdicts.push_back(run_selftest(source, Path::bpf));
    verdicts.push_back(run_selftest(source, Path::mmap));
  }
  return verdicts;
}

}  // namespace addrtop
