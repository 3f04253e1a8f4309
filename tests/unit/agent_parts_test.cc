#include <unistd.h>

#include <filesystem>

#include "agent/config_file.h"
#include "agent/exposition.h"
#include "agent/introducer.h"
#include "agent/labels.h"
#include "agent/meter.h"
#include "model/error.h"
#include "pipeline/time_order.h"
#include "support/catch.h"
#include "support/process.h"

namespace addrtop::agent {
namespace {

// A roster, fed as a lane feeds it.
struct KnownHost {
  using Kind = ProcessEvent::Kind;

  void tell(const ProcessEvent& event) {
    roster.table().apply(event);
    roster.follow(event);
  }
  void run(u32 pid, u64 time, const std::string& name) {
    tell({.kind = Kind::exec, .time = time, .pid = pid, .tid = pid, .name = name});
    tell({.time = time,
          .pid = pid,
          .tid = pid,
          .start = 0x1000,
          .length = 0x1000,
          .name = "/" + name});
  }
  static Sample sample(u32 pid, u64 time) {
    Sample made{};
    made.flags = AT_HAS_PID | AT_HAS_TID | AT_HAS_ADDR | AT_HAS_LATENCY;
    made.pid = made.tid = pid;
    made.time = time;
    made.addr = 0x1000;
    return made;
  }

  RunInfo info;
  Roster roster{info};
};

TEST_CASE("a config file may be saved and typed in many ways", "[agent]") {
  using namespace std::string_literals;
  const std::vector<std::string> keys{"filter", "listen", "spool-size"};
  CHECK(parse_config("\xef\xbb\xbf# note\r\n\r\n Listen = \"[::1]:1\" # here \r\n"
                     "spool_size: 1G\t; cap\rfilter = comm == \"a #b\"  ",
                     keys) == std::vector<ConfigEntry>{{3, "listen", "[::1]:1"},
                                                       {4, "spool-size", "1G"},
                                                       {5, "filter", "comm == \"a #b\""}});
  CHECK(parse_config("listen = 1\n  filter = 'a ; é'\n\ufeff--listen=2", keys) ==
        std::vector<ConfigEntry>{{1, "listen", "1"}, {2, "filter", "a ; é"}, {3, "listen", "2"}});
  const std::string longest(131'072, 'x');
  CHECK(parse_config("#" + longest + "\nfilter=" + longest, keys) ==
        std::vector<ConfigEntry>{{2, "filter", longest}});
  for (const auto& [line, cause] : {std::pair{"listen"s, "there is no '='"},
                                    {"[agent]", "there is no '='"},
                                    {"= 1", "unknown key"},
                                    {"listen = # none", "listen has no value"},
                                    {"listen = 'a", "a quote is not closed"},
                                    {"listen = 'a' b", "text follows"},
                                    {"listen = “a”", "the quotes are typographic"},
                                    {"listen\u00a0= a", "there is a no-break"},
                                    {"listen = a\u200b # b", "there is a no-break"},
                                    {"#\0 \0"s, "there is a NUL byte, as in UTF-16"}})
    CHECK_THROWS_WITH(parse_config("\n" + line, keys), test::contains("line 2: "s + cause));
}

TEST_CASE("labels hold no addresses, and are always text", "[agent]") {
  CHECK(object_label("libc.so.6", "/lib/libc.so.6") == "libc.so.6");
  CHECK(object_label("[stack:4242]", "[anon]") == "[stack]");
  CHECK(object_label("tmp.Xa81Qz", "/tmp/tmp.Xa81Qz (deleted)") == "[deleted]");
  CHECK(object_label("counter", "/usr/bin/upgraded (deleted)") == "counter");
  CHECK(object_label("SYSV0001e240", "/SYSV0001e240 (deleted)") == "[shared]");
  CHECK(object_label("[anon:7f3a5c000000 to 0x7f4]", "") == "[anon:* to *]");
  CHECK(name_label("caf\xc3\xa9 \xff\n") == "café \\xff\\x0a");
}

TEST_CASE("the random parts of names are folded, and versions are not", "[agent]") {
  const auto label_of = [](const std::string& path) {
    return object_label(path.substr(path.rfind('/') + 1), path);
  };
  for (const auto& [path, label] : std::initializer_list<std::pair<std::string, std::string>>{
           {"/dev/shm/PostgreSQL.2715666088", "PostgreSQL.*"},
           {"/dev/shm/psm_1a2b3c4d", "psm_*"},
           {"/dev/shm/.org.chromium.Chromium.aB3xYz", ".org.chromium.Chromium.*"},
           {"/dev/shm/ring-4242-in", "ring-*-in"},
           {"/tmp/cacheQ7x0Zk.bin", "cache*.bin"},
           {"/tmp/tmp.h3KxbQ0aLm", "tmp.*"},
           {"/tmp/tmpab_3k9xq", "tmp*"},
           {"/tmp/libjni8127364512.so", "libjni*.so"},
           {"/memfd:wayland-shm-Zq81Lx", "memfd:wayland-shm-*"},
           {"/data/123e4567-e89b-12d3-a456-426614174000.seg", "*.seg"},
           {"/data/000123.sst", "*.sst"}}) {
    CHECK(label_of(path) == label);
  }
  for (const std::string path :
       {"/usr/lib/libssl.so.3", "/usr/bin/python3.11", "/tmp/python3.11", "/tmp/libssl.so.3",
        "/usr/lib/libabsl_base.so.20220623.0.0", "/dev/shm/sem.PostgreSQL", "/dev/shm/app.buffer",
        "/dev/shm/index.sha256", "/dev/shm/sharedQueue", "/data/Xa81Qz.db", "/data/2024.log"}) {
    CHECK(label_of(path) == path.substr(path.rfind('/') + 1));
  }
  CHECK(object_label("table_1048576", "/usr/bin/app") == "table_1048576");
  CHECK(process_label("job-3141592") == "job-*");
  CHECK(process_label("redis-6379") == "redis-6379");
}

TEST_CASE("cgroups are named as units, containers and pods", "[agent]") {
  const std::string id = "0123456789ab" + std::string(52, 'c');
  const std::string uid = "5f1c2d3e-aaaa-bbbb-cccc-0123456789ab";
  const std::string in_pod = "pod:" + uid + "/container:0123456789ab";
  const std::string slice =
      "/kubepods.slice/kubepods-burstable.slice/"
      "kubepods-burstable-pod5f1c2d3e_aaaa_bbbb_cccc_0123456789ab.slice";
  // v2
  CHECK(cgroup_label("/system.slice/db.service/workers", "") == "db.service");
  CHECK(cgroup_label("/user.slice/user@1000.service/app.slice/ide.scope", "") == "ide.scope");
  CHECK(cgroup_label("/system.slice/docker-" + id + ".scope", "") == "container:0123456789ab");
  CHECK(cgroup_label(slice + "/cri-containerd-" + id + ".scope", "") == in_pod);
  CHECK(cgroup_label(slice, "") == "pod:" + uid);
  CHECK(cgroup_label("", "0::/lxc.payload.web/system.slice/db.service") == "container:web");
  CHECK(cgroup_label("/podcasts/a:b", "") == "/podcasts/a:b");
  // v1, where samples carry the root of a hierarchy that nobody uses
  CHECK(cgroup_label("/", "4:memory:/kubepods/pod" + uid + "/" + id + "\n1:name=systemd:/") ==
        in_pod);
  CHECK(cgroup_label("", "3:cpu,cpuacct:/batch\n2:memory:/") == "/batch");
  // hybrid
  CHECK(cgroup_label("/system.slice/containerd.service", "4:memory:/docker/" + id) ==
        "container:0123456789ab");
  CHECK(cgroup_label("/system.slice/db.service", "4:memory:/system.slice") == "db.service");
  CHECK(cgroup_label("", "").empty());
}

TEST_CASE("the hottest series get the places, and no count goes backward", "[agent]") {
  using Shown = std::map<std::string, u64>;
  SeriesTable<u64> table({.most = 2, .ttl = 100});
  const auto add = [&table](const std::string& key, u32 pid, u64 count) {
    table.at(key, static_cast<double>(count), pid, 0) += count;
  };
  const auto shown = [&table] {
    const auto list = table.list();
    return Shown(list.begin(), list.end());
  };
  const auto only_first_lives = [](u32 pid) { return pid == 1; };
  add("a", 1, 50);
  add("b", 2, 5);
  add("c", 3, 30);
  CHECK(shown() == Shown{{"a", 50}, {"b", 5}, {"", 30}});
  table.review(10, only_first_lives);
  add("c", 3, 1);
  add("b", 2, 40);
  CHECK(shown() == Shown{{"a", 50}, {"c", 1}, {"", 70}});
  table.review(20, only_first_lives);
  CHECK(shown() == Shown{{"a", 50}, {"b", 5}, {"", 70}});
  table.review(200, only_first_lives);
  CHECK(shown() == Shown{{"a", 50}, {"", 70}});
}

TEST_CASE("cycles become seconds where the speed is known, and samples weigh their period",
          "[agent]") {
  KnownHost host;
  host.info.source = "pebs";
  host.info.latency_unit = LatencyUnit::cycles;
  host.run(0x7ffffff0, 0, "db");
  Sample sample = KnownHost::sample(0x7ffffff0, 1);
  sample.latency = 200;
  sample.period = 1000;
  sample.op = AT_OP_LOAD;
  sample.level = AT_LEVEL_RAM;
  const auto metrics_at = [&](u64 khz) {
    host.info.host.cpu_khz = khz;
    CpuSpeeds speeds;
    MemberFinder members(1, {});
    Meter meter(host.info, host.roster, speeds, {}, members);
    meter.add(std::array{&std::as_const(sample)});
    Board board;
    board.post(meter.figures(1));
    return respond(board, "/metrics").body;
  };
  const std::string labels = R"({source="pebs",process="db",op="load",level="RAM")";
  const std::string at_2_ghz = metrics_at(2'000'000);
  CHECK_THAT(at_2_ghz, test::contains("seconds_bucket" + labels + ",le=\"5e-08\"} 0\n"));
  CHECK_THAT(at_2_ghz, test::contains("seconds_bucket" + labels + ",le=\"1e-07\"} 1000\n"));
  CHECK_THAT(at_2_ghz, test::contains("addrtop_latency_seconds_sum" + labels + "} 0.0001\n"));
  const std::string unknown = metrics_at(0);
  CHECK_THAT(unknown, test::contains("addrtop_latency_cycles_sum" + labels + "} 200000\n"));
  CHECK_THAT(unknown, !test::contains("latency_seconds"));
}

TEST_CASE("a CPU's speed follows from APERF and MPERF, or from cpufreq", "[agent]") {
  // A TSC of 2 GHz, on a CPU that ran for a tenth of a second at 3 GHz.
  const SpeedCounts before{3, 500, 1000, 70, 90};
  CHECK(khz_between(before, {3, 1'000'000'500, 2'000'001'000, 300'000'070, 200'000'090}) == 3e6);
  CHECK_FALSE(khz_between(before, {3, 1'000'000'500, 2'000'001'000, 70, 90}));

  const test::ScratchFolder scratch;
  std::filesystem::create_directories("sys/devices/system/cpu/cpu1/cpufreq");
  test::write_file("sys/devices/system/cpu/cpu1/cpufreq/scaling_cur_freq", "3400000\n");
  const SpeedGauge gauge = open_speed_gauge(".");
  CHECK(gauge(1) == 3.4e6);
  CHECK_FALSE(gauge(0));
}

TEST_CASE("cycles become seconds at the speed that their CPU had then", "[agent]") {
  KnownHost host;
  host.info.source = "pebs";
  host.info.latency_unit = LatencyUnit::cycles;
  host.info.host.cpu_khz = 2'000'000;
  host.run(0x7ffffff0, 0, "db");
  std::optional<double> khz;
  int readings = 0;
  CpuSpeeds speeds(2'000'000, [&](u32 cpu) {
    ++readings;
    return cpu == 1 ? khz : std::nullopt;
  });
  MemberFinder members(1, {});
  Meter meter(host.info, host.roster, speeds, {}, members);
  // The seconds that a million loads of 4,000 cycles each add.
  double total = 0;
  const auto seconds_on = [&](u16 cpu, u64 second) {
    Sample sample = KnownHost::sample(0x7ffffff0, second * ns_per_second);
    sample.flags |= AT_HAS_CPU;
    sample.cpu = cpu;
    sample.latency = 4000;
    sample.period = 1'000'000;
    meter.add(std::array{&std::as_const(sample)});
    const SourceFigures figures = meter.figures(sample.time);
    const double sum = figures.latencies.at(1).second.sum;
    CHECK(figures.objects.at(1).second.weighted_latency == sum);
    return (sum - std::exchange(total, sum)) / figures.scale.units_per_shown;
  };
  khz = 4e6;
  CHECK(seconds_on(1, 1) == 1);
  CHECK(seconds_on(1, 1) == 1);
  CHECK(readings == 1);
  CHECK(seconds_on(0, 1) == 2);
  khz = 1e6;
  CHECK(seconds_on(1, 2) == 4);
  khz = 7;
  CHECK(seconds_on(1, 3) == 4);
}

TEST_CASE("the timer's time in the kernel is apart from that without an address", "[agent]") {
  KnownHost host;
  host.info.source = "timer";
  host.run(0x7ffffff0, 0, "db");
  CpuSpeeds speeds;
  MemberFinder members(1, {});
  Meter meter(host.info, host.roster, speeds, {}, members);
  u64 seconds = 0;
  for (const int flags : {int{AT_HAS_ADDR}, 0, AT_HAS_IP | AT_IN_KERNEL}) {
    Sample sample = KnownHost::sample(0x7ffffff0, 1);
    sample.flags = static_cast<u16>(AT_HAS_PID | AT_HAS_TID | flags);
    sample.period = ++seconds * ns_per_second;
    meter.add(std::array{&std::as_const(sample)});
  }
  Board board;
  board.post(meter.figures(1));
  const std::string metrics = respond(board, "/metrics").body;
  for (const std::string rest : {R"(address"} 1)", R"(no-address"} 2)", R"(kernel"} 3)"}) {
    CHECK_THAT(metrics,
               test::contains(R"(addrtop_cpu_seconds_total{source="timer",process="db",mode=")" +
                              rest + "\n"));
  }
  CHECK_THAT(metrics, test::contains(R"(object_cpu_seconds_total{source="timer",process="db"} 5)"));
}

TEST_CASE("the metrics tell what was watched and seen, and no CPU time that is unknown",
          "[agent]") {
  Board board;
  board.post({.source = "timer",
              .totals = {.target_cpu_ns = 4 * ns_per_second,
                         .sampled_cpu_ns = 3 * ns_per_second,
                         .skipped = {}}});
  board.post({.source = "faults", .totals = {.watched_ns = 7 * ns_per_second, .skipped = {}}});
  const std::string metrics = respond(board, "/metrics").body;
  CHECK_THAT(metrics, test::contains("addrtop_real_cpu_seconds_total{source=\"timer\"} 4\n"));
  CHECK_THAT(metrics, test::contains("addrtop_sampled_cpu_seconds_total{source=\"timer\"} 3\n"));
  CHECK_THAT(metrics, test::contains("addrtop_watched_seconds_total{source=\"faults\"} 7\n"));
  CHECK_THAT(metrics, !test::contains("cpu_seconds_total{source=\"faults\"}"));
}

TEST_CASE("the agent is unhealthy while a source has stalled", "[agent]") {
  Board board;
  board.post({.source = "timer"});
  board.post({.time = now() - 11 * ns_per_second, .source = "faults"});
  CHECK(respond(board, "/healthz").status == 503);
  board.post({.source = "faults"});
  CHECK(respond(board, "/healthz").status == 200);
}

TEST_CASE("a piece of a run names its samples, across an exec and forgotten names", "[agent]") {
  struct Reader final : Sink {
    void on_samples(SampleBatch batch) override {
      for (const Sample* sample : batch) {
        seen += names.text(table.thread_name(*sample).value());
        seen += names.text(table.mapping_name(*sample).value());
        seen += ' ';
      }
    }
    NamePool names;
    ProcessTable table{names};
    std::string seen;
  } reader;
  TimeOrder order(reader.table, reader);
  KnownHost host;
  Introducer introducer(host.roster);
  const auto sample = [&](u64 time) {
    const Sample made = KnownHost::sample(7, time);
    introducer.pass(std::array{&made}, order);
  };
  host.run(7, 10, "old");
  sample(20);
  for (u32 pid = 100; pid < 200; ++pid) {
    host.run(pid, 30, "job-" + std::to_string(pid));
    host.tell({.kind = ProcessEvent::Kind::exit, .time = 30, .pid = pid, .tid = pid});
  }
  introducer.begin_next_piece();
  host.run(7, 40, "new");
  host.roster.reap(2 * ns_per_second);
  host.tell({.kind = ProcessEvent::Kind::exit, .time = 20 * ns_per_second, .pid = 8, .tid = 8});
  REQUIRE(host.roster.table().forget_unused_names(100));
  CHECK(host.roster.table().names().size() < 10);
  CHECK_FALSE(host.roster.table().forget_unused_names(100));
  sample(2 * ns_per_second);
  order.on_end({});
  CHECK(reader.seen == "old/old new/new ");
  CHECK(reader.table.mappings(150).empty());
}

u64 bytes_written_by_this_thread() {
  const std::string counts = test::read_file("/proc/thread-self/io");
  return std::stoull(counts.substr(counts.find("wchar:") + 6));
}

TEST_CASE("one stray sample unpacks only a little of a large binary's DWARF", "[agent][members]") {
  SKIP_UNLESS(std::filesystem::exists("/proc/thread-self/io"), "the kernel does not count writes");
  const test::ScratchFolder scratch;
  test::write_file(
      "ballast.s",
      ".section .debug_info\n.long 2f - 1f\n1: .short 4\n.long 0\n.byte 8\n.fill 40000000\n2:\n");
  test::write_file("main.c", "int main(void) {}\n");
  REQUIRE(test::run({"cc", "-g", "main.c", "ballast.s", "-o", "packed",
                     "-Wl,--compress-debug-sections=zlib,--build-id=0x4142434445464748"})
              .status == 0);
  NamePool names;
  const Mapping mapping{.name = names.intern(std::filesystem::absolute("packed").string()),
                        .build_id = names.intern("ABCDEFGH")};
  MemberFinder finder(0.01, {});
  std::array questions{MemberFinder::Question{0, AT_IP_ACCESSES}};
  const u64 before = bytes_written_by_this_thread();
  const auto delay = finder.find(static_cast<u32>(::getpid()), mapping, names, questions, 1);
  // What is unpacked goes to a temporary file. The first savings would pay for tens of megabytes.
  const u64 unpacked = bytes_written_by_this_thread() - before;
  CHECK(unpacked > 0);
  CHECK(unpacked < 10'000'000);
  CHECK(std::string(delay.member) == MemberFinder::pending);
}

}  // namespace
}  // namespace addrtop::agent
