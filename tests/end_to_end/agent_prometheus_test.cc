// The agent's metrics and deployment files, as Prometheus and systemd read them.
#include <list>

#include "support/agent.h"

namespace test {
namespace {

std::string deploy_file(const std::string& name) {
  return paths::source_folder + ("/tools/deploy/" + name);
}

bool is_on_path(const std::string& program) { return shell("command -v " + program).status == 0; }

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

  // The arm64 guest, whose clock speed is unknown, checks the metrics that are in cycles.
  const auto used =
      split(shell("cat " + deploy_file("rules.yml") + " " + deploy_file("dashboard.json") +
                  " | grep -oE '[a-z_:]*(addrtop|process)_[a-z_:]+' | grep -v -e : -e cycles")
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

}  // namespace
}  // namespace test
