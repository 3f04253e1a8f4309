#include "capture/sideband/mapping_backlog.h"

#include <sys/mman.h>

#include <random>

#include "pipeline/time_order.h"
#include "support/catch.h"

using namespace addrtop;

namespace {

// The record of a mapping as the kernel lays it out. Its inode tells it from all others.
struct MappingRecord {
  perf_event_header header{PERF_RECORD_MMAP2, 0, sizeof(MappingRecord)};
  u32 pid = 0;
  u32 tid = 0;
  u64 start = 0;
  u64 length = 0;
  u64 offset = 0;
  u64 device = 0;
  u64 inode = 0;
  u64 generation = 0;
  u32 protection = PROT_READ;
  u32 flags = 0;
  u64 name = 0;
};

// Each sample carries the inode that it should find in its `ip`.
struct InodeChecker final : Sink {
  void on_samples(SampleBatch batch) override {
    for (const Sample* sample : batch) {
      const Mapping* mapping = table.mapping_at(sample->pid, sample->addr);
      REQUIRE((mapping != nullptr ? mapping->inode : 0) == sample->ip);
    }
  }
  NamePool names;
  ProcessTable table{names};
};

}  // namespace

TEST_CASE("the backlog drops most replaced mappings, and none that a sample needs", "[bounded]") {
  constexpr u64 steps = 20'000;
  std::mt19937_64 random(GENERATE(1U, 2U, 3U));
  InodeChecker checker;
  TimeOrder order(checker.table, checker);
  MappingBacklog backlog;
  std::array<std::array<u64, 6>, 3> inodes{};  // by pid and address
  std::vector<ProcessEvent> events;
  std::vector<Sample> in_flight;
  u64 passed_on = 0;
  for (u64 time = 1; time <= steps; ++time) {
    const auto pid = static_cast<u32>(random() % inodes.size());
    const u64 address = random() % 4;
    if (const u64 choice = random() % 400; choice == 0 && pid != 0) {
      events.push_back({.kind = ProcessEvent::Kind::fork, .time = time, .pid = pid, .tid = pid});
      inodes[pid] = inodes[0];
    } else if (choice < 8) {
      Sample& sample = in_flight.emplace_back();
      sample.time = time;
      sample.pid = pid;
      sample.addr = address;
      sample.ip = inodes[pid][address];
    } else {
      const MappingRecord record{
          .pid = pid, .start = address, .length = choice < 40 ? 2U : 1U, .inode = time};
      backlog.add(std::as_bytes(std::span(&record, 1)), time);
      std::fill_n(&inodes[pid][address], record.length, time);
    }
    if (time % 500 != 0) continue;

    const u64 settled = time - random() % 200;
    std::erase_if(in_flight, [&](const Sample& sample) {
      if (sample.time > settled) return false;
      backlog.notice(sample.pid, sample.time);
      order.on_samples(std::array{&sample});
      return true;
    });
    backlog.drop_replaced(events, settled);
    backlog.take_if([](const auto& entry) { return !entry.is_undecided; }, events);
    passed_on += events.size();
    for (const ProcessEvent& event : std::exchange(events, {})) order.on_process_event(event);
    order.on_checkpoint({{}, settled});
  }
  CHECK(passed_on < steps / 2);
}
