#pragma once

#include "model/process_event.h"
#include "model/run.h"
#include "model/sample.h"

namespace test {

using ::addrtop::ProcessEvent;
using ::addrtop::u16;
using ::addrtop::u32;
using ::addrtop::u64;

constexpr u64 millisecond = 1'000'000;

// A sample of a timer that ticks every millisecond. An `addr` of 0 is absent.
struct Tick {
  u32 pid = 100;
  u32 tid = 100;
  u64 addr = 0;
  u32 op = AT_OP_LOAD | AT_OP_STORE;
  u32 width = 8;
  u64 ip = 0x401000;
  u32 recovery = AT_RECOVERED;
  u16 cpu = static_cast<u16>(tid % 100);  // a CPU for each thread
  u64 data_src = 0;
  std::vector<u64> callers{};
  __u8 page_shift = 0;
  std::optional<u64> node{};  // of the data
};

// Writes recordings whose every sample a test chose. Each call happens after the one before.
class MadeUpRun {
 public:
  MadeUpRun();

  MadeUpRun& tick(const Tick& tick, int times = 1);
  // All of `ticks` in order, `times` over.
  MadeUpRun& in_turns(const std::vector<Tick>& ticks, int times);
  MadeUpRun& pause(u64 ns);
  // With an inode it is MAP_SHARED.
  MadeUpRun& mapping(u32 pid, u64 start, u64 length, const std::string& name, u64 inode = 0,
                     u64 offset = 0);
  MadeUpRun& event(ProcessEvent event);

  void save(const std::string& path = "addrtop.data");

  ::addrtop::RunInfo info;
  ::addrtop::SampleBuffer samples;

 private:
  u64 time_ = millisecond;
  std::vector<ProcessEvent> events_;
};

}  // namespace test
