// What the spool keeps for later: copies of binaries, and call chains.
#include <sched.h>
#include <sys/mount.h>

#include "support/agent.h"

namespace test {
namespace {

namespace fs = std::filesystem;

const Arguments spooled = every_fault + Arguments{"--spool", "spool"};

// The samples on the workload's `ledger` that a report puts down to `name` under `key`.
int ledger_samples(const std::string& file, const std::string& key, const std::string& name) {
  const json result = report({"-i", file, "--by", "object," + key});
  int samples = 0;
  for (const json& row : result["rows"]) {
    if (row["object"] == "ledger" && row[key] == name) samples += row["samples"].get<int>();
  }
  return samples;
}

int named_in(const std::string& folder) {
  return ledger_samples(paths_ending_in(folder, "-faults.data").at(0), "function", "write_ledger");
}

// Runs a copy of the workload from a file system that goes with it.
Service contained_service() {
  fs::create_directory("inside");
  const std::string inside = fs::absolute("inside");
  const auto enter = [inside] {
    if (::unshare(CLONE_NEWNS) != 0 || ::mount("", "/", "", MS_REC | MS_PRIVATE, "") != 0 ||
        ::mount("tmpfs", inside.c_str(), "tmpfs", 0, "size=8m") != 0)
      ::_exit(126);
    fs::copy_file(agent_workload("agent/service"), inside + "/service");
  };
  return Service({"faults", "1"}, enter, inside + "/service");
}

void sample_one_round(Service& service, const Arguments& flags) {
  RunningAgent agent(service, flags);
  service.work();
  agent.stop();
}

TEST_CASE("a spool names a container that is gone, but not from a stranger's folder",
          "[agent][security]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  {
    Service service = contained_service();
    sample_one_round(service, spooled + Arguments{"--user", "nobody"});
  }
  CHECK(named_in("spool") == 64);
  CHECK(fs::status("spool/binaries").permissions() == fs::perms{0700});
  for (const std::string& copy : paths_ending_in("spool/binaries", ""))
    CHECK(fs::status(copy).permissions() == fs::perms{0600});

  succeed({"sh", "-c", "cp -r spool copy && rm -r spool"});
  CHECK(named_in("copy") == 64);
  succeed({"chown", "4242", "copy/binaries"});
  CHECK(named_in("copy") == 0);
  succeed({"sh", "-c", "chown 0 copy/binaries && mv copy/binaries . && ln -s ../binaries copy"});
  CHECK(named_in("copy") == 0);
}

TEST_CASE("a spool names a program that was replaced after its samples", "[agent]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  fs::copy_file(agent_workload("agent/service"), "service");
  {
    Service service({"faults", "1"}, {}, fs::absolute("service"));
    sample_one_round(service, spooled);
  }
  fs::copy_file("/bin/true", "service", fs::copy_options::overwrite_existing);
  CHECK(named_in("spool") == 64);
}

TEST_CASE("a process without samples leaves no binaries in the spool", "[agent]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  Service service = contained_service();
  sample_one_round(service, spooled + Arguments{"--filter", "comm == nobody"});
  CHECK_FALSE(fs::exists("spool/binaries"));
}

TEST_CASE("copies of binaries give way when old, and stay within half of the spool", "[agent]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  const auto fill = [](const std::string& last_needed) {
    succeed({"sh", "-c",
             "mkdir -p spool/binaries && cd spool/binaries && echo mine > notes && "
             "touch partial-abcdef && truncate -s 4M 00ff && touch -d \"$0\" 00ff",
             last_needed});
  };
  const Arguments flags = spooled + Arguments{"--spool-size", "8M"};
  Service service = contained_service();
  fill("now");
  {
    RunningAgent agent(service, flags);
    service.work();
    agent.wait_for("binaries may fill only half of --spool-size");
    CHECK(agent.value("addrtop_spool_unkept_binaries_total") == 1);
    CHECK(agent.value("addrtop_spool_binary_bytes") == 4 << 20);
    agent.stop();
  }
  CHECK(paths_ending_in("spool/binaries", "") ==
        Arguments{"spool/binaries/00ff", "spool/binaries/notes"});

  fill("1 hour ago");
  sample_one_round(service, flags);
  CHECK_FALSE(fs::exists("spool/binaries/00ff"));
  CHECK(std::ranges::any_of(paths_ending_in("spool/binaries", ""), [](const std::string& copy) {
    return read_file(copy) == read_file(agent_workload("agent/service"));
  }));

  fill("2 days ago");
  RunningAgent agent(service, spooled);
  wait_until([] { return !fs::exists("spool/binaries/00ff"); }, "the old copy to be deleted");
  CHECK(read_file("spool/binaries/notes") == "mine\n");
}

TEST_CASE("spooled and flight recordings have call chains", "[agent]") {
  NEEDS_ROOT();
  const ScratchFolder scratch;
  write_file("agent.conf", "call-graph = dwarf\n");
  for (const Arguments& flags : {Arguments{"-g"}, Arguments{"--config", "agent.conf"}}) {
    CAPTURE(flags);
    Service service({"copy", "1"});
    RunningAgent agent(service, spooled + flags + Arguments{"--flight-window", "1h"});
    service.work();
    agent.signal(SIGUSR2);
    agent.wait_for("flight recorder: wrote");
    agent.stop();
    for (const char* ending : {"-faults.data", "-flight.data"}) {
      CHECK(ledger_samples(paths_ending_in("spool", ending).at(0), "caller", "copy_on_write") ==
            128);
    }
    fs::remove_all("spool");
  }
  CHECK_THAT(run(addrtop_cli + Arguments{"agent", "-g", "--check"}).err, contains("--spool DIR"));
}

}  // namespace
}  // namespace test
