#include "support/made_up_run.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "formats/recording/writer.h"
#include "rings/unique_fd.h"

namespace test {

MadeUpRun::MadeUpRun() {
  info.source = "timer";
  info.path = "bpf";
  info.target = "made-up";
}

MadeUpRun& MadeUpRun::tick(const Tick& tick, int times) {
  at_sample sample{};
  sample.flags = AT_HAS_TIME | AT_HAS_PID | AT_HAS_TID | AT_HAS_CPU | AT_HAS_IP | AT_HAS_PERIOD;
  if (tick.addr != 0) sample.flags |= AT_HAS_ADDR;
  if (tick.data_src != 0) sample.flags |= AT_HAS_DATA_SRC;
  if (tick.ip >> 63 != 0) sample.flags |= AT_IN_KERNEL;
  sample.pid = tick.pid;
  sample.tid = tick.tid;
  sample.cpu = tick.cpu;
  sample.ip = tick.ip;
  sample.addr = tick.addr;
  sample.op = static_cast<__u8>(tick.addr != 0 ? tick.op : 0);
  sample.access = at_access(tick.recovery, tick.width);
  sample.data_src = tick.data_src;
  sample.period = millisecond;
  sample.page_shift = tick.page_shift;
  std::vector<u64> extra;
  if (!tick.callers.empty()) {
    info.extra.call_chains = true;
    const bool in_user_code = tick.ip >> 63 == 0;
    const std::size_t frames = tick.callers.size() + (in_user_code ? 1 : 0);
    extra = {at_extra_header(AT_EXTRA_USER_CHAIN, static_cast<u32>(frames))};
    if (in_user_code) extra.push_back(tick.ip);
    extra.insert(extra.end(), tick.callers.begin(), tick.callers.end());
  }
  if (tick.node) extra.insert(extra.end(), {at_extra_header(AT_EXTRA_NODE, 1), *tick.node});
  for (int i = 0; i < times; ++i) {
    sample.time = time_ += millisecond;
    samples.add(sample, extra);
  }
  return *this;
}

MadeUpRun& MadeUpRun::in_turns(const std::vector<Tick>& ticks, int times) {
  for (int i = 0; i < times; ++i) {
    for (const Tick& each : ticks) tick(each);
  }
  return *this;
}

MadeUpRun& MadeUpRun::pause(u64 ns) {
  time_ += ns;
  return *this;
}

MadeUpRun& MadeUpRun::mapping(u32 pid, u64 start, u64 length, const std::string& name, u64 inode,
                              u64 offset) {
  return event({.pid = pid,
                .tid = pid,
                .start = start,
                .length = length,
                .file_offset = offset,
                .inode = inode,
                .map_flags = inode != 0 ? u32{MAP_SHARED} : u32{MAP_PRIVATE},
                .name = name});
}

MadeUpRun& MadeUpRun::event(ProcessEvent event) {
  event.time = ++time_;
  events_.push_back(std::move(event));
  return *this;
}

void MadeUpRun::save(const std::string& path) {
  const auto loop = ::addrtop::rings::make_epoll_loop();
  const ::addrtop::rings::UniqueFd fd(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600));
  ::addrtop::rings::FileWriter file(*loop, fd.get());
  ::addrtop::recording::Writer writer(info, file);
  for (const ProcessEvent& event : events_) writer.on_process_event(event);
  writer.on_samples(samples.batch());
  ::addrtop::Outcome outcome;
  outcome.totals.kept = samples.size();
  writer.on_end(outcome);
}

}  // namespace test
