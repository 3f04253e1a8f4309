// The events that we would open on machines that we do not have.
#include "events/event_syntax.h"
#include "sources/source.h"
#include "support/machines.h"
#include "support/process.h"

using namespace addrtop;
using namespace test;

namespace {

using Notes = std::vector<std::string>;

// The kernel's conditions for batching PEBS records, with the default clock.
bool is_batched(const perf_event_attr& attr) {
  constexpr u64 allowed = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU |
                          PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION |
                          PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_PERIOD | PERF_SAMPLE_WEIGHT_STRUCT |
                          PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_INTR;
  const bool reloads = attr.freq == 0 && (attr.wakeup_events == 0 || attr.watermark != 0);
  return attr.precise_ip != 0 && reloads && (attr.sample_type & ~allowed) == 0;
}

using Configs = std::vector<u64>;

Configs configs_of(const SourcePlan& planned) {
  Configs configs;
  for (const EventSpec& event : planned.events) configs.push_back(event.attr.config);
  return configs;
}

perf_event_attr first_attr(const Machine& machine, const SourceRequest& request,
                           const std::string& filter = "") {
  return plan(machine, request, filter).events.at(0).attr;
}

}  // namespace

TEST_CASE("discovery finds each source, and leaves uncore PMUs unread") {
  const HardwareSupport intel = probe(skylake());
  CHECK(intel.sampler == Driver::pebs);
  CHECK(intel.vendor == Vendor::intel);
  CHECK(intel.pmus.size() == 1);
  CHECK(intel.other_pmus == std::vector<std::string>{"uncore_imc_0"});
  CHECK(probe(zen(3)).sampler == Driver::ibs_op);
  const HardwareSupport arm = probe(neoverse());
  CHECK(arm.sampler == Driver::spe);
  CHECK(arm.midrs == std::vector<u64>{0x413fd0c1, 0, 0x411fd401});

  CHECK(probe(skylake() + Machine{"cpu/caps/max_precise 0"}).sampler == Driver::generic);
  CHECK(probe({}).sampler == Driver::generic);
}

TEST_CASE("a missing source comes with its reason") {
  const std::string arm = "/proc/cpuinfo CPU implementer : 0x41";
  const auto [machine, source, reason] = GENERATE_COPY(table<Machine, std::string, std::string>({
      {virtual_machine(), "pebs", "hypervisor"},
      {zen(4), "pebs", "only Intel CPUs have it); use --source ibs"},
      {{"/proc/cpuinfo vendor_id : AuthenticAMD"}, "ibs", "firmware"},
      {{"/proc/cpuinfo vendor_id : GenuineIntel\nflags : pebs"}, "pebs", "newer kernel"},
      {{arm}, "spe", "modprobe arm_spe_pmu"},
      {{arm, "/sys/devices/system/cpu/vulnerabilities/meltdown Mitigation: PTI"},
       "spe",
       "isolation"},
  }));
  SourceRequest request;
  request.source = parse_source(source);
  const HardwareSupport hardware = probe(machine);
  CHECK_REFUSED(choose_source(request, hardware), "failure: missing hardware: ");
  CHECK_REFUSED(choose_source(request, hardware), reason);
}

TEST_CASE("auto chooses a source and a path") {
  SourceRequest request;
  CHECK(plan(virtual_machine()).source->name == "timer");
  CHECK(plan(skylake()).source->name == "pebs");
  CHECK(plan(skylake()).path == Path::bpf);
  CHECK(plan(neoverse()).path == Path::mmap);
  CHECK(plan(neoverse(), with_events("arm_spe_0//")).path == Path::mmap);
  CHECK_FALSE(plan(zen(3)).reason.empty());

  request.min_latency = Latency{9'999, LatencyUnit::ns};
  CHECK(plan(skylake(), request).hardware_filter == Notes{"loads", "latency > 19997 cycles"});
  CHECK(plan(virtual_machine(), request).source->name == "faults");
  request.min_latency->value = 10'000;
  CHECK(plan(skylake(), request).source->name == "faults");
  CHECK(plan(skylake(), request).latency_unit == LatencyUnit::ns);

  request = {};
  request.path = Path::bpf;
  CHECK(plan(neoverse(), request).path == Path::bpf);
}

TEST_CASE("the timer refuses what it cannot measure", "[timer]") {
  CHECK_REFUSED(plan(virtual_machine(), with_threshold(200)), "usage: --min-latency needs");
  CHECK_REFUSED(plan(virtual_machine(), with_threshold(200)), "--source faults");
  SourceRequest request = with_threshold(200);
  request.source = &timer_source;
  CHECK_REFUSED(plan(skylake(), request), "--source pebs");
  request.min_latency.reset();
  request.extra.physical_address = true;
  CHECK_REFUSED(plan(skylake(), request), "cannot give physical addresses");
}

TEST_CASE("PEBS uses each generation's events") {
  CHECK(configs_of(plan(westmere())) == Configs{0x100b});
  CHECK(configs_of(plan(broadwell())) == Configs{0x1cd, 0x82d0});
  CHECK(configs_of(plan(sapphire_rapids())) == Configs{0x8203, 0x1cd, 0x2cd});

  const SourcePlan hybrid = plan(alder_lake());
  REQUIRE(configs_of(hybrid) == Configs{0x5d0, 0x6d0, 0x8203, 0x1cd, 0x2cd});
  CHECK(hybrid.hardware_filter == Notes{"load latency > 30 cycles"});
  CHECK(hybrid.events[0].attr.type == 10);
  CHECK(hybrid.events[0].cpus == std::vector<u32>{4, 5});
  const EventSpec& aux = hybrid.events[2];
  const EventSpec& loads = hybrid.events[3];
  CHECK(aux.role == EventRole::leader);
  CHECK(aux.attr.sample_period == 0);
  CHECK(aux.attr.precise_ip == 0);
  CHECK(aux.cpus == loads.cpus);
  CHECK(loads.leader == 2U);
  CHECK(loads.attr.precise_ip == 2);
  CHECK(loads.least_precision == 1);
  CHECK(loads.attr.config1 == 30);
  CHECK(loads.attr.sample_type ==
        (PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_WEIGHT_STRUCT));
  CHECK_FALSE(hybrid.events[4].leader);
}

TEST_CASE("PEBS drops only what the filter would") {
  const auto ldlat = [](const std::string& filter) {
    return first_attr(skylake(), {}, filter).config1;
  };
  CHECK(ldlat("latency >= 200") == 199);
  CHECK(ldlat("!(latency <= 200) && latency > 0") == 200);
  CHECK(ldlat("latency > 200 || latency in 50..60") == 49);
  CHECK(ldlat("latency > 200 || pid == 1") == 3);
  CHECK(ldlat("latency < 20") == 3);
  CHECK(ldlat("level == L1") == 3);
  CHECK(ldlat("level == RAM") == 30);
  CHECK(ldlat("latency > 1000000") == 65535);
  CHECK(first_attr(skylake(), with_threshold(0)).config1 == 3);

  CHECK(plan(skylake(), with_threshold(200)).hardware_filter ==
        Notes{"loads", "latency > 199 cycles"});
  CHECK(configs_of(plan(ivy_bridge(), with_threshold(200))) == Configs{0x1cd});
  CHECK(configs_of(plan(sapphire_rapids(), with_threshold(200))) == Configs{0x8203, 0x1cd, 0x2cd});
  CHECK(configs_of(plan(sapphire_rapids(), {}, "op == store")) == Configs{0x2cd});
  CHECK(plan(skylake(), {}, "op == store && !kernel").hardware_filter ==
        Notes{"stores", "user mode"});
  CHECK(first_attr(skylake(), {}, "kernel").exclude_user == 1);
  CHECK_REFUSED(plan(westmere(), {}, "op == store"), "samples only loads");
}

TEST_CASE("PEBS is batched on the mmap path, and never under a program") {
  SourceRequest request = GENERATE(SourceRequest{}, with_events("cycles/period=10007/pp"));
  request.extra.registers = request.extra.physical_address = GENERATE(false, true);
  for (const Path path : {Path::bpf, Path::mmap}) {
    request.path = path;
    for (const EventSpec& event : plan(alder_lake(), request).events) {
      if (event.role == EventRole::sample) CHECK(is_batched(event.attr) == (path == Path::mmap));
      // PEBS records the registers only if the event asks for them, whoever reads them.
      CHECK(((event.attr.sample_type & PERF_SAMPLE_REGS_INTR) != 0) ==
            (request.extra.registers && event.role == EventRole::sample));
    }
  }
}

TEST_CASE("IBS uses the filters that each generation has") {
  constexpr u64 count_ops = 1 << 19;
  constexpr u64 l3_misses = 1 << 16;
  const EventSpec plain = plan(zen(3), {}, "level == RAM && !kernel").events.at(0);
  CHECK(plain.driver == Driver::ibs_op);
  CHECK(plain.drops_non_memory);
  CHECK(plain.attr.config == count_ops);
  CHECK(plain.attr.exclude_kernel == 0);
  CHECK(plain.attr.sample_period % 16 == 0);
  CHECK(first_attr(zen(4), with_threshold(300), "level == RAM").config == (count_ops | l3_misses));
  CHECK(first_attr(zen(4), {}, "level >= L3").config == count_ops);

  CHECK(plan(zen(5), with_threshold(300)).hardware_filter.empty());
  for (const auto& [threshold, ldlat] :
       {std::pair<u64, u64>{128, 0}, {129, 128}, {256, 128}, {300, 256}, {9000, 2048}}) {
    CHECK(first_attr(zen(5), with_threshold(threshold), "level == RAM").config1 == ldlat);
  }
}

TEST_CASE("IBS has exclude bits only with swfilt") {
  const EventSpec older = plan(zen(4), with_events("ibs_op//u")).events.at(0);
  CHECK(older.drops_kernel);
  CHECK(older.attr.exclude_kernel + older.attr.exclude_hv == 0);
  const perf_event_attr newer = first_attr(zen(5), with_events("ibs_op//u"));
  CHECK(newer.exclude_kernel == 1);
  CHECK(newer.config2 == 1);
  CHECK(first_attr(zen(3), with_events("ibs_fetch//")).sample_type == PERF_SAMPLE_RAW);
}

TEST_CASE("SPE runs on every PMU, with its filters") {
  constexpr u64 always = 1 | 1 << 16;
  const SourcePlan plain = plan(neoverse());
  CHECK(configs_of(plain) == Configs(2, always | u64{3} << 33));
  CHECK(plain.events[1].cpus == std::vector<u32>{2, 3});
  CHECK(plain.hardware_filter == Notes{"loads and stores"});

  SourceRequest request = with_threshold(5000);
  request.extra.physical_address = true;
  const SourcePlan narrow = plan(neoverse(), request, "op == load && level > L1 && tlb == miss");
  CHECK(narrow.events[0].attr.config == (always | 2 | u64{1} << 33));
  CHECK(narrow.events[0].attr.config1 == 0x28);
  CHECK(narrow.events[0].attr.config2 == 4095);
  CHECK(narrow.hardware_filter ==
        Notes{"loads", "latency >= 4095 cycles", "L1 misses", "TLB misses"});
  CHECK(first_attr(neoverse(), {}, "!(level == L1)").config1 == 0);  // keeps unknown levels
}

TEST_CASE("periods are respected, or refused with one that works") {
  SourceRequest request;
  request.period = 1000;
  CHECK(first_attr(skylake(), request).sample_period == 1000);
  CHECK_REFUSED(plan(zen(3), request), "give -c 992");
  CHECK_REFUSED(plan(neoverse(), request), "give -c 1024");
  request.frequency = 99;
  CHECK_REFUSED(plan(skylake(), request), "keep one of them");
  request.period.reset();
  request.path = Path::mmap;
  CHECK(first_attr(zen(3), request).freq == 1);
  CHECK((first_attr(zen(3), request).sample_type & PERF_SAMPLE_PERIOD) != 0);
  CHECK_REFUSED(plan(neoverse(), request), "SPE has no rate");
}

TEST_CASE("a user without privileges stays in user mode, on the mmap path") {
  SourceRequest request;
  request.can_use_bpf = request.can_sample_kernel = false;
  for (const Machine& machine : {virtual_machine(), sapphire_rapids(), zen(5), neoverse()}) {
    const SourcePlan planned = plan(machine, request);
    CHECK(planned.path == Path::mmap);
    for (const EventSpec& event : planned.events) {
      CHECK(event.attr.exclude_kernel == 1);
      CHECK(event.attr.sample_id_all == 1);
      CHECK(((event.attr.sample_type & PERF_SAMPLE_PERIOD) != 0) == (event.attr.freq != 0));
    }
  }
  CHECK(plan(zen(4), request).source->name == "timer");
  request.source = &ibs_source;
  CHECK_REFUSED(plan(zen(4), request), "CAP_PERFMON");
  request.extra.physical_address = true;
  CHECK_REFUSED(plan(zen(5), request), "physical addresses");
}

TEST_CASE("extra state is asked for where it exists, and refused elsewhere") {
  const auto with = [](const ExtraState& extra) {
    SourceRequest request;
    request.extra = extra;
    return request;
  };
  const auto fields = [&](const Machine& machine, const ExtraState& extra) {
    return plan(machine, with(extra)).events.back().attr.sample_type;
  };
  const ExtraState branches{.branches = parse_branch_filter("u")};
  CHECK(branches.branches == (PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER));
  CHECK(parse_branch_filter("any_call,cond") ==
        (PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_COND));
  CHECK_REFUSED(parse_branch_filter("calls"), "any_call");

  CHECK((fields(skylake(), branches) & PERF_SAMPLE_BRANCH_STACK) != 0);
  CHECK((fields(skylake(), {.call_chains = true}) & PERF_SAMPLE_CALLCHAIN) != 0);
  CHECK((fields(zen(3), {.call_chains = true}) & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_RAW)) ==
        PERF_SAMPLE_CALLCHAIN);
  CHECK((fields(zen(3), {.latencies = true}) & PERF_SAMPLE_RAW) != 0);
  CHECK_NOTHROW(plan(sapphire_rapids(), with({.latencies = true})));
  for (const Machine& machine : {virtual_machine(), zen(5), neoverse()}) {
    CHECK_REFUSED(plan(machine, with(branches)), "branch stacks");
    CHECK_REFUSED(plan(machine, with({.transaction = true})), "--source pebs");
  }
  CHECK_REFUSED(plan(skylake(), with({.latencies = true})), "Sapphire Rapids");
  CHECK_REFUSED(plan(neoverse(), with({.call_chains = true})), "call chains");
  CHECK_REFUSED(plan(neoverse(), with({.registers = true})), "registers");
}
