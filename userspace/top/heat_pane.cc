#include "model/text.h"
#include "model/units.h"
#include "top/pages.h"
#include "views/text_table.h"

namespace addrtop::top {
namespace {

constexpr std::size_t most_heat_columns = 200;
constexpr std::size_t address_width = 16;
// Of the hottest cell, from where a cell has the next grade.
constexpr std::array grade_floors{1.0F / 64, 1.0F / 8, 1.0F / 2};

HeatPicture picture_of(std::span<const Moment> moments, std::size_t rows) {
  HeatMap map({.mappings = 32, .rows = 32, .columns = moments.size(), .column_ns = 1});
  for (std::size_t column = 0; column < moments.size(); ++column)
    map.add(*moments[column].heat, column);
  return map.picture(rows, moments.size());
}

}  // namespace

Lines heat_lines(const Scene& scene, Size size) {
  const std::size_t name_width = size.columns >= 110 ? 24 : 14;
  const std::size_t labels = name_width + address_width + 3;
  if (size.rows < 2 || size.columns <= labels) return {};
  const std::size_t columns = std::min(size.columns - labels, most_heat_columns);
  const auto moments = scene.moments.last(std::min(columns, scene.moments.size()));
  const HeatPicture picture = picture_of(moments, size.rows - 1);

  Lines lines(1);
  lines[0].add_cell("HEAT MAP", name_width).add_right("FROM ADDRESS", address_width);
  lines[0].add(" -" + format_time(columns * scene.setup.grouping.interval));
  if (picture.left_out >= 0.005)
    lines[0].add(fmt::format("  {:.0f}% is elsewhere", 100 * picture.left_out));
  lines[0]
      .end_with("now", labels + columns, Style::plain)
      .pad_to(size.columns)
      .restyle(Style::heading);
  if (picture.bands.empty()) lines.emplace_back("No sample has an address.", Style::faint);

  float hottest = 0;
  for (const HeatBand& band : picture.bands)
    hottest = std::max(hottest, std::ranges::max(band.cells));
  for (const HeatBand& band : picture.bands) {
    const std::array<std::string, 3> notes{
        band.name.empty() ? "-" : std::string(file_name_of(band.name)),
        band.pid ? fmt::format(" pid {}", *band.pid) : "",
        fmt::format(" {} a row", format_size(band.row_bytes))};
    for (std::size_t row = 0; row < band.rows; ++row) {
      const Style style = row == 0 ? Style::strong : Style::faint;
      Line& line = lines.emplace_back();
      line.add_cell(row < notes.size() ? notes.at(row) : "", name_width, style);
      line.add_right(fmt::format("{:x}", band.start + row * band.row_bytes), address_width, style);
      line.add("|", Style::faint).pad_to(labels + columns - picture.columns);
      for (const float cell :
           std::span(band.cells).subspan(row * picture.columns, picture.columns)) {
        const auto grade = std::ranges::count_if(
            grade_floors, [&](float floor) { return cell >= floor * hottest; });
        cell > 0 ? add_heat(line, static_cast<std::size_t>(grade)) : void(line.add(" "));
      }
    }
  }
  return lines;
}

}  // namespace addrtop::top
