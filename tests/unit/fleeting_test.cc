#include <unistd.h>

#include <array>
#include <map>
#include <set>

#include "capture/sideband/fleeting_processes.h"
#include "capture/sideband/fleeting_threads.h"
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

namespace {

struct ThreadHistory {
  void add(u32 type, u64 ms, u32 tid, u32 parent_tid = first) {
    const auto time = static_cast<u32>(ms * millisecond);
    const std::array<u32, 8> words{type, 32 << 16, first, first, tid, parent_tid, time, 0};
    REQUIRE(threads.take(std::as_bytes(std::span(words))) == time);
  }
  // It names itself, and lives for 2 ms.
  void add_request(u64 ms, u32 tid, u32 parent_tid = first) {
    add(PERF_RECORD_EXIT, ms + 2, tid);  // rings are in no order
    add(PERF_RECORD_FORK, ms, tid, parent_tid);
    const std::array<u32, 6> name{PERF_RECORD_COMM, 24 << 16, first, tid, 'r', 0};
    mappings.add(std::as_bytes(std::span(name)), (ms + 1) * millisecond);
  }
  u64 thin(u64 settled_ms) {
    const u64 waiting_from = threads.thin(events, mappings, end_of_time, settled_ms * millisecond);
    mappings.take_if([](const auto& entry) { return !entry.awaits_thread; }, events);
    return waiting_from;
  }
  // The times in ms of what was passed on, by thread.
  [[nodiscard]] std::map<u32, std::set<u64>> told() const {
    std::map<u32, std::set<u64>> found;
    for (const auto& event : events) found[event.tid].insert(event.time / millisecond);
    return found;
  }

  FleetingThreads threads;
  std::vector<ProcessEvent> events;
  MappingBacklog mappings;
};

}  // namespace

TEST_CASE("only threads that come and go without a sample are dropped") {
  using Told = std::map<u32, std::set<u64>>;
  ThreadHistory history;
  history.add_request(10, 100);
  history.add_request(20, 200);

  SECTION("a sampled one stays, with those from which it has its name") {
    history.add_request(21, 300, 200);
    history.add_request(22, 400, 200);
    history.threads.notice(300);
    CHECK(history.thin(50) == end_of_time);
    CHECK(history.told() == Told{{200, {20, 21, 22}}, {300, {21, 22, 23}}});
  }
  SECTION("one whose samples may still come waits with its name") {
    CHECK(history.thin(25) == 20 * millisecond);
    CHECK(history.told().empty());
    history.threads.notice(200);
    CHECK(history.thin(26) == end_of_time);
    CHECK(history.told() == Told{{200, {20, 21, 22}}});
  }
  SECTION("a living one holds its parent back, but not for long") {
    history.add(PERF_RECORD_FORK, 21, 300, 200);
    CHECK(history.thin(60) == 20 * millisecond);
    CHECK(history.thin(200) == end_of_time);
    history.add(PERF_RECORD_EXIT, 210, 300);
    history.thin(300);
    CHECK(history.told() == Told{{200, {20, 21, 22}}, {300, {21, 210}}});
  }
  SECTION("one that forks a process stays") {
    history.events.push_back({.kind = ProcessEvent::Kind::fork,
                              .time = 11 * millisecond,
                              .pid = second,
                              .tid = second,
                              .parent_pid = first,
                              .parent_tid = 100});
    history.thin(50);
    CHECK(history.told() == Told{{100, {10, 11, 12}}, {second, {11}}});
  }
  SECTION("the earlier owner of a reused tid keeps its exit") {
    history.add(PERF_RECORD_EXIT, 5, 100);
    history.add_request(30, 100);
    history.thin(50);
    CHECK(history.told() == Told{{100, {5}}});
  }
}
