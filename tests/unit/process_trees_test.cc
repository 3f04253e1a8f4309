#include "system/procfs.h"

#include "support/catch.h"
#include "support/process.h"

using namespace addrtop;

TEST_CASE("Asked again, a process tree has its new members, and not its orphans", "[capture]") {
  test::Process root({"sh", "-c",
                      "sh -c 'sleep 100 & echo $$ $! first; read line';"
                      "sleep 100 & echo $! second; read line"});
  const auto root_pid = static_cast<u32>(root.pid());
  const auto number_at = [&root](std::size_t line, std::size_t word) {
    const auto words = test::split(test::split(root.out(), '\n').at(line), ' ');
    return static_cast<u32>(std::stoul(words.at(word)));
  };

  root.wait_for("first");
  const std::set<u32> with_grandchild{root_pid, number_at(0, 0), number_at(0, 1)};
  CHECK(process_trees({root_pid}) == with_grandchild);
  CHECK(process_trees({root_pid}) == with_grandchild);

  root.send_line();
  root.wait_for("second");
  CHECK(process_trees({root_pid}) == std::set<u32>{root_pid, number_at(1, 0)});
}
