#pragma once

#include <map>

#include "formats/perf/aux_decoder.h"
#include "formats/spe/decoder.h"
#include "formats/workers.h"

namespace addrtop::perf {

// The Arm SPE data in a perf.data file. Another thread parses each piece, while the caller's passes
// on the samples of the piece before.
class SpeTrace final : public AuxDecoder {
 public:
  explicit SpeTrace(const Header& header);

  void describe(RunInfo& info) const override;
  void absorb(const perf_event_attr& attr, const Record& record) override;
  void apply(const ProcessEvent& event) override { tasks_.apply(event); }

  void begin_chunk(const AuxChunk& fields) override;
  void add_data(Bytes bytes, const Output& output) override;
  u64 end_round(const Output& output) override;
  void finish(const Output& output) override;

  [[nodiscard]] Totals totals() const override {
    Totals totals;
    totals.filtered = filtered_;
    totals.lost = damage_.records;
    return totals;
  }
  [[nodiscard]] bool is_damaged() const override { return damage_.packets != 0; }
  [[nodiscard]] std::vector<std::string> warnings() const override {
    return spe::describe_losses(damage_, gaps_);
  }

 private:
  struct Held {
    u32 buffer;
    spe::Chunk chunk;
    std::vector<std::byte> bytes{};
  };
  struct Buffer {
    spe::Decoder::Stream stream;  // the parsing thread's while it has a piece of this buffer
    u64 end_position = 0;
    u64 latest_time = 0;  // of the records that were passed on
  };
  // A piece of a chunk, from when its parsing starts until its samples are passed on.
  struct Piece {
    Buffer* buffer = nullptr;
    std::vector<std::byte> chunk_bytes;  // once they are no longer held
    SampleBuffer samples;
    std::future<void> parsing;
  };
  struct Core {
    u64 midr;
    u64 pmu_type;
  };

  [[nodiscard]] u64 settled_time() const;
  [[nodiscard]] std::size_t buffer_count() const;
  void drop_padding(u32 buffer, u64 next_position);
  void decode_oldest(const Output& output);
  void start_parsing(Buffer& buffer, const spe::Chunk& chunk, Bytes bytes);
  // Waits for the parsing thread, and returns whether `parsed_` has samples to pass on now.
  bool end_parsing();
  void pass_on_parsed(const Output& output);

  const Header& header_;
  u64 pmu_type_ = 0;
  std::map<u64, Core> cores_;
  spe::Tasks tasks_;
  spe::Decoder decoder_{{.physical_address = true, .latencies = true}};
  // What the decoder had counted when its thread last rested.
  u64 filtered_ = 0;
  spe::Damage damage_;
  spe::Gaps gaps_;
  std::map<u32, Buffer> buffers_;
  bool has_buffer_per_cpu_ = false;
  // The records that tell whose the data is can come up to a round after it.
  std::deque<Held> held_;
  std::vector<std::byte> spare_bytes_;  // empty, with the room of the last decoded chunk
  std::size_t held_bytes_ = 0;
  std::size_t held_from_last_round_ = 0;
  Piece piece_;
  SampleBuffer parsed_;
  Workers parser_{std::thread::hardware_concurrency() > 1 ? 1U
                                                          : 0U};  // last, so that it ends first
};

}  // namespace addrtop::perf
