// addrtop under a real mpirun, without privileges.
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <filesystem>
#include <set>

#include "support/addrtop.h"

#define NEEDS_OPEN_MPI()                                                                        \
  NEEDS_ROOT();                                                                                 \
  SKIP_UNLESS(                                                                                  \
      shell("test -f \"$(mpicc.openmpi --showme:incdirs | cut -d' ' -f1)/mpi.h\"").status == 0, \
      "openmpi-bin and libopenmpi-dev are not installed")

namespace test {
namespace {

// mpirun listens on every interface, so it gets a network that has only a loopback.
void become_nobody_on_loopback() {
  ifreq loopback{};
  std::string_view("lo").copy(loopback.ifr_name, IFNAMSIZ);
  loopback.ifr_flags = IFF_UP;
  if (::unshare(CLONE_NEWNET) != 0 ||
      ::ioctl(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), SIOCSIFFLAGS, &loopback) != 0)
    ::_exit(126);
  become_nobody();
}

// A folder with ./addrtop and ./uneven, in which the user nobody runs jobs.
class MpiFolder {
 public:
  MpiFolder() {
    std::filesystem::copy_file(paths::addrtop, "addrtop");
    succeed({"mpicc.openmpi", "-g", "-O0", "-o", "uneven",
             paths::source_folder + std::string("/tests/workloads/jobs/uneven.c")});
    succeed({"chmod", "a+rx", "addrtop", "uneven"});
  }

  static Arguments mpirun(int ranks) {
    return {"mpirun.openmpi", "--oversubscribe", "--bind-to", "none", "-n", std::to_string(ranks)};
  }

  static Finished succeed_as_nobody(const Arguments& command) {
    const std::string here = std::filesystem::current_path();
    Finished finished = run(Arguments{"env", "HOME=" + here, "TMPDIR=" + here, "OMPI_MCA_pml=ob1",
                                      "OMPI_MCA_btl=self,vader", "HWLOC_COMPONENTS=-opencl,-gl"} +
                                command,
                            become_nobody_on_loopback);
    INFO(finished.out << finished.err);
    REQUIRE(finished.status == 0);
    return finished;
  }

 private:
  ScratchFolder folder_;
};

bool lets_users_sample() {
  return std::stoi(read_file("/proc/sys/kernel/perf_event_paranoid")) <= 2;
}

// What the ranks themselves have printed.
std::map<std::uint64_t, std::uint64_t> pids_by_mpi_rank(const std::string& output) {
  std::map<std::uint64_t, std::uint64_t> pids;
  for (const std::string& line : split(output, '\n')) {
    const Arguments words = split(line, ' ');
    if (line.starts_with("app ")) pids[number(words.at(1))] = number(words.at(2));
  }
  return pids;
}

const Arguments record_each_fault{"./addrtop", "record", "--source", "faults", "-c", "1"};
// The first instruction of a function may fault too, on its code.
const Arguments on_fresh_pages{
    "--filter", "mapping == \"[anon]\" && (function == fill || function == write_results)"};

TEST_CASE("under mpirun each rank records its own file, and the report finds the uneven one",
          "[mpi]") {
  NEEDS_OPEN_MPI();
  SKIP_UNLESS(lets_users_sample(), "perf_event_paranoid forbids users to sample");
  const MpiFolder folder;
  const Finished job = MpiFolder::succeed_as_nobody(MpiFolder::mpirun(4) + record_each_fault +
                                                    Arguments{"--", "./uneven"});
  for (const std::string& line : split(job.err, '\n')) {
    if (line.starts_with("addrtop")) CHECK(line.starts_with("addrtop: rank "));
  }
  CHECK(shell("ls -A addrtop.data").out == "rank-0.data\nrank-1.data\nrank-2.data\nrank-3.data\n");

  const json by_rank = report(Arguments{"--by", "rank,pid"} + on_fresh_pages);
  std::map<std::uint64_t, std::uint64_t> pids;
  for (const json& row : by_rank.at("rows")) pids[row.at("rank")] = row.at("pid");
  CHECK(pids.size() == 4);
  CHECK(pids == pids_by_mpi_rank(job.out));

  const json rows = report(Arguments{"--by", "function"} + on_fresh_pages).at("rows");
  const auto spread_of = [](const json& row) {
    return json{row.at("function"), row.at("ranks_min"), row.at("ranks_mean"), row.at("ranks_max"),
                row.at("outlier_rank")};
  };
  REQUIRE(rows.size() == 2);
  CHECK(spread_of(rows[0]) == json{"fill", 100, 175, 400, 2});
  CHECK(spread_of(rows[1]) == json{"write_results", 0, 12.5, 50, 0});

  MpiFolder::succeed_as_nobody(MpiFolder::mpirun(2) + record_each_fault +
                               Arguments{"--", "./uneven"});
  const json smaller = report(Arguments{"--by", "function"} + on_fresh_pages);
  CHECK(smaller.at("ranks").at("count") == 2);
  CHECK(smaller.at("totals").at("kept") == 250);
}

TEST_CASE("a recording of mpirun itself stays one file", "[mpi]") {
  NEEDS_OPEN_MPI();
  SKIP_UNLESS(lets_users_sample(), "perf_event_paranoid forbids users to sample");
  const MpiFolder folder;
  const Finished job = MpiFolder::succeed_as_nobody(record_each_fault + Arguments{"--"} +
                                                    MpiFolder::mpirun(2) + Arguments{"./uneven"});
  CHECK(pids_by_mpi_rank(job.out).size() == 2);
  CHECK(std::filesystem::is_regular_file("addrtop.data"));
  CHECK_FALSE(report().contains("ranks"));
}

TEST_CASE("under mpirun each rank's counts carry its number", "[mpi]") {
  NEEDS_OPEN_MPI();
  SKIP_UNLESS(lets_users_sample(), "perf_event_paranoid forbids users to count");
  const MpiFolder folder;
  const Arguments stat = MpiFolder::mpirun(3) +
                         Arguments{"./addrtop", "stat", "-e", "page-faults", "--format", "json"};
  const Finished printed = MpiFolder::succeed_as_nobody(stat + Arguments{"--", "./uneven"});
  std::multiset<int> ranks;
  for (const std::string& line : split(printed.out, '\n')) {
    const json counted = json::parse(line);
    ranks.insert(counted.at("rank").get<int>());
    CHECK(counted.at("counts").at("page-faults") >= (counted.at("rank") == 2 ? 400 : 100));
  }
  CHECK(ranks == std::multiset{0, 1, 2});

  const Finished stored =
      MpiFolder::succeed_as_nobody(stat + Arguments{"-o", "counts", "--", "./uneven"});
  CHECK(pids_by_mpi_rank(stored.out).size() == 3);
  for (const int rank : {0, 1, 2})
    CHECK(json::parse(read_file("counts/rank-" + std::to_string(rank) + ".json"))["rank"] == rank);
}

}  // namespace
}  // namespace test
