#pragma once

#include <map>

#include "formats/perf/aux_decoder.h"
#include "formats/spe/decoder.h"

namespace addrtop::perf {

// The Arm SPE data in a perf.data file.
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
    totals.filtered = decoder_.filtered();
    totals.lost = decoder_.damage().records;
    return totals;
  }
  [[nodiscard]] bool is_damaged() const override { return decoder_.damage().packets != 0; }
  [[nodiscard]] std::vector<std::string> warnings() const override {
    return spe::describe_losses(decoder_.damage(), gaps_);
  }

 private:
  struct Held {
    u32 buffer;
    spe::Chunk chunk;
    std::vector<std::byte> bytes{};
  };
  struct Buffer {
    spe::Decoder::Stream stream;
    u64 end_position = 0;
  };
  struct Core {
    u64 midr;
    u64 pmu_type;
  };

  [[nodiscard]] u64 settled_time() const;
  [[nodiscard]] std::size_t buffer_count() const;
  void drop_padding(u32 buffer, u64 next_position);
  void decode_oldest(const Output& output);

  const Header& header_;
  u64 pmu_type_ = 0;
  std::map<u64, Core> cores_;
  spe::Tasks tasks_;
  spe::Decoder decoder_{tasks_, {.physical_address = true, .latencies = true}};
  spe::Gaps gaps_;
  std::map<u32, Buffer> buffers_;
  bool has_buffer_per_cpu_ = false;
  // The records that tell whose the data is can come up to a round after it.
  std::deque<Held> held_;
  std::vector<std::byte> spare_bytes_;  // empty, with the room of the last decoded chunk
  std::size_t held_bytes_ = 0;
  std::size_t held_from_last_round_ = 0;
};

}  // namespace addrtop::perf
