#pragma once

#include <functional>
#include <map>

#include "formats/perf/header.h"
#include "formats/spe/decoder.h"

namespace addrtop::perf {

// The Arm SPE data in a perf.data file. Parsers throw Malformed.
class SpeTrace {
 public:
  // Decoded samples are added to `out`, and `flush` is called whenever that has a batch.
  struct Output {
    SampleBuffer& out;
    std::function<void()> flush;
  };

  explicit SpeTrace(const Header& header) : header_(header) {}

  // Whether the file has said that its AUX data is SPE.
  [[nodiscard]] bool is_present() const { return pmu_type_.has_value(); }

  // These three take in the file's other records and events, and ignore what does not concern SPE.
  void absorb_user_record(const Record& record);
  void absorb_kernel_record(const perf_event_attr& attr, const Record& record);
  void apply(const ProcessEvent& event);

  // Starts the data that follows an AUXTRACE record, and adds to it.
  void begin_chunk(const Record& auxtrace);
  void add_data(Bytes bytes, const Output& output);

  void end_round(const Output& output);
  void finish(const Output& output);

  // No sample earlier than this is still to come.
  [[nodiscard]] u64 settled_time() const;
  [[nodiscard]] u64 filtered() const { return decoder_.filtered(); }
  [[nodiscard]] u64 lost() const { return decoder_.damage().records; }
  [[nodiscard]] bool is_damaged() const { return decoder_.damage().packets != 0; }
  [[nodiscard]] std::vector<std::string> warnings() const {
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

  void absorb_info(ByteReader in);
  void absorb_clock(ByteReader in);
  [[nodiscard]] std::optional<u16> event_of_pmu(u64 type) const;
  [[nodiscard]] std::size_t buffer_count() const;
  void drop_padding(u32 buffer, u64 next_position);
  void decode_oldest(const Output& output);

  const Header& header_;
  std::optional<u64> pmu_type_;
  std::map<u64, Core> cores_;
  at_spe_clock clock_{};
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
