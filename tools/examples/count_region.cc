// Counts what a piece of code costs.
#include <addrtop/addrtop.hpp>
#include <iostream>
#include <vector>

int main() {
  addrtop::EventSet set("page-faults,task-clock");
  if (const auto why = addrtop::why_not_countable("ipc")) {
    std::cout << "no ipc: " << why->what() << '\n';
  } else {
    set.add("ipc");
  }

  set.start();
  const std::vector<char> memory(64 << 20, 'x');
  const std::vector<addrtop::Count> counts = set.stop();

  for (std::size_t i = 0; i < counts.size(); ++i) {
    std::cout << set.describe(i).name << ' ' << counts[i].value << '\n';
  }
  return memory.back() == 'x' ? 0 : 1;
}
