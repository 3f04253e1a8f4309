#include "system/topology.h"

#include <filesystem>
#include <numeric>

#include "support/catch.h"
#include "support/process.h"

using namespace addrtop;

TEST_CASE("consumers get groups of CPUs from one node") {
  const test::ScratchFolder folder;
  // Two sockets, with the second threads of all cores numbered last.
  const auto node_of = [](u32 cpu) { return cpu / 64 % 2; };
  std::vector<u32> cpus(256);
  std::iota(cpus.begin(), cpus.end(), 0);
  for (const u32 cpu : cpus) {
    std::filesystem::create_directories("sys/devices/system/cpu/cpu" + std::to_string(cpu) +
                                        "/node" + std::to_string(node_of(cpu)));
  }
  const auto count = GENERATE(std::optional<std::size_t>(), 2, 4);
  const auto groups = group_cpus(cpus, count, ".");
  CHECK(groups.size() == count.value_or(16));
  std::vector<u32> all;
  for (const auto& group : groups) {
    CHECK(group.size() == cpus.size() / groups.size());
    CHECK(std::ranges::count(group, node_of(group[0]), node_of) == std::ssize(group));
    all.insert(all.end(), group.begin(), group.end());
  }
  std::ranges::sort(all);
  CHECK(all == cpus);

  using Groups = std::vector<std::vector<u32>>;
  CHECK(group_cpus({0, 1, 64}, {}, ".") == Groups{{0, 1, 64}});
  CHECK(group_cpus({3, 700}, 8, ".") == Groups{{3}, {700}});
}
