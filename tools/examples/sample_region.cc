// Shows which memory a piece of code faults on, phase by phase.
#include <addrtop/addrtop.hpp>
#include <cstring>
#include <iostream>

int main() {
  static char grid[32 << 20];
  const addrtop::NamedRange name(grid, sizeof grid, "grid");
  addrtop::Sampler sampler(
      {.source = "faults", .keys = "region,object", .flags = ADDRTOP_WITH_NODES});

  sampler.start();
  {
    const addrtop::Region phase("fill");
    std::memset(grid, 1, sizeof grid);
  }
  sampler.stop();

  std::cout << sampler.result();
}
