#include "analysis/heat_map.h"

#include <cmath>
#include <numeric>

#include "analysis/tally.h"

namespace addrtop {
namespace {

// Stands in for the mapping where none is known, as in the kernel.
constexpr u64 unmapped_extent = u64{1} << 36;
constexpr double least_band_share = 0.001;
// Among columns, what is hot now gets a band before what was hot for longer.
constexpr double recency_bonus = 30;
constexpr double recency_kept = 0.75;

std::size_t divided_up(std::size_t count, std::size_t by) { return (count + by - 1) / by; }

}  // namespace

void HeatMap::begin(u32 run) {
  run_ = run;
  start_time_.reset();
}

void HeatMap::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) {
    const std::size_t column = advance_to(sample->time);
    if (has(*sample, AT_HAS_ADDR)) add(spot_of(*sample), column);
  }
}

HeatMap::Region& HeatMap::add(const HeatSpot& spot, std::size_t column) {
  Region& region = region_for(spot);
  reach(region, spot.address);
  region.weight += spot.weight;
  region.cells[row_start(spot.address >> region.shift) + column] += spot.weight;
  return region;
}

void HeatMap::add(const HeatColumn& column, u64 time) {
  const std::size_t place = advance_to(time);
  for (Region& region : regions_) region.recent *= recency_kept;
  for (const HeatSpot& spot : column.spots) add(spot, place).recent += recency_bonus * spot.weight;
  displaced_ += column.left_out;
}

HeatColumn HeatMap::as_one_column() const {
  HeatColumn column{{}, displaced_};
  for (const Region& region : regions_) {
    for (u64 step = 0; step < region.used_rows(); ++step) {
      const u64 row = (region.lowest >> region.shift) + step;
      const float* cells = &region.cells[row_start(row)];
      const float weight = std::accumulate(cells, cells + used_columns_, 0.0F);
      if (weight == 0) continue;
      column.spots.push_back({region.pid, weight, std::max(row << region.shift, region.lowest),
                              region.name, region.first, region.last});
    }
  }
  column.spots.shrink_to_fit();
  return column;
}

std::size_t HeatMap::advance_to(u64 time) {
  if (!start_time_) start_time_ = time;
  const auto column = [&] { return (time - std::min(time, *start_time_)) / column_ns_; };
  while (column() >= shape_.columns) {
    shape_.scrolls ? scroll(column() - shape_.columns + 1) : double_columns();
  }
  used_columns_ = std::max<std::size_t>(used_columns_, column() + 1);
  return column();
}

HeatSpot HeatMap::spot_of(const Sample& sample) const {
  const u32 pid = is_kernel_address(sample.addr) ? kernel_pid : sample.pid;
  const Mapping* mapping = processes_->mapping_at(pid, sample.addr);
  const auto name = processes_->name(Field::mapping, sample);
  const u64 first = mapping != nullptr ? mapping->start : sample.addr & -unmapped_extent;
  const u64 last = mapping != nullptr ? mapping->end - 1 : first + (unmapped_extent - 1);
  return {pid,         static_cast<float>(sample.period),
          sample.addr, name ? processes_->names().text(*name) : "",
          first,       last};
}

HeatMap::Region& HeatMap::region_for(const HeatSpot& spot) {
  const auto& [pid, weight, address, name, first, last] = spot;
  for (Region& region : regions_) {
    if (region.pid != pid || region.run != run_) continue;
    if (region.last < first || region.first > last || region.name != name) continue;
    region.first = std::min(region.first, first);
    region.last = std::max(region.last, last);
    return region;
  }

  Region fresh{run_, pid, name, first, last, address, address};
  if (regions_.size() < shape_.mappings) {
    fresh.cells.resize(shape_.rows * shape_.columns);
    return regions_.emplace_back(std::move(fresh));
  }
  Region& lightest = *std::ranges::min_element(
      regions_, {}, [](const Region& region) { return region.weight + region.inherited; });
  displaced_ += lightest.weight;
  fresh.inherited = lightest.weight + lightest.inherited;
  for (u64 row = 0; row < lightest.used_rows(); ++row) {
    const std::size_t start = row_start((lightest.lowest >> lightest.shift) + row);
    std::fill_n(&lightest.cells[start], shape_.columns, 0.0F);
  }
  fresh.cells = std::move(lightest.cells);
  return lightest = std::move(fresh);
}

void HeatMap::reach(Region& region, u64 address) {
  const u64 first_row = region.lowest >> region.shift;
  const std::size_t rows = region.used_rows();
  const u32 shift = region.shift;
  region.lowest = std::min(region.lowest, address);
  region.highest = std::max(region.highest, address);
  while (region.used_rows() > shape_.rows) ++region.shift;
  if (region.shift == shift) return;
  spare_.assign(region.cells.size(), 0);
  for (u64 row = first_row; row < first_row + rows; ++row) {
    const float* from = &region.cells[row_start(row)];
    float* to = &spare_[row_start(row >> (region.shift - shift))];
    std::transform(from, from + shape_.columns, to, to, std::plus());
  }
  region.cells.swap(spare_);
}

void HeatMap::double_columns() {
  column_ns_ *= 2;
  used_columns_ = divided_up(used_columns_, 2);
  for (Region& region : regions_) {
    for (std::size_t row = 0; row < shape_.rows; ++row) {
      float* cells = &region.cells[row_start(row)];
      for (std::size_t column = 1; column < shape_.columns; ++column)
        cells[column / 2] += std::exchange(cells[column], 0);
    }
  }
}

void HeatMap::scroll(u64 columns) {
  *start_time_ += columns * column_ns_;
  const std::size_t gone = std::min<u64>(columns, shape_.columns);
  displaced_ *= 1 - static_cast<double>(gone) / static_cast<double>(shape_.columns);
  for (Region& region : regions_) {
    for (std::size_t row = 0; row < shape_.rows; ++row) {
      float* cells = &region.cells[row_start(row)];
      std::fill_n(std::shift_left(cells, cells + shape_.columns, static_cast<long>(gone)), gone,
                  0.0F);
    }
    region.weight = std::accumulate(region.cells.begin(), region.cells.end(), 0.0);
    region.inherited = 0;
  }
  std::erase_if(regions_, [](const Region& region) { return region.weight == 0; });
}

HeatBand HeatMap::band_of(const Region& region, std::size_t rows,
                          std::size_t merged_columns) const {
  const std::size_t merged_rows = divided_up(region.used_rows(), rows);
  const std::size_t columns = divided_up(used_columns_, merged_columns);
  HeatBand band{region.name,
                region.pid != kernel_pid ? std::optional<u64>(region.pid) : std::nullopt,
                region.lowest >> region.shift << region.shift, u64{merged_rows} << region.shift,
                divided_up(region.used_rows(), merged_rows)};
  band.cells.resize(band.rows * columns);
  for (std::size_t row = 0; row < region.used_rows(); ++row) {
    const float* cells = &region.cells[row_start((region.lowest >> region.shift) + row)];
    for (std::size_t column = 0; column < used_columns_; ++column)
      band.cells[row / merged_rows * columns + column / merged_columns] += cells[column];
  }
  return band;
}

HeatPicture HeatMap::picture(std::size_t rows, std::size_t columns) const {
  if (regions_.empty() || rows == 0 || columns == 0) return {};
  double total = displaced_;
  std::vector<std::pair<const Region*, std::size_t>> shown;  // with its rows
  for (const Region& region : regions_) {
    total += region.weight;
    shown.emplace_back(&region, 1);
  }
  std::ranges::stable_sort(shown, std::greater(), [](const auto& entry) {
    return entry.first->weight + entry.first->recent;
  });
  const std::size_t most_bands = std::max<std::size_t>(1, rows / 3);
  double left_out = displaced_;
  while (shown.size() > most_bands ||
         (shown.size() > 1 && shown.back().first->weight < least_band_share * total)) {
    left_out += shown.back().first->weight;
    shown.pop_back();
  }
  // By the root of the weight, so that a light mapping still shows its shape.
  const auto claim = [](const auto& entry) {
    const auto [region, given] = entry;
    return given < region->used_rows() ? std::sqrt(region->weight) / static_cast<double>(given) : 0;
  };
  for (std::size_t given = shown.size(); given < rows; ++given) {
    auto& neediest = *std::ranges::max_element(shown, {}, claim);
    if (claim(neediest) == 0) break;
    ++neediest.second;
  }
  std::ranges::sort(shown, {}, [](const auto& entry) {
    return std::tuple{entry.first->run, entry.first->pid, entry.first->lowest};
  });

  const std::size_t merged_columns = divided_up(used_columns_, columns);
  HeatPicture picture{column_ns_ * merged_columns,
                      divided_up(used_columns_, merged_columns),
                      {},
                      share_of(left_out, total)};
  for (const auto& [region, given] : shown) {
    picture.bands.push_back(band_of(*region, given, merged_columns));
    picture.bands.back().share = share_of(region->weight, total);
  }
  return picture;
}

}  // namespace addrtop
