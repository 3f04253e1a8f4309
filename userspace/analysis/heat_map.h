#pragma once

#include "model/process_table.h"
#include "model/sink.h"

namespace addrtop {

// Consecutive addresses of one mapping.
struct HeatBand {
  std::string_view name;   // empty if unknown
  std::optional<u64> pid;  // none in the kernel
  u64 start = 0;
  u64 row_bytes = 0;
  std::size_t rows = 0;
  double share = 0;
  std::vector<float> cells{};  // weights, row after row from the lowest address
};

struct HeatPicture {
  u64 column_ns = 0;
  std::size_t columns = 0;
  std::vector<HeatBand> bands;  // by process and address
  double left_out = 0;          // the share of the weight with an address that no band shows
};

// Weight at an address, with its mapping.
struct HeatSpot {
  u32 pid = 0;
  float weight = 0;
  u64 address = 0;
  std::string_view name;
  u64 first = 0;
  u64 last = 0;
};

// A stretch of time, small enough to keep many, from which a map can be put together later.
struct HeatColumn {
  std::vector<HeatSpot> spots;
  double left_out = 0;  // a weight
};

// Weight by address and time, in fixed memory. Each mapping has a grid of its own over the
// addresses that were sampled in it, so the gaps between mappings take no room. A grid's cells
// double in size whenever a sample falls outside it.
class HeatMap final : public Sink {
 public:
  // The memory is four bytes times the first three.
  struct Shape {
    std::size_t mappings = 64;
    std::size_t rows = 128;     // two or more
    std::size_t columns = 512;  // even
    u64 column_ns = 1000;
    bool scrolls = false;  // the oldest columns go, and none grows
  };

  // `processes` must be kept at the time of each batch.
  HeatMap(const ProcessTable& processes, const Shape& shape)
      : processes_(&processes), shape_(shape), column_ns_(shape.column_ns) {}
  // Makes a map that takes columns instead of samples.
  explicit HeatMap(const Shape& shape) : shape_(shape), column_ns_(shape.column_ns) {}

  // Begins one of several runs, which all start at the first column. `run` numbers the files.
  void begin(u32 run);
  void on_samples(SampleBatch batch) override;
  // Makes `time` part of the picture, even if nothing was sampled then. Returns its column.
  std::size_t advance_to(u64 time);

  void add(const HeatColumn& column, u64 time);
  [[nodiscard]] HeatColumn as_one_column() const;

  // At most this large. The heaviest mappings get the most rows.
  [[nodiscard]] HeatPicture picture(std::size_t rows, std::size_t columns) const;

 private:
  struct Region {
    u32 run = 0;
    u32 pid = 0;
    std::string_view name;
    u64 first = 0;  // of the mapping, which may grow at either end
    u64 last = 0;
    u64 lowest = 0;  // of the samples
    u64 highest = 0;
    u32 shift = 6;  // a row is 1 << shift bytes
    double weight = 0;
    double inherited = 0;  // from the region that it replaced, so that it has time to gain its own
    double recent = 0;
    std::vector<float> cells{};  // the rows are a ring

    [[nodiscard]] std::size_t used_rows() const {
      return (highest >> shift) - (lowest >> shift) + 1;
    }
  };

  [[nodiscard]] HeatSpot spot_of(const Sample& sample) const;
  Region& add(const HeatSpot& spot, std::size_t column);
  Region& region_for(const HeatSpot& spot);
  void reach(Region& region, u64 address);
  void double_columns();
  void scroll(u64 columns);
  [[nodiscard]] HeatBand band_of(const Region& region, std::size_t rows,
                                 std::size_t merged_columns) const;
  [[nodiscard]] std::size_t row_start(u64 row) const { return row % shape_.rows * shape_.columns; }

  const ProcessTable* processes_ = nullptr;
  Shape shape_;
  u64 column_ns_;
  std::optional<u64> start_time_;
  std::size_t used_columns_ = 0;
  u32 run_ = 0;
  std::vector<Region> regions_;
  std::vector<float> spare_;
  double displaced_ = 0;
};

}  // namespace addrtop
