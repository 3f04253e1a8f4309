#pragma once

#include <optional>
#include <string>
#include <vector>

#include "bpf/spe.h"
#include "formats/data_source_cache.h"
#include "formats/spe/task_finder.h"
#include "model/extra_state.h"

namespace addrtop::spe {

// What is known of a stretch of AUX data from outside it.
struct Chunk {
  std::optional<u32> cpu{};
  // The pid and the tid are set only where every record is of that one thread.
  std::optional<u32> pid{};
  std::optional<u32> tid{};
  u16 event = 0;
  u64 period = 0;  // 0 is unknown
  u64 midr = 0;    // the core's identity; 0 is unknown
  at_spe_clock clock{};
  u64 position = 0;  // of the first byte in the AUX buffer
  // Context packets hold tids of the initial pid namespace, which are of no use in another.
  bool trusts_context = true;
};

inline at_spe_origin origin_of(const Chunk& chunk, const ExtraState& extra) {
  return {.clock = chunk.clock,
          .period = chunk.period,
          .task = {chunk.pid.value_or(AT_SPE_NOBODY), chunk.tid.value_or(AT_SPE_NOBODY)},
          .cpu = chunk.cpu.value_or(AT_SPE_NOBODY),
          .core = at_spe_core_of(chunk.midr),
          .event = chunk.event,
          .trusts_context = chunk.trusts_context,
          .wants_physical_address = extra.physical_address,
          .wants_latencies = extra.latencies};
}

struct Damage {
  u64 packets = 0;
  u64 records = 0;  // spoiled or cut short; these are the `lost` of the totals
};

// Counts what the flags of PERF_RECORD_AUX say. They do not tell how many samples are missing.
struct Gaps {
  u64 truncated = 0;
  u64 partial = 0;
  u64 collisions = 0;

  void count(u64 flags);
};

// Warnings about the losses. Each goes after the name of the file or the source.
std::vector<std::string> describe_losses(const Damage& damage, const Gaps& gaps);

// Makes a sample of each load and store in SPE data, which it reads in place.
class Decoder {
 public:
  // What one AUX buffer's data left unfinished.
  struct Stream {
    at_spe_parser parser{};
    std::array<u8, AT_SPE_MAX_PACKET> cut_packet{};
    std::size_t cut_size = 0;
    u64 latest_time = 0;
  };

  Decoder(Tasks& tasks, const ExtraState& extra) : tasks_(&tasks), extra_(extra) {}
  // Its samples have only the task that their records or chunks state. A TaskFinder does the rest.
  explicit Decoder(const ExtraState& extra) : extra_(extra) {}

  // Decodes data that may go on in the next call with the same stream.
  void decode_part(Stream& stream, const Chunk& chunk, Bytes bytes, SampleBuffer& out);
  // Counts an unfinished record as lost. The stream can then start anew.
  void end(Stream& stream);

  // The records that were neither loads nor stores.
  [[nodiscard]] u64 filtered() const { return filtered_; }
  [[nodiscard]] const Damage& damage() const { return damage_; }

 private:
  Bytes decode_inside(Stream& stream, Bytes bytes, u64 end_position, SampleBuffer& out);
  Bytes decode_at_edge(Stream& stream, Bytes bytes, u64 position, SampleBuffer& out);
  void use_record(Stream& stream, SampleBuffer& out);
  void add_sample(const at_spe_parser& record, SampleBuffer& out);
  void collect_damage(at_spe_parser& parser);

  Tasks* tasks_ = nullptr;
  ExtraState extra_;
  at_spe_origin origin_{};
  std::optional<TaskFinder> finder_;
  DataSourceCache data_sources_;
  u64 filtered_ = 0;
  Damage damage_;
};

}  // namespace addrtop::spe
