#include "capture/sideband/deferred_mappings.h"

#include <sys/mman.h>

#include <array>
#include <deque>
#include <random>

#include "pipeline/time_order.h"
#include "support/catch.h"

using namespace addrtop;

namespace {

using Kind = ProcessEvent::Kind;
constexpr u64 page_bytes = 4096;

// Each sample carries what it should find: the mapping's flags in `ip`, and the offset in `period`.
struct PlaceChecker final : Sink {
  void on_samples(SampleBatch batch) override {
    for (const Sample* sample : batch) {
      const Mapping* mapping = table.mapping_at(sample->pid, sample->addr);
      REQUIRE((mapping != nullptr ? mapping->map_flags : 0) == sample->ip);
      if (mapping != nullptr)
        REQUIRE(mapping->file_offset + sample->addr - mapping->start == sample->period);
      ++samples;
    }
  }
  void on_process_event(const ProcessEvent& event) override { paths.push_back(event.name); }

  NamePool names;
  ProcessTable table{names};
  u64 samples = 0;
  std::vector<std::string> paths;  // of all events
};

// Processes whose events go through DeferredMappings as a sideband sends them. It keeps the truth
// page by page, and every sample is checked against that.
class DeferringHost {
 public:
  static constexpr u64 pages = 2048;

  void map(u32 pid, u64 first, u64 count, bool is_file, const std::string& path = "",
           u32 protection = PROT_READ) {
    const u32 mark = ++mappings_;
    for (u64 each = 0; each < count; ++each) truth_.at(pid)[first + each] = {mark, each};
    send({.pid = pid,
          .start = first * page_bytes,
          .length = count * page_bytes,
          .inode = is_file ? mark : 0,
          .protection = protection,
          .map_flags = mark,
          .name = path});
  }

  void unmap(u32 pid, u64 first, u64 count) {
    for (u64 each = 0; each < count; ++each) truth_.at(pid)[first + each] = {};
    send(unmapping(pid, 0, first * page_bytes, count * page_bytes));
  }

  void fork(u32 parent, u32 child) {
    truth_.at(child) = truth_.at(parent);
    send({.kind = Kind::fork, .pid = child, .tid = child, .parent_pid = parent});
  }

  void exec(u32 pid) {
    truth_.at(pid) = {};
    send({.kind = Kind::exec, .pid = pid, .tid = pid});
  }

  // The address of a late sample is noticed only after the round that settles it.
  void sample(u32 pid, u64 page, bool is_late) {
    Sample sample{};
    sample.time = time_ += step;
    sample.pid = pid;
    sample.addr = page * page_bytes;
    sample.ip = truth_.at(pid)[page].mark;
    sample.period = truth_.at(pid)[page].index * page_bytes;
    const Sample* one = &sample;
    order_.on_samples({&one, 1});
    is_late ? late_.push_back(sample) : deferred_.notice(pid, sample.addr, sample.time);
  }

  // The events are ahead of what is settled.
  void end_round(u64 lag = 0) {
    const u64 before = settled_;
    settled_ = std::max(settled_, time_ - std::min(time_, lag * step));
    deferred_.release_needed(settled_, due_, past_);
    pass_on_deferred();
    const u64 served = deferred_.has_any() ? before : settled_;
    deferred_.forget_until(served);
    for (; !late_.empty() && late_.front().time <= settled_; late_.pop_front())
      deferred_.notice(late_.front().pid, late_.front().addr, late_.front().time);
    order_.on_checkpoint({{}, served});
  }

  void rest(u64 seconds) {
    time_ += seconds * ns_per_second;
    end_round();
  }

  void finish() {
    deferred_.release_all(due_, past_);
    pass_on_deferred();
    order_.on_end({});
  }

  [[nodiscard]] bool defers_any() const { return deferred_.has_any(); }

  PlaceChecker checker;

 private:
  static constexpr u64 step = 50'000;
  struct Page {
    u32 mark = 0;
    u64 index = 0;  // within its mapping
  };

  void send(ProcessEvent event) {
    event.time = time_ += step;
    if (deferred_.take(event, due_)) return;
    due_.push_back(event);
    pass_on_deferred();
  }

  void pass_on_deferred() {
    for (const ProcessEvent& event : std::exchange(due_, {})) {
      known_.follow(event);
      order_.on_process_event(event);
    }
    for (const ProcessEvent& event : std::exchange(past_, {})) order_.on_process_event(event);
  }

  KnownMappings known_;
  DeferredMappings deferred_{known_, [](std::string_view path) { return path == "/dev/sought"; }};
  TimeOrder order_{checker.table, checker};
  std::vector<std::array<Page, pages>> truth_{4};  // by pid
  std::vector<ProcessEvent> due_;
  std::vector<ProcessEvent> past_;
  std::deque<Sample> late_;
  u32 mappings_ = 0;
  u64 time_ = ns_per_second;
  u64 settled_ = 0;
};

// Each mapping stays while 1,000 others are made.
void churn(DeferringHost& host, u64 count, u64 sampled_one_in) {
  for (u64 each = 0; each < count; ++each) {
    if (each >= 1000) host.unmap(1, (each - 1000) % host.pages, 1);
    host.map(1, each % host.pages, 1, true);
    if (each % sampled_one_in == 0) host.sample(1, each % host.pages, each % 3 == 0);
    if (each % 700 == 0) host.end_round(100);
  }
}

}  // namespace

TEST_CASE("every sample finds its mapping among those that were deferred", "[bounded]") {
  const u32 seed = GENERATE(range(0U, 12U));
  CAPTURE(seed);
  std::mt19937 random(seed);
  const auto below = [&](u64 limit) { return random() % limit; };
  DeferringHost host;
  u64 samples = 0;
  u64 rounds_with_deferred = 0;
  for (int turn = 0; turn < 30'000; ++turn) {
    const auto pid = static_cast<u32>(1 + below(3));
    const u64 count = 1 + below(below(20) == 0 ? 64 : 4);
    const u64 first = below(256 - count);
    if (const u64 choice = below(10'000); choice < 4500) {
      host.map(pid, first, count, seed % 2 == 0 || below(4) != 0, "",
               below(200) == 0 ? PROT_EXEC : PROT_READ);
    } else if (choice < 8800) {
      host.unmap(pid, first, count);
    } else if (choice < 9950) {
      host.sample(pid, first, below(3) == 0);
      ++samples;
    } else if (choice < 9994) {
      host.end_round(below(300));
      rounds_with_deferred += u64{host.defers_any()};
    } else if (choice < 9998) {
      host.fork(pid, pid % 3 + 1);
    } else {
      below(2) == 0 ? host.exec(pid) : host.rest(2);
    }
  }
  host.finish();
  CHECK(host.checker.samples == samples);
  CHECK(rounds_with_deferred > 50);
}

TEST_CASE("of many mappings that stay a while, only the sampled ones are passed on", "[bounded]") {
  DeferringHost host;
  churn(host, 50'000, 100);
  // Two events for each of the 500 with a sample, and of the first few hundred.
  CHECK(host.checker.paths.size() < 1600);
  CHECK(host.checker.samples > 450);

  SECTION("but so is one that a stage seeks by its path") {
    host.map(1, 50'000 % host.pages, 1, true, "/dev/sought");
    host.end_round();
    host.end_round();
    CHECK(std::ranges::count(host.checker.paths, "/dev/sought") == 1);
  }
  SECTION("and anonymous memory, which gives its neighbours their meaning") {
    host.map(1, 50'000 % host.pages, 1, false, "//anon", PROT_NONE);
    host.end_round();
    host.end_round();
    CHECK(std::ranges::count(host.checker.paths, "//anon") == 1);
  }
  SECTION("and all that are left, once the process is calm") {
    host.rest(2);
    host.rest(2);
    host.rest(2);
    CHECK_FALSE(host.defers_any());
    CHECK(host.checker.table.mappings(1).size() == 1000);
  }
}
