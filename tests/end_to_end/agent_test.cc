#include <arpa/inet.h>
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <csignal>
#include <filesystem>
#include <list>
#include <set>

#include "support/known_faults.h"
#include "system/cgroups.h"

namespace test {
namespace {

std::string agent_workload(const std::string& name) {
  return paths::workloads_folder + ("/" + name);
}

std::string deploy_file(const std::string& name) {
  return paths::source_folder + ("/tools/deploy/" + name);
}

bool is_on_path(const std::string& program) { return shell("command -v " + program).status == 0; }

// What follows `mark`, up to one of `ends`.
std::string text_after(const std::string& text, const std::string& mark, const char* ends) {
  const std::size_t found = text.find(mark);
  REQUIRE(found != std::string::npos);
  const std::size_t start = found + mark.size();
  return text.substr(start, text.find_first_of(ends, start) - start);
}

Finished curl(const Arguments& arguments) {
  return run(Arguments{"curl", "-gsS", "--noproxy", "*", "--max-time", "9"} + arguments);
}

class Service : public Process {
 public:
  explicit Service(const Arguments& job, const std::function<void()>& before_exec = {},
                   const std::string& path = agent_workload("agent/service"))
      : Process(Arguments{path} + job, before_exec) {
    wait_for("done 0\n");
  }
  void work() {
    send_line();
    wait_for("done " + std::to_string(++rounds_) + "\n");
  }

 private:
  int rounds_ = 0;
};

class RunningAgent : public Process {
 public:
  RunningAgent(const Process& target, const Arguments& flags,
               const std::function<void()>& before_exec = {})
      : Process(addrtop_cli +
                    Arguments{"agent", "--listen", "127.0.0.1:0", "-p", target.pid_text()} + flags,
                before_exec) {
    wait_for("/metrics");
    address = text_after(err(), "http://", "/");
  }

  [[nodiscard]] std::string metrics() const { return curl({"-f", address + "/metrics"}).out; }

  // The sum of the series of `name` that have `label`.
  [[nodiscard]] double value(const std::string& name, const std::string& label = "") const {
    double total = 0;
    for (const std::string& line : split(metrics(), '\n')) {
      if (line.substr(0, line.find_first_of("{ ")) == name && line.find(label) != std::string::npos)
        total += std::stod(line.substr(line.rfind(' ')));
    }
    return total;
  }
  void wait_for_value(const std::string& name, const std::string& label, double least) const {
    wait_until([&] { return value(name, label) >= least || ::usleep(40'000) != 0; }, name + label);
  }
  void stop() {
    signal(SIGTERM);
    const Finished finished = finish();
    INFO(finished.err);
    CHECK(finished.status == 0);
  }

  std::string address;
};

const Arguments every_fault{"--source", "faults", "--budget", "100%"};
const std::string kept_label = R"(source="faults",outcome="kept")";

std::vector<std::string> spooled(const std::string& folder, const std::string& ending) {
  std::set<std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().string().ends_with(ending)) found.insert(entry.path());
  }
  return {found.begin(), found.end()};
}

std::uint64_t bytes_spooled() {
  std::uint64_t bytes = 0;
  for (const std::string& file : spooled("spool", "")) {
    struct stat status {};
    if (::lstat(file.c_str(), &status) == 0) bytes += static_cast<std::uint64_t>(status.st_size);
  }
  return bytes;
}

// By process name and object.
std::map<std::string, int> named_samples(const std::string& file) {
  const json result = report({"-i", file, "--by", "comm,object"});
  CHECK(result["complete"] == true);
  std::map<std::string, int> counts;
  for (const json& row : result["rows"])
    counts[row["comm"].dump() + row["object"].dump()] += row["samples"].get<int>();
  return counts;
}

TEST_CASE("one query over a fleet of agents names the slow host", "[agent]") {
  NEEDS_ROOT();
  SKIP_UNLESS(is_on_path("prometheus"), "prometheus is not installed");
  const ScratchFolder scratch;
  std::list<Service> services;
  std::list<RunningAgent> agents;
  std::string targets;
  for (const auto& [count, slow] : {std::pair{"3000", "0"}, {"1000", "3"}, {"2000", "0"}}) {
    services.emplace_back(Arguments{"faults", count, slow});
    agents.emplace_back(services.back(),
                        Arguments{"--source", "timer,faults", "--budget", "100%"} + only_region);
    targets += "'" + agents.back().address + "',";
  }
  write_file("prometheus.yml",
             "scrape_configs: [{job_name: fleet, scrape_interval: 1s, "
             "static_configs: [{targets: [" +
                 targets + "]}]}]");
  Process prometheus({"prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data",
                      "--web.listen-address=127.0.0.1:0"});
  for (Service& service : services) service.work();
  prometheus.wait_for("ready to receive web requests");
  const std::string url = text_after(prometheus.err(), "\"Listening on\" address=", " \n");
  using ByHost = std::map<std::string, std::string>;
  const auto query = [&url](const std::string& expression) {
    const json answer =
        json::parse(curl({url + "/api/v1/query", "--data-urlencode", "query=" + expression}).out);
    INFO(answer.dump());
    REQUIRE(answer["status"] == "success");
    ByHost values;
    for (const json& series : answer["data"]["result"])
      values[series["metric"].value("instance", "")] = series["value"][1];
    return values;
  };
  const std::string counts = "sum by (instance) (addrtop_latency_seconds_count)";
  wait_until(
      [&] { return ::usleep(100'000) != 0 || !query("sum(" + counts + ") >= 6000").empty(); },
      "the scrapes");

  const std::string& slow_host = std::next(agents.begin())->address;
  CHECK(query(counts + R"( - sum by (instance) (addrtop_latency_seconds_bucket{le="0.25"}) > 0)") ==
        ByHost{{slow_host, "3"}});
  CHECK(query(counts) == ByHost{{agents.front().address, "3000"},
                                {slow_host, "1000"},
                                {agents.back().address, "2000"}});
  const json dashboard = json::parse(read_file(deploy_file("dashboard.json")));
  for (const json& panel : dashboard["panels"]) {
    std::string expression = panel["targets"][0]["expr"];
    for (const auto& [variable, text] :
         {std::pair<std::string, std::string>{"$instance", ".*"}, {"$__rate_interval", "1m"}}) {
      while (expression.find(variable) != std::string::npos)
        expression.replace(expression.find(variable), variable.size(), text);
    }
    query(expression);
  }
}

TEST_CASE("the metrics pass promtool, and hold all that the rules and the dashboard use",
          "[agent]") {
  NEEDS_ROOT();
  SKIP_UNLESS(is_on_path("promtool"), "promtool is not installed");
  const ScratchFolder scratch;
  const std::string name = "odd\xff\"\\name";
  std::filesystem::create_symlink(agent_workload("sharing/sharing"), name);
  Process shell_with_jobs({"sh", "-c", "read go; while :; do \"./$0\" false; done", name});
  RunningAgent agent(shell_with_jobs,
                     {"--source", "timer,faults", "--budget", "100%", "--spool", "spool"});
  shell_with_jobs.send_line();
  std::string metrics;
  wait_until(
      [&] {
        ::usleep(100'000);
        metrics = agent.metrics();
        return metrics.find(R"(object="stats",sharing="false"} )") != std::string::npos;
      },
      "a contended line");
  CHECK_THAT(metrics, contains(R"(process="odd\\xff\"\\name",object="stats")"));
  CHECK_THAT(metrics, !contains("0x"));
  write_file("metrics", metrics);
  const Finished lint = shell("promtool check metrics < metrics");
  CHECK_THAT(lint.err, Catch::Matchers::Equals(""));
  CHECK(lint.status == 0);

  const auto used =
      split(shell("cat " + deploy_file("rules.yml") + " " + deploy_file("dashboard.json") +
                  " | grep -oE '[a-z_:]*(addrtop|process)_[a-z_:]+' | grep -v :")
                .out,
            '\n');
  CHECK(used.size() > 20);
  for (const std::string& metric : used)
    CHECK_THAT(metrics, contains("\n" + metric + "{") || contains("\n" + metric + " "));
}

TEST_CASE("the deployment files pass their checkers", "[agent]") {
  SKIP_UNLESS(is_on_path("promtool") && is_on_path("systemd-analyze"),
              "promtool or systemd-analyze is not installed");
  const ScratchFolder scratch;
  succeed({"promtool", "check", "rules", "--lint-fatal", deploy_file("rules.yml")});
  succeed({"promtool", "test", "rules", deploy_file("rules_test.yml")});
  // It wants to find the program.
  std::string unit = read_file(deploy_file("addrtop.service"));
  const std::string installed = "/usr/local/bin/addrtop";
  write_file("addrtop.service",
             unit.replace(unit.find(installed), installed.size(), paths::addrtop));
  CHECK_THAT(succeed({"systemd-analyze", "verify", "./addrtop.service"}).err,
             !contains("addrtop.service"));
  shell("sed -n '/agent.conf: |/,/^---/{/^    /p}' " + deploy_file("daemonset.yaml") +
        " > pod.conf");
  for (const std::string& file : {deploy_file("agent.conf"), std::string("pod.conf")})
    CHECK_THAT(succeed(addrtop_cli + Arguments{"agent", "--check", "--config", file}).out,
               contains(":9747\n"));
}

TEST_CASE("flags win over the config file, whose mistakes are named by line", "[agent]") {
  const ScratchFolder scratch;
  const auto check = [](const std::string& text, const Arguments& flags = {}) {
    write_file("a.conf", text);
    return run(addrtop_cli + Arguments{"agent", "--check", "--config", "a.conf"} + flags);
  };
  CHECK(check("budget = 2%\nall-cpus = yes\nsource = timer\nflight-only = no\nmax-series = 5\n",
              {"-p", "1", "--source", "faults", "--budget", "3%"})
            .out == "budget = 3%\nmax-series = 5\npid = 1\nsource = faults\n");
  for (const auto& [text, message] :
       {std::pair{"#\nbugdet = 1%",
                  "a.conf, line 2: unknown key 'bugdet'\n  fix: the nearest is 'budget'"},
        {"\n\nlisten = ::1:80", "a.conf, line 3: listen: '::1:80' is not an address"},
        {"budget = 1\nbudget = 2", "line 2: budget: line 1 sets it too"},
        {"spool-age = 7d", "add --spool DIR"}}) {
    const Finished refused = check(text);
    CHECK(refused.status == 2);
    CHECK_THAT(refused.err, contains(message));
  }
}

TEST_CASE("stalled and malformed clients cost no samples, and block nobody", "[agent][threads]") {
  NEEDS_ROOT();
  Service service({"faults", "20000"});
  RunningAgent agent(service, every_fault + only_region);
  sockaddr_in address{};
  address.sin_family = AF_INET;
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  address.sin_port = htons(static_cast<std::uint16_t>(number(split(agent.address, ':')[1])));
  const std::vector<std::string> requests{"", "GET /metr", "\x16\x03\xff\n\n",
                                          std::string(40000, 'a'), "GET /metrics HTTP/1.1\r\n\r\n"};
  std::vector<int> clients;
  for (std::size_t index = 0; index < 100; ++index) {
    clients.push_back(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    REQUIRE(::connect(clients.back(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0);
    const std::string& request = requests[index % requests.size()];
    ::send(clients.back(), request.data(), request.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
  }
  service.work();
  agent.wait_for_value("addrtop_samples_total", kept_label, 20000);
  CHECK(agent.value("addrtop_samples_total", kept_label) == 20000);
  CHECK(agent.value("addrtop_samples_total", "lost") == 0);
  CHECK(curl({"-f", agent.address + "/healthz"}).out == "ok\n");
  CHECK_THAT(curl({"-i", agent.address + "/other"}).out, contains("HTTP/1.1 404"));
  std::string answer(12, ' ');
  ::recv(clients[97], answer.data(), answer.size(), MSG_WAITALL);
  CHECK(answer == "HTTP/1.1 400");
  const Finished second =
      run(addrtop_cli + Arguments{"agent", "-p", service.pid_text(), "--listen", agent.address});
  CHECK(second.status == 1);
  CHECK_THAT(second.err, contains("cannot listen on " + agent.address));
  agent.stop();
  for (const int client : clients) ::close(client);
}

TEST_CASE("without root the agent still names another user's objects, and rotates", "[agent]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  // Only its own user may read this program, or look into its process.
  std::filesystem::copy_file(agent_workload("agent/service"), "private");
  REQUIRE((::chown("private", 4242, 4242) == 0 && ::chmod("private", 0700) == 0));
  const std::string folder =
      addrtop::find_cgroup_folder("/") + "/test-" + std::to_string(::getpid()) + ".service";
  const bool has_unit = ::mkdir(folder.c_str(), 0755) == 0;
  const std::shared_ptr<void> remover(nullptr, [&](void*) { ::rmdir(folder.c_str()); });
  Service service(
      {"faults", "100"},
      [&] {
        write_file(folder + "/cgroup.procs", "0");
        if (::setgid(4242) != 0 || ::setuid(4242) != 0) ::_exit(126);
      },
      std::filesystem::absolute("private"));
  const Arguments flags =
      every_fault + Arguments{"--user", "nobody", "--spool", "spool", "--spool-rotate", "100ms"};
  RunningAgent agent(service, flags);
  service.work();
  agent.wait_for_value("addrtop_object_samples_total", R"(process="service",object="ledger")", 64);
  if (runs_if(has_unit, "no cgroup can be made"))
    CHECK(agent.value("addrtop_object_samples_total", ".service\",process=\"service\"") >= 164);

  // SYSLOG, SYS_PTRACE and DAC_READ_SEARCH; PERFMON where it is of use; BPF if a CPU is offline.
  std::string kept = "0000000400080004";
  if (std::stoi(read_file("/proc/sys/kernel/perf_event_paranoid")) < 3)
    kept[6] = read_file("/sys/devices/system/cpu/offline") == "\n" ? '4' : 'c';
  int threads = 0;
  for (const std::string& task : spooled("/proc/" + agent.pid_text() + "/task", "")) {
    const std::string status = read_file(task + "/status");
    if (status.empty()) continue;
    ++threads;
    CHECK_THAT(status,
               contains("Uid:\t65534\t65534\t65534\t65534\nGid:\t65534\t65534\t65534\t65534"));
    CHECK_THAT(status,
               contains("CapPrm:\t" + kept + "\nCapEff:\t" + kept +
                        "\nCapBnd:\t0000000000000000\nCapAmb:\t0000000000000000\nNoNewPrivs:\t1"));
  }
  CHECK(threads >= 3);

  ::usleep(600'000);
  service.work();
  agent.stop();
  const auto files = spooled("spool", "-faults.data");
  CHECK(files.size() >= 2);
  std::map<std::string, int> counts;
  for (const std::string& file : files) {
    CHECK(std::filesystem::status(file).permissions() == std::filesystem::perms{0600});
    for (const auto& [name, count] : named_samples(file)) counts[name] += count;
  }
  CHECK(std::filesystem::status("spool").permissions() == std::filesystem::perms{0700});
  CHECK(counts[R"("service""ledger")"] == 64);
  CHECK(counts[R"("service""[anon]")"] >= 200);

  const Finished refused =
      run(addrtop_cli + Arguments{"agent", "--listen", "0", "-p", service.pid_text()} + flags,
          [] { block_system_call(SYS_setresuid); });
  CHECK(refused.status == 1);
  CHECK_THAT(refused.err, contains("cannot drop to the user nobody"));
}

TEST_CASE("the spool deletes only its own old files, and follows no link", "[agent]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  const std::string old = "addrtop-20200101T000000.00000";
  REQUIRE(shell("mkdir spool && ln -s spool link && cd spool && echo precious > ../target && "
                "ln -s ../target " +
                old + "1Z-timer.data && touch -d 2020-01-01 notes.data " + old + "2Z-timer.data " +
                old + "3Z-timer.data && chown 4242 " + old +
                "3Z-timer.data && "
                "truncate -s 2M " +
                old + "4Z-timer.data")
              .status == 0);
  Service service({"faults", "10"});
  const auto refusal_of = [&](const std::string& folder) {
    return run(addrtop_cli +
               Arguments{"agent", "--listen", "0", "-p", service.pid_text(), "--spool", folder})
        .err;
  };
  CHECK_THAT(refusal_of("link/"), contains("symbolic link"));
  RunningAgent agent(service, every_fault + Arguments{"--spool", "spool", "--spool-size", "1M"});
  CHECK_THAT(refusal_of("spool"), contains("another agent"));
  service.work();
  agent.stop();
  CHECK(spooled("spool", "-timer.data") ==
        Arguments{"spool/" + old + "1Z-timer.data", "spool/" + old + "3Z-timer.data"});
  CHECK(spooled("spool", "notes.data").size() == 1);
  CHECK(read_file("target") == "precious\n");
}

TEST_CASE("the flight recorder writes on a slow sample and on SIGUSR2", "[agent][threads]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  Service service({"faults", "500", "2"});
  RunningAgent agent(service, every_fault + only_region +
                                  Arguments{"--spool", "spool", "--flight-only", "--flight-window",
                                            "1h", "--flight-trigger", "250ms"});
  service.work();
  agent.wait_for("flight recorder: wrote");
  agent.wait_for_value("addrtop_flight_suppressed_total", "", 1);
  CHECK(agent.value("addrtop_flight_dumps_total") == 1);
  agent.signal(SIGUSR2);
  agent.wait_for_value("addrtop_spool_files", "", 2);
  agent.stop();
  const auto files = spooled("spool", "");
  REQUIRE(files.size() == 2);
  CHECK(report({"-i", files[0], "--min-latency", "250ms"})["totals"]["kept"] >= 1);
  CHECK(named_samples(files[1]) == std::map<std::string, int>{{R"("service""[anon]")", 500}});
}

TEST_CASE("the flight recorder keeps the callers of kernel samples", "[agent]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  Service service({"faults", "100000"});
  RunningAgent agent(service, {"--source", "timer", "--budget", "100%", "--spool", "spool",
                               "--flight-only", "--flight-window", "1h"});
  service.work();
  agent.signal(SIGUSR2);
  agent.wait_for("flight recorder: wrote");
  agent.stop();
  const auto rows = trace("ip,callchain", {"-i", spooled("spool", "").at(0), "--filter", "kernel"});
  CHECK(std::ranges::any_of(rows, [](const Row& row) { return !row.at("callchain").empty(); }));
}

TEST_CASE("under a budget, the one sampled process among many fleeting ones has its names",
          "[budget]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  Service service({"spawn", "300"});
  Recording recording(every_fault +
                      Arguments{"--filter", "comm == \"job-177\"", "-p", service.pid_text()});
  service.work();
  recording.stop();
  std::set<std::string> mappings;
  for (const Row& row : trace("comm,mapping")) {
    CHECK(row.at("comm") == "job-177");
    mappings.insert(row.at("mapping"));
  }
  CHECK(mappings.contains("/memfd:job-177 (deleted)"));
  CHECK_FALSE(mappings.contains(""));

  // Some stay: the last, and any that a busy host kept alive for long.
  succeed(addrtop_cli + Arguments{"export", "--format", "perf", "-o", "perf.data"});
  const std::string told = shell("grep -ao 'memfd:job-[0-9]*' perf.data | sort -u").out;
  CHECK_THAT(told, contains("job-177"));
  CHECK(split(told, '\n').size() < 200);
}

TEST_CASE("a full disk stops the writing, and nothing else", "[agent][threads]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  std::filesystem::create_directory("disk");
  const std::string disk = std::filesystem::absolute("disk");
  Service service({"faults", "10000"});
  RunningAgent agent(service, every_fault + only_region + Arguments{"--spool", "disk"}, [&] {
    if (::unshare(CLONE_NEWNS) != 0 || ::mount("", "/", "", MS_REC | MS_PRIVATE, "") != 0 ||
        ::mount("tmpfs", disk.c_str(), "tmpfs", 0, "size=2m") != 0)
      ::_exit(126);
  });
  const std::string inside = "/proc/" + agent.pid_text() + "/root" + disk;
  write_file(inside + "/ballast", std::string((2 << 20) - 8192, 'x'));
  service.work();
  agent.wait_for("No space left on device");
  service.work();
  agent.wait_for_value("addrtop_samples_total", kept_label, 20000);
  CHECK(agent.value("addrtop_spool_writable") == 0);
  CHECK(agent.value("addrtop_spool_errors_total") == 1);
  CHECK(agent.value("addrtop_spool_skipped_samples_total") >= 10000);
  CHECK(curl({"-f", agent.address + "/healthz"}).status == 0);

  std::filesystem::remove(inside + "/ballast");
  wait_until(
      [&] {
        service.work();
        ::usleep(300'000);
        return agent.value("addrtop_spool_writable") == 1;
      },
      "writing to resume");
  CHECK_THAT(agent.err(), contains("writing to disk again"));
  // The file system goes with the agent, unless something holds it.
  const int held = ::open(spooled(inside, ".data").back().c_str(), O_RDONLY | O_CLOEXEC);
  agent.stop();
  write_file("resumed.data", read_file("/proc/self/fd/" + std::to_string(held)));
  ::close(held);
  CHECK(named_samples("resumed.data").at(R"("service""[anon]")") > 0);
}

struct Footprint {
  double mebibytes;
  double descriptors;
  std::size_t series;
  std::uint64_t disk;
};

// After each of `rounds`.
std::vector<Footprint> soak(int rounds, const std::string& processes, const Arguments& flags) {
  const ScratchFolder scratch;
  Service service({"spawn", processes});
  RunningAgent agent(service, flags + Arguments{"--spool", "spool", "--spool-size", "1M",
                                                "--max-series", "20", "--series-ttl", "1s"});
  std::vector<Footprint> footprints;
  for (int round = 0; round < rounds; ++round) {
    service.work();
    const std::string status = read_file("/proc/" + agent.pid_text() + "/status");
    const Footprint now{std::stod(text_after(status, "VmHWM:", "k")) / 1024,
                        agent.value("process_open_fds"), split(agent.metrics(), '\n').size(),
                        bytes_spooled()};
    footprints.push_back(now);
    if (rounds > 5) {
      WARN(now.mebibytes << " MiB at most, " << now.descriptors << " descriptors, " << now.series
                         << " lines of metrics, " << now.disk << " bytes on disk");
    }
    CHECK(now.series < 800);
    CHECK(now.disk <= 1 << 20);
    CHECK(now.descriptors <= footprints[0].descriptors + 8);
  }
  wait_until([&] { return agent.value("addrtop_object_samples_total", "object=\"other\"") > 0; },
             "the series past the limit to be summed");
  wait_until(
      [&] { return ::usleep(100'000) != 0 || agent.metrics().find("job-") == std::string::npos; },
      "the series to expire");
  agent.stop();
  return footprints;
}

TEST_CASE("short-lived processes leave no series, descriptors or disk behind", "[agent]") {
  NEEDS_ROOT();
  soak(2, "400", {"--source", "timer,faults", "--budget", "100%"});
}

TEST_CASE("50,000 short-lived processes leave memory flat", "[.soak]") {
  NEEDS_ROOT();
  const auto footprints = soak(10, "5000", {"--source", "timer,faults"});
  CHECK(footprints.back().mebibytes < 50);
  CHECK(footprints.back().mebibytes < footprints[4].mebibytes * 1.1);
}

}  // namespace
}  // namespace test
