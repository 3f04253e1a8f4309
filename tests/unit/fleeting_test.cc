#include <unistd.h>

#include <set>

#include "capture/sideband/fleeting_processes.h"
#include "support/catch.h"
#include "support/made_up_run.h"

using namespace addrtop;
using test::millisecond;

namespace {

// Above the kernel's limit, so no process has them.
constexpr u32 first = 5'000'000;
constexpr u32 second = first + 1;
constexpr u32 third = first + 2;
constexpr u32 fourth = first + 3;

struct History {
  using Kind = ProcessEvent::Kind;

  void add(Kind kind, u64 ms, u32 pid, u32 parent = 0, u32 tid = 0) {
    events.push_back({.kind = kind,
                      .time = ms * millisecond,
                      .pid = pid,
                      .tid = tid != 0 ? tid : pid,
                      .parent_pid = parent});
  }
  // It runs a program for 3 ms.
  void add_job(u64 ms, u32 pid, u32 parent) {
    add(Kind::exit, ms + 3, pid);  // rings are in no order
    add(Kind::fork, ms, pid, parent);
    add(Kind::exec, ms + 1, pid);
    mappings.push_back({(ms + 2) * millisecond, pid, 0, 0});
  }
  u64 thin(u64 settled_ms) { return fleeting.thin(events, mappings, settled_ms * millisecond); }
  [[nodiscard]] std::set<u32> pids() const {
    std::set<u32> found;
    for (const auto& event : events) found.insert(event.pid);
    for (const auto& mapping : mappings) found.insert(mapping.pid);
    return found;
  }

  FleetingProcesses fleeting;
  std::vector<ProcessEvent> events;
  FleetingProcesses::Mappings mappings;
};

}  // namespace

TEST_CASE("only processes that come and go without a sample are dropped") {
  using Kind = ProcessEvent::Kind;
  History history;
  history.add(Kind::rename, 1, 1);
  history.add_job(10, first, 1);
  history.add_job(20, second, 1);

  SECTION("a sampled one stays, with its ancestors") {
    history.add_job(21, third, second);
    history.add_job(22, fourth, second);
    history.fleeting.notice(third);
    CHECK(history.thin(50) == end_of_time);
    CHECK(history.pids() == std::set<u32>{1, second, third});
  }
  SECTION("one whose samples may still come waits, and holds up no sampled one") {
    history.add_job(25, third, 1);
    history.fleeting.notice(third);
    CHECK(history.thin(26) == 20 * millisecond);
    CHECK(history.pids() == std::set<u32>{1, second, third});
    CHECK(history.fleeting.must_wait(second, 21 * millisecond));
    CHECK_FALSE(history.fleeting.must_wait(third, 26 * millisecond));
  }
  SECTION("one that the kernel still knows is not gone") {
    history.add_job(21, static_cast<u32>(::getpid()), 1);
    CHECK(history.thin(60) == 21 * millisecond);
  }
  SECTION("one with a thread left holds its parent back, but not for long") {
    history.add_job(21, third, second);
    history.add(Kind::fork, 22, third, third, 900);
    CHECK(history.thin(60) == 20 * millisecond);
    CHECK(history.thin(200) == end_of_time);
    CHECK(history.pids() == std::set<u32>{1, second, third});
  }
  SECTION("the earlier owner of a reused pid keeps its events") {
    history.add(Kind::exit, 5, first);
    history.thin(50);
    CHECK(history.pids() == std::set<u32>{1, first});
    CHECK(history.events.size() == 2);
  }
  SECTION("the exec of a set-id program is no exit") {
    history.mappings.pop_back();
    history.thin(50);
    CHECK(history.pids() == std::set<u32>{1, second});
  }
}
