#include <set>

#include "capture/fleeting_processes.h"
#include "support/catch.h"

using namespace addrtop;

namespace {

constexpr u64 millisecond = 1'000'000;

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
  history.add_job(10, 100, 1);
  history.add_job(20, 101, 1);

  SECTION("a sampled one stays, with its ancestors") {
    history.add_job(21, 102, 101);
    history.add_job(22, 103, 101);
    history.fleeting.notice(102);
    CHECK(history.thin(50) == end_of_time);
    CHECK(history.pids() == std::set<u32>{1, 101, 102});
  }
  SECTION("one whose samples may still come waits, and is remembered as sampled meanwhile") {
    history.add_job(25, 102, 1);
    history.fleeting.notice(102);
    CHECK(history.thin(26) == 20 * millisecond);
    CHECK(history.pids() == std::set<u32>{1, 101, 102});
    CHECK(history.thin(60) == end_of_time);
    CHECK(history.pids() == std::set<u32>{1, 102});
  }
  SECTION("one with a thread left holds its parent back, but not for long") {
    history.add_job(21, 102, 101);
    history.add(Kind::fork, 22, 102, 102, 900);
    CHECK(history.thin(60) == 20 * millisecond);
    CHECK(history.thin(200) == end_of_time);
    CHECK(history.pids() == std::set<u32>{1, 101, 102});
  }
  SECTION("the earlier owner of a reused pid keeps its events") {
    history.add(Kind::exit, 5, 100);
    history.thin(50);
    CHECK(history.pids() == std::set<u32>{1, 100});
    CHECK(history.events.size() == 2);
  }
  SECTION("the exec of a set-id program is no exit") {
    history.mappings.pop_back();
    history.thin(50);
    CHECK(history.pids() == std::set<u32>{1, 101});
  }
}
