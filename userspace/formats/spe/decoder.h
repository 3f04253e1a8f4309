#pragma once

#include "formats/data_source_cache.h"
#include "formats/spe/chunk.h"
#include "formats/spe/losses.h"
#include "formats/spe/tasks.h"

namespace addrtop::spe {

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

  Decoder(Tasks& tasks, const ExtraState& extra) : tasks_(tasks), extra_(extra) {}

  // Decodes data that ends where a record does, as the driver's chunks do.
  void decode(const Chunk& chunk, Bytes bytes, SampleBuffer& out);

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
  at_spe_task task_of(const at_spe_parser& record, const Sample& sample);
  void collect_damage(at_spe_parser& parser);

  Tasks& tasks_;
  ExtraState extra_;
  at_spe_origin origin_{};
  // The last answers of `tasks_`, which mostly hold for the next record too.
  std::span<const at_spe_turn> turns_;
  std::optional<at_spe_thread> thread_;
  DataSourceCache data_sources_;
  u64 filtered_ = 0;
  Damage damage_;
};

}  // namespace addrtop::spe
