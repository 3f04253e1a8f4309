#include <random>

#include "filter/filter.h"
#include "fuzz/target.h"

namespace fuzz {
namespace {

using namespace addrtop;

// Its values lie at the edges of the filter's terms, where a mistake would show.
Sample sample_near(const at_filter& program, std::mt19937_64& random) {
  const auto edge = [&]() -> u64 {
    const at_term& term = program.terms[random() % std::max(program.term_count, 1U)];
    return (random() % 2 == 0 ? term.first : term.second) + random() % 3 - 1;
  };
  Sample sample{};
  sample.flags = static_cast<u16>(AT_HAS_IP | (random() & (AT_IS_ROW - 1)));
  sample.level = static_cast<u8>(random() % AT_LEVEL_COUNT);
  sample.op = random() % 16;
  sample.fault = static_cast<u8>(random() % (AT_FAULT_MAJOR + 1));
  sample.page_shift = random() % 32;
  sample.access = static_cast<u8>(random() % AT_RECOVERY_COUNT);
  sample.data_src = random();
  sample.cpu = static_cast<u16>(edge());
  sample.pid = sample.tid = static_cast<u32>(edge());
  for (u64* value : {&sample.time, &sample.ip, &sample.addr, &sample.latency, &sample.period})
    *value = edge();
  return sample;
}

bool kernel_keeps(const at_filter& program, const Sample& sample) {
  u32 next = program.entry;
  while (next < program.term_count) {
    const u32 later = at_filter_step(&program, next, &sample, Comm{}.data(), 0);
    require(later > next, "jumps go forward");
    next = later;
  }
  require(next == AT_FILTER_KEEP || next == AT_FILTER_DROP, "a filter ends in a verdict");
  return next == AT_FILTER_KEEP;
}

bool is_within(const FilterBounds& bounds, const Sample& sample) {
  return bounds.allows_op(sample.op) && (bounds.levels >> sample.level & 1) != 0 &&
         (has(sample, AT_IN_KERNEL) ? bounds.allows_kernel : bounds.allows_user) &&
         (!bounds.least_latency ||
          (has(sample, AT_HAS_LATENCY) && sample.latency >= *bounds.least_latency));
}

// The first byte chooses the unit of latency.
void run_filter(std::string_view input) {
  const auto kind = take<u8>(input);
  RunInfo run;
  run.latency_unit = static_cast<LatencyUnit>(kind % 3);
  run.host.cpu_khz = kind < 128 ? 2'000'000 : 0;
  const std::string text(input);
  std::optional<Filter> filter;
  std::optional<Filter> opposite;
  if (!is_accepted([&] { filter = Filter({{}, text}, run); })) return;
  // It may now be nested too deep.
  is_accepted([&] { opposite = Filter({{}, "!(" + text + ")"}, run); });

  const FilterBounds bounds = bounds_of(*filter);
  NamePool names;
  const ProcessTable processes(names);
  std::mt19937_64 random(kind);
  for (int i = 0; i < 16; ++i) {
    const Sample sample = sample_near(filter->kernel_part(), random);
    const bool is_kept = filter->keeps(sample, processes, 1);
    const bool passes_kernel = kernel_keeps(filter->kernel_part(), sample);
    require(passes_kernel == is_kept || (passes_kernel && filter->needs_userspace()),
            "the kernel's part agrees with the whole");
    require(!is_kept || is_within(bounds, sample), "hardware drops nothing that the filter keeps");
    require(!opposite || opposite->keeps(sample, processes, 1) != is_kept, "! negates");
  }
}

Seeds filter_seeds() {
  return {"1latency > 10us && pid == 7",
          "1weight in 100..0x200, mem_op == load || !(level >= L3 and not kernel)",
          "2latency<=1.5 ms or comm != \"io worker\" or fault = copy-on-write",
          "0addr in 0x7f00_0000..0x7f20_0000 && (snoop == hitm || tlb != L1-miss) && locked",
          "1mapping == '[heap]' || object == “a b” || !(recovery == gather, time < 2s)",
          "0pagesize >= 2M, period < 5, cpu != 1, tid > 3, ip >= 1, locked == false",
          "1function == a::b || field == x || srcline == a.cc:1 || caller == f || region == r",
          "1level in L1..remote-RAM && time in 5..18446744073709551615"};
}

}  // namespace

Target filter_target() { return {run_filter, filter_seeds, 1024, 5000}; }

}  // namespace fuzz
