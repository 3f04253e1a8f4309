// A program that writes what it likes into its log of marks, between a sampler's readings.
#include <fcntl.h>

#include "capture/marks/log_reader.h"
#include "fuzz/target.h"
#include "model/clock.h"
#include "model/process_table.h"
#include "support/perf_data.h"

namespace fuzz {
namespace {

using namespace addrtop;

enum class LogStep : u8 { append, reserve, set_state, set_head, set_lapses, read, count };

class MarkChecker final : public Sink {
 public:
  void on_samples(SampleBatch /*batch*/) override {}
  void on_process_event(const ProcessEvent& event) override {
    require(event.pid == static_cast<u32>(::getpid()), "a program marks only itself");
    require(event.time <= now(), "no mark is from the future");
    require(event.name.size() <= sizeof(marks::Name), "a name ends with its slot");
    processes_.apply(event);
  }

 private:
  NamePool names_;
  ProcessTable processes_{names_};
};

marks::Mark take_mark(std::string_view& input) {
  auto mark = take<marks::Mark>(input);
  // Either ours or above the kernel's limit, so that no other process is looked at.
  if (mark.tid != 0) mark.tid = mark.tid == 1 ? static_cast<u32>(::getpid()) : mark.tid | 1U << 30;
  return mark;
}

// The log's birth, then steps, each with its operands.
void run_marks(std::string_view input) {
  const auto pid = static_cast<u32>(::getpid());
  const rings::UniqueFd file =
      memory_file(test::bytes_of(marks::Identity{marks::magic, take<u64>(input), pid}));
  require(::ftruncate(file.get(), sizeof(marks::Log)) == 0 &&
              ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK) == 0,
          "the log can be made");
  const rings::SharedMemory memory(file.get(), sizeof(marks::Log),
                                   rings::SharedMemory::Access::read_write);
  marks::Log& log = *memory.at<marks::Log>();

  MarkChecker checker;
  std::optional<marks::LogReader> reader;
  const auto read = [&] {
    if (!reader) reader = marks::LogReader::open(file, pid, 1);
    reader.value().read(0, checker);
  };
  // Each may walk the whole history.
  for (int readings = 0; !input.empty() && readings < 4;) {
    switch (static_cast<LogStep>(take<u8>(input) % static_cast<u8>(LogStep::count))) {
      case LogStep::append: {
        const u64 number = log.head++;
        const marks::Mark mark = take_mark(input);
        log.history[number % marks::history_size].write(mark, mark.time, number + 1);
        break;
      }
      case LogStep::set_state: {
        log.state_used = take<u32>(input);
        marks::Slot& slot = log.state[take<u8>(input)];
        const marks::Mark mark = take_mark(input);
        slot.write(mark, mark.time, 1);
        break;
      }
      case LogStep::reserve: ++log.head; break;
      case LogStep::set_head: log.head = take<u64>(input); break;
      case LogStep::set_lapses: log.lapses = take<u8>(input); break;
      default: read(), ++readings;
    }
  }
  read();
}

Seeds mark_seeds() {
  using marks::Kind;
  using marks::Mark;
  const Mark region{.time = 5, .tid = 1, .kind = Kind::region, .name = {"phase"}};
  const Mark range{.time = 6, .start = 4096, .length = 64, .kind = Kind::range, .name = {"arena"}};
  const Mark ended{.time = 7, .start = 4096, .kind = Kind::range_ended};
  using enum LogStep;
  return {test::bytes_of(u64{1}, append, region, append, range, reserve, read, append, ended),
          test::bytes_of(u64{1}, set_state, 1U, u8{0}, range, read, set_lapses, u8{1}, read,
                         set_head, u64{3}, append, region)};
}

}  // namespace

Target marks_target() { return {run_marks, mark_seeds, 1024, 500}; }

}  // namespace fuzz
