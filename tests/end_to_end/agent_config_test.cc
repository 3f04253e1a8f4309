// The agent's settings, from flags and from its config file.

#include "support/agent.h"

namespace test {
namespace {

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

TEST_CASE("sizes, times and rates take their units as flags and as keys", "[agent]") {
  const ScratchFolder scratch;
  const auto check = [](const std::string& key, const std::string& value) {
    const Arguments agent = addrtop_cli + Arguments{"agent", "--check", "--spool", "spool"};
    write_file("a.conf", key + " = " + value);
    return std::pair{run(agent + Arguments{"--" + key, value}).status,
                     run(agent + Arguments{"--config", "a.conf"}).status};
  };
  // The limits show that the units count: 4 GiB, ten years, and whole Hz.
  for (const auto& [key, good, bad] : {std::tuple{"flight-size", "4Gi", "5Gi"},
                                       {"spool-age", "3650D", "3651D"},
                                       {"freq", "1.5kHz", "1.5Hz"}}) {
    CAPTURE(key);
    CHECK(check(key, good) == std::pair{0, 0});
    CHECK(check(key, bad) == std::pair{2, 2});
  }
}

}  // namespace
}  // namespace test
