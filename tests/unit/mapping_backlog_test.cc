#include "capture/sideband/mapping_backlog.h"

#include <sys/mman.h>

#include <deque>
#include <random>

#include "capture/sideband/bystanders.h"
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

// The record of a munmap as the probes lay it out.
struct [[gnu::packed]] RemovalRecord {
  perf_event_header header{PERF_RECORD_SAMPLE, 0, sizeof(RemovalRecord)};
  u32 pid = 0;
  u32 tid = 0;
  u64 time = 0;
  u32 size = AT_REMOVAL_BYTES;
  u64 mark = AT_CHANGE_MARK;
  u64 identity = 0;
  u64 start = 0;
  u64 length = 0;
  u32 kind = AT_UNMAPPED;
};

// Processes whose records reach a backlog through several rings. It keeps the truth page by page,
// and every sample is checked against that.
class ChurningHost {
 public:
  static constexpr u64 pages = 256;

  explicit ChurningHost(u32 seed) : random_(seed) {}

  u64 below(u64 limit) { return random_() % limit; }

  void map(u32 pid, u64 first, u64 count) {
    add_to_ring(
        MappingRecord{.pid = pid, .start = first * page, .length = count * page, .inode = ++time_});
    std::fill_n(&inodes_.at(pid).at(first), count, time_);
  }
  void unmap(u32 pid, u64 first, u64 count) {
    add_to_ring(
        RemovalRecord{.pid = pid, .time = ++time_, .start = first * page, .length = count * page});
    std::fill_n(&inodes_.at(pid).at(first), count, 0);
  }
  void fork_from_first(u32 pid) {
    events_.push_back({.kind = ProcessEvent::Kind::fork, .time = ++time_, .pid = pid, .tid = pid});
    inodes_.at(pid) = inodes_[0];
  }
  void sample_every_page(u32 pid) {
    ++time_;
    for (u64 index = 0; index < pages; ++index) {
      Sample& sample = in_flight_.emplace_back();
      sample.time = time_;
      sample.pid = pid;
      sample.addr = index * page;
      sample.ip = inodes_.at(pid).at(index);
    }
  }

  // Settles all but the last `unsettled` steps. Returns how many events were passed on.
  std::size_t checkpoint(u64 unsettled) {
    for (auto& ring : rings_) {
      for (const auto& [time, bytes] : std::exchange(ring, {})) {
        const auto change = MappingChange::from(perf::Record(bytes));
        change ? backlog_.add_removal(bytes, *change) : backlog_.add(bytes, time);
      }
    }
    const u64 settled = time_ - unsettled;
    std::erase_if(in_flight_, [&](const Sample& sample) {
      if (sample.time > settled) return false;
      backlog_.notice(sample.pid, sample.time);
      order_.on_samples(std::array{&sample});
      return true;
    });
    backlog_.drop_replaced(events_, settled);
    CHECK(std::ranges::is_sorted(backlog_.entries(), {}, &MappingBacklog::Entry::time));
    backlog_.take_if([](const auto& entry) { return !entry.is_undecided; }, events_);
    for (const ProcessEvent& event : events_) order_.on_process_event(event);
    order_.on_checkpoint({{}, settled});
    return std::exchange(events_, {}).size();
  }

 private:
  static constexpr u64 page = 4096;

  template <typename Record>
  void add_to_ring(const Record& record) {
    const Bytes bytes = std::as_bytes(std::span(&record, 1));
    rings_.at(below(rings_.size())).emplace_back(time_, std::vector(bytes.begin(), bytes.end()));
  }

  std::mt19937_64 random_;
  InodeChecker checker_;
  TimeOrder order_{checker_.table, checker_};
  MappingBacklog backlog_;
  std::array<std::vector<std::pair<u64, std::vector<std::byte>>>, 5> rings_;
  std::array<std::array<u64, pages>, 3> inodes_{};  // by pid and page
  std::vector<ProcessEvent> events_;
  std::vector<Sample> in_flight_;
  u64 time_ = 0;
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

TEST_CASE("whatever overlaps, no sample misses a mapping or an unmapping", "[bounded]") {
  ChurningHost host(GENERATE(1U, 2U, 3U));
  for (int step = 1; step <= 20'000; ++step) {
    const auto pid = static_cast<u32>(host.below(3));
    const u64 first = host.below(24);
    const u64 count = 1 + host.below(6);
    if (const u64 choice = host.below(400); choice == 0 && pid != 0) {
      host.fork_from_first(pid);
    } else if (choice < 8) {
      host.sample_every_page(pid);
    } else {
      choice < 200 ? host.map(pid, first, count) : host.unmap(pid, first, count);
    }
    if (step % 500 == 0) host.checkpoint(host.below(200));
  }
}

TEST_CASE("the records that are passed on grow with the samples, not with the mappings",
          "[bounded]") {
  constexpr std::size_t files = 20'000;
  // How many files are mapped at a time, each in a part of its own and with any size.
  const u64 open_files = GENERATE(1U, 16U);
  const u64 part = ChurningHost::pages / open_files;
  ChurningHost host(1);
  std::deque<std::pair<u64, u64>> mapped;
  std::size_t passed_on = 0;
  for (u64 file = 1; file <= files; ++file) {
    if (mapped.size() == open_files) {
      host.unmap(1, mapped.front().first, mapped.front().second);
      mapped.pop_front();
    }
    const u64 count = 1 + host.below(part);
    const u64 first = (file % open_files + 1) * part - count;
    host.map(1, first, count);
    mapped.emplace_back(first, count);
    if (file % 1000 == 500) host.sample_every_page(1);
    if (file % 2000 == 0) passed_on += host.checkpoint(0);
  }
  CHECK(passed_on < 2 * files / 10);
}

TEST_CASE("a bystander is neither followed nor sampled, nor descends from one that is") {
  enum : u32 { member = 1, child, grandchild, stranger, strangers_child, other, others_child };
  const auto birth = [](u64 time, u32 pid, u32 parent) {
    return ProcessEvent{.kind = ProcessEvent::Kind::fork,
                        .time = time,
                        .pid = pid,
                        .tid = pid,
                        .parent_pid = parent};
  };
  FollowedProcesses followed;
  followed.add(member);
  const std::array events{birth(2, grandchild, child), birth(1, child, member),
                          birth(3, strangers_child, stranger), birth(4, others_child, other)};
  Bystanders bystanders(followed, {stranger}, events);
  for (u32 pid = member; pid <= others_child; ++pid)
    CHECK(bystanders.contains(pid) == (pid >= other));
}
