#include "flow/processor_trace.h"

#include <queue>

#include "flow/buffer_follower.h"
#include "model/units.h"

namespace addrtop::flow {
namespace {

// A busy CPU's bytes come long after those of the others, so all wait for the end of the file. This
// much is some hundred million branches.
constexpr std::size_t most_held_trace = std::size_t{128} << 20;
constexpr std::size_t most_switches_of_cpu = std::size_t{1} << 22;
constexpr std::size_t branches_in_round = 64 * 1024;

class ProcessorTrace final : public perf::AuxDecoder {
 public:
  ProcessorTrace(const perf::Header& header, std::function<void(ProcessEvent&)> identify)
      : format_(header), identify_(std::move(identify)) {}

  void describe(RunInfo& info) const override {
    info.source = format_.name();
    info.latency_unit = LatencyUnit::none;
    info.start_time.reset();
    info.extra = {.branches = PERF_SAMPLE_BRANCH_ANY, .is_of_trace = true};
  }

  void absorb(const perf_event_attr& attr, const perf::Record& record) override {
    format_.absorb(attr, record);
    held_.absorb(attr, record);
    tasks_.absorb(attr, record);
  }

  void apply(const ProcessEvent& event) override {
    tasks_.apply(event);
    ProcessEvent identified = event;
    identify_(identified);
    history_.add(identified);
  }

  void begin_chunk(const perf::AuxChunk& chunk) override { held_.begin_chunk(chunk); }

  void add_data(Bytes bytes, const Output& output) override {
    held_.add_data(bytes);
    if (held_.size() > most_held_trace) decode_held(output);
  }

  u64 end_round(const Output& /*output*/) override { return 0; }
  void finish(const Output& output) override { decode_held(output); }

  [[nodiscard]] Totals totals() const override {
    Totals totals;
    totals.lost = losses_.unplaced_branches;
    return totals;
  }

  [[nodiscard]] bool is_damaged() const override { return losses_.damaged_places != 0; }

  [[nodiscard]] std::vector<std::string> warnings() const override {
    std::vector<std::string> warnings;
    if (!format_.has_branches())
      warnings.emplace_back("has a trace without branches: it was recorded with branch=0");
    if (const std::string missing = code_.missing(); format_.needs_code() && !missing.empty()) {
      warnings.push_back(
          fmt::format("has a trace through code that is missing ({}): only the targets of indirect "
                      "branches are "
                      "known there, other taken branches count as lost, and direct jumps and calls "
                      "may not count at all",
                      missing));
    }
    if (losses_.damaged_places != 0) {
      warnings.push_back(
          fmt::format("has a trace that is damaged, or does not fit its code, in {}; the branches "
                      "round them are left out",
                      counted(losses_.damaged_places, "place")));
    }
    if (tasks_.lacks_turns()) {
      warnings.push_back(
          fmt::format("has lost context switches, or has over {} on a CPU, so some branches may "
                      "lack their task",
                      format_count(most_switches_of_cpu)));
    }
    if (losses_.overflows != 0) {
      warnings.push_back(
          fmt::format("lacks an unknown number of branches: the CPU's trace overflowed {}",
                      counted(losses_.overflows, "time")));
    }
    if (held_.gaps() != 0) {
      warnings.push_back(
          fmt::format("lacks an unknown number of branches: the trace's buffer was full {}; give "
                      "perf a larger one, as in -m,64M",
                      counted(held_.gaps(), "time")));
    }
    if (losses_.skipped_bytes != 0) {
      warnings.push_back(
          fmt::format("has {} of trace that cannot be decoded, since what came before is missing",
                      format_size(losses_.skipped_bytes)));
    }
    return warnings;
  }

 private:
  // The buffer that is furthest behind goes on, so that few samples wait to be put in order.
  void decode_held(const Output& output) {
    history_.take_in();
    const BufferFollower::Context context{format_, history_, code_, tasks_, losses_, output.out};
    using Turn = std::pair<u64, std::size_t>;
    std::priority_queue<Turn, std::vector<Turn>, std::greater<>> turns;
    std::vector<std::unique_ptr<BufferFollower>> buffers;
    for (auto& [owner, pieces] : held_.pieces()) {
      if (pieces.empty()) continue;
      buffers.push_back(std::make_unique<BufferFollower>(context, owner, std::move(pieces)));
      turns.emplace(buffers.back()->time(), buffers.size() - 1);
    }
    for (std::size_t unsettled = 0; !turns.empty();) {
      const auto [time, index] = turns.top();
      turns.pop();
      if (unsettled >= branches_in_round) {
        // A time of 0 would settle nothing, not even the samples that have none.
        output.settle(std::max<u64>(time, 1));
        unsettled = 0;
      }
      if (buffers[index]->advance()) turns.emplace(buffers[index]->time(), index);
      unsettled += output.out.size();
      output.flush();
    }
    held_.clear();
  }

  TraceFormat format_;
  std::function<void(ProcessEvent&)> identify_;
  HeldTrace held_{format_.rules()};
  spe::Tasks tasks_{most_switches_of_cpu};
  CodeHistory history_;
  CodeFiles code_{history_.names(), false};
  TraceLosses losses_;
};

}  // namespace

std::unique_ptr<perf::AuxDecoder> decode_processor_trace(
    const perf::Header& header, std::function<void(ProcessEvent&)> identify) {
  return std::make_unique<ProcessorTrace>(header, std::move(identify));
}

}  // namespace addrtop::flow
