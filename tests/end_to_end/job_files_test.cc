// Where the ranks of a job write, under the variables that each launcher documents.
#include <filesystem>
#include <list>

#include "support/addrtop.h"

namespace test {
namespace {

Arguments launched_with(const std::string& variables) {
  return Arguments{"env"} + split(variables, ' ') + addrtop_cli;
}

Arguments as_mpich_rank(int rank, int ranks) {
  return launched_with("PMI_RANK=" + std::to_string(rank) + " PMI_SIZE=" + std::to_string(ranks));
}

const Arguments record_by_mmap{"record", "--source", "faults", "--path", "mmap", "-N"};
const Arguments brief_command{"--", "true"};

std::string files_here() { return shell("find . -type f -printf '%P\\n' | LC_ALL=C sort").out; }

TEST_CASE("the rank comes from the innermost launcher, and a batch script has none", "[jobs]") {
  NEEDS_ROOT();
  const std::string script = "SLURM_JOB_ID=7 SLURM_NTASKS=8 SLURM_PROCID=0";
  const std::string step = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2";
  const std::string shell_step = script + " SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=";
  const std::vector<std::pair<std::string, std::optional<int>>> launches{
      {"OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=6", 5},
      {"PMI_RANK=5 PMI_SIZE=6", 5},
      {"PMIX_RANK=5 PMIX_NAMESPACE=prterun-n1-77@1", 5},
      {step, 1},
      {step + " PMI_RANK=1 PMI_SIZE=2 PMI_JOBID=7.0", 1},
      {step + " PMIX_RANK=1 PMIX_NAMESPACE=slurm.pmix.7.0", 1},
      {step + " OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=6", 5},
      {step + " PMI_RANK=5 PMI_SIZE=6", 5},
      {script + " OMPI_COMM_WORLD_RANK=5 OMPI_COMM_WORLD_SIZE=6", 5},
      {script, {}},
      {shell_step + "1 PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.7.0", {}},
      {shell_step + "8 SLURM_PTY_PORT=40000", {}},
      {"PMI_RANK=", {}}};
  for (const auto& [variables, rank] : launches) {
    INFO(variables);
    const ScratchFolder folder;
    succeed(launched_with(variables) + record_by_mmap + brief_command);
    CHECK(files_here() ==
          (rank ? "addrtop.data/rank-" + std::to_string(*rank) + ".data\n" : "addrtop.data\n"));
    CHECK(trace("pid,rank").at(0).at("rank") == (rank ? std::to_string(*rank) : ""));
  }
}

TEST_CASE("an impossible rank is refused before the command runs", "[jobs]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  for (const char* rank : {"x", "-1", "../1", "4", "99999999999999999999"}) {
    for (const Arguments& subcommand : {record_by_mmap, Arguments{"stat"}}) {
      const Finished refused = run(launched_with(std::string("PMI_SIZE=4 PMI_RANK=") + rank) +
                                   subcommand + Arguments{"--", "touch", "ran"});
      CHECK(refused.status == 1);
      CHECK_THAT(refused.err, contains("PMI_RANK is") && contains("unset PMI_RANK"));
    }
  }
  CHECK(files_here().empty());
}

TEST_CASE("ranks that start at once replace an earlier file, but not if they fail", "[jobs]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  write_file("out", "earlier");
  const Arguments into_out = record_by_mmap + Arguments{"-o", "out/"};
  CHECK(run(as_mpich_rank(0, 8) + into_out + Arguments{"--", "./missing"}).status == 1);
  CHECK(files_here() == "out\n");

  std::list<Process> ranks;
  std::string expected = "out.old\n";
  for (int rank = 0; rank < 8; ++rank) {
    ranks.emplace_back(as_mpich_rank(rank, 8) + into_out + brief_command);
    expected += "out/rank-" + std::to_string(rank) + ".data\n";
  }
  for (Process& rank : ranks) CHECK(rank.finish().status == 0);
  CHECK(files_here() == expected);
  CHECK(read_file("out.old") == "earlier");
  CHECK(shell("stat -c %a out out/rank-3.data").out == "700\n600\n");

  const Finished alone = run(addrtop_cli + record_by_mmap + Arguments{"-o", "out"} + brief_command);
  CHECK(alone.status == 1);
  CHECK_THAT(alone.err, contains("holds the ranks of a job"));
  const Finished traced = run(addrtop_cli + Arguments{"trace", "-i", "out"});
  CHECK(traced.status == 2);
  CHECK_THAT(traced.err, contains("-i out/rank-0.data"));
}

TEST_CASE("FOLDER.old names the job before the latest", "[jobs]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  for (const int ranks : {3, 2}) {
    for (int rank = 0; rank < ranks; ++rank)
      succeed(as_mpich_rank(rank, ranks) + record_by_mmap + brief_command);
  }
  CHECK(report({"-i", "addrtop.data.old"})["ranks"]["count"] == 3);
  CHECK(report()["ranks"]["count"] == 2);
  const Arguments compare =
      addrtop_cli + Arguments{"report", "--diff", "addrtop.data.old", "addrtop.data"};
  succeed(compare);
  std::filesystem::copy_file("addrtop.data/rank-0.data", "addrtop.data.old");
  CHECK_THAT(run(compare).err, contains("give that file another name"));
}

TEST_CASE("the ranks' recordings never share a pipe", "[jobs]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Finished piped = run(Arguments{"sh", "-c", "\"$@\" | wc -c", "sh"} + as_mpich_rank(1, 2) +
                             record_by_mmap + Arguments{"-o", "-"} + brief_command);
  CHECK(piped.out == "0\n");
  CHECK_THAT(piped.err, contains("addrtop: rank 1: the recordings") && contains("rank 1: fix:"));
  succeed(as_mpich_rank(0, 2) + record_by_mmap + Arguments{"-o", "/dev/null"} + brief_command);
  CHECK(std::filesystem::is_character_file("/dev/null"));
}

TEST_CASE("stat labels each line with the rank, and retires a larger job's files", "[jobs]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Arguments stat{"stat", "-e", "page-faults,task-clock"};
  const Arguments lines = split(succeed(as_mpich_rank(3, 4) + stat + brief_command).out, '\n');
  REQUIRE(lines.size() == 4);
  CHECK(lines[0].starts_with("rank 3: "));
  CHECK_THAT(lines[2], contains(" 3  page-faults"));
  CHECK_THAT(lines[3], contains(" 3  task-clock"));

  const Arguments into_counts = stat + Arguments{"--format", "csv", "-o", "counts"} + brief_command;
  succeed(addrtop_cli + into_counts);
  CHECK_FALSE(parse_table(read_file("counts"), ',').at(0).contains("rank"));
  for (const int rank : {1, 2}) succeed(as_mpich_rank(rank, 3) + into_counts);
  for (const int rank : {0, 1}) succeed(as_mpich_rank(rank, 2) + into_counts);
  CHECK(files_here() ==
        "counts.old\ncounts/rank-0.csv\ncounts/rank-1.csv\ncounts/rank-1.csv.old\n"
        "counts/rank-2.csv.old\n");
  CHECK(parse_table(read_file("counts/rank-1.csv"), ',').at(0).at("rank") == "1");
}

}  // namespace
}  // namespace test
