#include "top/pages.h"
#include "views/estimate_text.h"
#include "views/text_table.h"
#include "views/wording.h"

namespace addrtop::top {
namespace {

constexpr std::size_t detail_bar_width = 8;

// A column of a row's breakdown. One without a `width` shares what is left.
struct Part {
  Field key;
  std::size_t width = 0;
};

struct Section {
  std::string_view title;
  std::vector<Part> columns;
};

class DetailPage {
 public:
  DetailPage(const Scene& scene, const Standings& standings, const Row& row, Size size)
      : setup_(scene.setup),
        standings_(standings),
        row_(row),
        size_(size),
        details_(std::move(standings.details({&row, 1}).front())) {
    add_summary(scene.moments.back().interval);
    const Lines histogram = histogram_lines();
    const std::vector<Section> shown = sections();
    const std::size_t taken = lines_.size() + histogram.size() + shown.size();
    const std::size_t room = size.rows - std::min(size.rows, taken);
    rows_of_section_ = std::max<std::size_t>(3, room / shown.size());
    for (const Section& section : shown) add_section(section.title, section.columns);
    lines_.insert(lines_.end(), histogram.begin(), histogram.end());
  }

  Lines take() { return std::move(lines_); }

 private:
  [[nodiscard]] std::vector<Section> sections() const {
    const bool is_kernels = 2 * row_.in_kernel > row_.weight;
    std::vector<Section> all;
    // What a user can change about time in the kernel is the code that calls it.
    if (is_kernels) all.push_back({"CALLERS", {{Field::caller}, {Field::function}}});
    // The row of a type does not show its member, and the kernel's addresses tell nobody anything.
    if (standings_.keys() == Fields{Field::type} || (is_kernels && row_.with_type > 0))
      all.push_back({"MEMBERS", {{Field::member}, {Field::untyped}}});
    if (row_.with_address > 0) all.push_back({"OFFSETS", {{Field::addr, 23}, {Field::field}}});
    all.push_back({"THREADS", {{Field::thread}, {Field::pid}}});
    all.push_back({"CODE", {{Field::function}, {Field::srcline}, {Field::ip, 18}}});
    return all;
  }

  void add_summary(const Interval& interval) {
    std::string title;
    for (const Field key : standings_.keys())
      title += fmt::format("{}{} {}", title.empty() ? "" : ", ", name_of(key),
                           standings_.text(row_, key));
    add_wrapped(lines_, title, size_.columns, Style::strong);
    Line& line = lines_.emplace_back(percent(standings_.share(row_)), Style::strong);
    line.add(" ").add(sparkline(details_.trend), Style::trend);
    line.add(fmt::format("  {} samples/s  R/W {}  {}",
                         brief_count(per_second(row_.fresh_samples, interval)),
                         read_write_mix(row_), standings_.process(row_, true)));
    if (const auto footprint = standings_.has_footprints() ? details_.footprint() : std::nullopt)
      line.add(fmt::format("  footprint about {}", rough_size(footprint->bytes)));
    if (!details_.levels.empty()) lines_.emplace_back(level_mix(details_, size_.columns));
    keep_first(details_.findings, 2);
    for (const std::string_view finding : details_.findings)
      add_wrapped(lines_, finding, size_.columns, Style::alarm);
  }

  // An address comes with its offset in the row's page or bucket, else in its line.
  [[nodiscard]] std::string text(const Standings& parts, const Row& row, const Part& part) const {
    const Field key = part.key;
    const u64 address = row.lead->address;
    if (key == Field::field) return parts.text_with_member(row, key, part.width);
    if (key != Field::addr || is_blank(address)) return parts.text(row, key, part.width);
    u64 granule = setup_.grouping.line_size;
    for (const Field outer : {Field::bucket, Field::page, Field::line}) {
      if (contains(standings_.keys(), outer)) granule = setup_.grouping.granule(outer);
    }
    return fmt::format("+{:<3} {:#x}", address % granule, address);
  }

  void add_section(std::string_view title, std::vector<Part> columns) {
    std::erase_if(columns, [this](const Part& part) { return !setup_.can_tell(part.key); });
    if (columns.empty()) return;
    Fields keys;
    std::size_t room = std::min<std::size_t>(size_.columns, 140);
    room -= std::min(room, detail_bar_width + 15);
    std::size_t flexible = 0;
    for (const Part& part : columns) {
      keys.push_back(part.key);
      room -= std::min(room, part.width + 1);
      if (part.width == 0) ++flexible;
    }
    for (Part& part : columns) {
      if (part.width == 0 && flexible != 0) part.width = room / flexible;
    }

    const Standings parts(standings_, row_, keys);
    const auto rows = parts.rows().first(std::min(parts.rows().size(), rows_of_section_));
    Line& heading = lines_.emplace_back(title);
    if (rows.size() < parts.rows().size())
      heading.add(fmt::format(" {}/{}", rows.size(), parts.rows().size()));
    heading.pad_to(detail_bar_width + 8).add_right("R/W", 5).add(" ");
    for (const Part& part : columns)
      heading.add_cell(part.key == Field::pid ? "PROCESS" : upper_case(name_of(part.key)),
                       part.width);
    heading.pad_to(size_.columns).restyle(Style::heading);
    for (const Row& row : rows) {
      Line& line = lines_.emplace_back();
      line.add_right(percent(parts.share(row)), 6);
      line.add_cell(bar_of(parts.share(row), detail_bar_width), detail_bar_width, Style::bar);
      line.add_right(read_write_mix(row), 5).add(" ");
      for (const Part& part : columns) line.add_cell(text(parts, row, part), part.width);
    }
  }

  // A line for each power of two, or for several where the screen is low.
  [[nodiscard]] Lines histogram_lines() const {
    const LatencyUnit unit = setup_.info.latency_unit;
    const auto latency = details_.latency();
    if (!latency) return {Line("No histogram: these samples have no latency.", Style::faint)};
    const auto octave_of = [](u32 bucket) { return at_log2(at_bucket_floor(bucket)); };
    const u32 first = octave_of(details_.buckets.begin()->first);
    const u32 octaves = octave_of(details_.buckets.rbegin()->first) - first;
    const auto step = static_cast<u32>(octaves / std::max<std::size_t>(4, size_.rows / 4) + 1);
    std::vector<double> counts(octaves / step + 1);
    double whole = 0;
    for (const auto& [bucket, count] : details_.buckets) {
      counts[(octave_of(bucket) - first) / step] += count;
      whole += count;
    }
    Lines lines;
    lines
        .emplace_back(fmt::format(
            "HISTOGRAM of latency{}: p50 {}, p99 {}, max {}",
            unit == LatencyUnit::cycles ? " in cycles" : "", brief_latency(latency->p50, unit),
            brief_latency(latency->p99, unit), brief_latency(latency->max, unit)))
        .pad_to(size_.columns)
        .restyle(Style::heading);
    constexpr std::size_t width = 40;
    for (u32 row = 0; row < counts.size(); ++row) {
      // A rare slow access is often the finding, so it never rounds to nothing.
      const double share = share_of(counts[row], whole);
      lines.emplace_back()
          .add_right(percent(share), 6)
          .add_right(">= " + brief_latency(u64{1} << (first + row * step), unit), 9)
          .add(bar_of(share > 0 ? std::max(share, 0.5 / width) : 0, width), Style::bar);
    }
    return lines;
  }

  const Setup& setup_;
  const Standings& standings_;
  const Row& row_;
  Size size_;
  RowDetails details_;
  std::size_t rows_of_section_ = 0;
  Lines lines_;
};

}  // namespace

Lines detail_lines(const Scene& scene, const Standings& standings, const Row& row, Size size) {
  return DetailPage(scene, standings, row, size).take();
}

}  // namespace addrtop::top
