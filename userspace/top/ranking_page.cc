#include <cmath>
#include <numeric>

#include "model/vocabulary.h"
#include "top/pages.h"
#include "views/estimate_text.h"
#include "views/text_table.h"
#include "views/wording.h"

namespace addrtop::top {
namespace {

constexpr std::size_t share_width = 6;
constexpr std::size_t number_width = 5;
constexpr std::size_t footprint_width = 9;

// Gives the room that the figures leave to the names.
class RankingLayout {
 public:
  RankingLayout(const Scene& scene, const Standings& standings, std::span<const Row> rows,
                std::size_t width)
      : scene_(scene), standings_(standings), names_(standings.keys()), is_wide_(width >= 110) {
    const bool has_latency = scene.setup.has_latency();
    const bool is_crowded = width < (has_latency ? 96 : 72);
    bar_width_ = is_crowded ? 4 : 6;
    trend_width_ = is_crowded ? 5 : 8;
    if (is_wide_) bar_width_ = trend_width_ = trend_snapshots;
    const bool has_levels = std::ranges::any_of(scene.moments, [](const Moment& moment) {
      return moment.snapshot && moment.snapshot->has_levels;
    });
    if (has_levels) level_width_ = width >= 140 ? 24 : number_width + (is_wide_ ? 5 : 0);

    has_footprints_ = is_wide_ && standings.has_footprints();

    // An address alone tells little.
    if (std::ranges::any_of(names_, is_data_address) && std::ranges::none_of(names_, names_data) &&
        scene.setup.can_tell(Field::object)) {
      names_.push_back(Field::object);
    }
    if (!contains(names_, Field::pid) && scene.setup.can_tell(Field::pid))
      names_.push_back(Field::pid);
    name_widths_.assign(names_.size(), 0);
    // On a narrow screen, the columns after the names fall off its edge.
    constexpr std::size_t least_for_names = 24;
    fit_names(rows, std::max(least_for_names, width - std::min(width, heading().width() - 1)));
  }

  [[nodiscard]] Line heading() const {
    Line line;
    line.add_right("SHARE", share_width).add_cell("", bar_width_).add_cell("TREND", trend_width_);
    line.add("  ");
    for (std::size_t column = 0; column < names_.size(); ++column)
      line.add_cell(title_of(names_[column]), name_widths_[column]);
    line.add_right("R/W", number_width);
    if (has_footprints_) line.add_right("FOOTPRINT", footprint_width);
    if (is_wide_) line.add_right("RATE", number_width + 1);
    if (scene_.setup.has_latency())
      line.add_right("P50", number_width).add_right("P99", number_width);
    if (level_width_ != 0) line.add_cell("LEVEL", level_width_);
    return line;
  }

  [[nodiscard]] Line line_of(const Row& row, const RowDetails& details, bool has_cursor) const {
    const double share = standings_.share(row);
    const auto verdict = standings_.verdict(row);
    const bool is_false = verdict == Verdict::false_sharing;
    Line pictures;
    pictures.add_right(percent(share), share_width, Style::strong);
    pictures.add_cell(bar_of(share, bar_width_), bar_width_, Style::bar);
    pictures.add_cell(sparkline(std::span(details.trend).last(trend_width_)), trend_width_,
                      Style::trend);
    is_false ? pictures.add("F ", Style::alarm) : pictures.add(verdict ? "T " : "  ");
    Line line;
    for (std::size_t column = 0; column < names_.size(); ++column) {
      Style style = is_false ? Style::alarm : Style::strong;
      if (column != 0 || is_blank(standings_.value(row, names_[0]))) style = Style::plain;
      line.add_cell(name(row, names_[column], name_widths_[column]), name_widths_[column], style);
    }
    line.add_right(read_write_mix(row), number_width);
    if (has_footprints_) {
      const auto footprint = details.footprint();
      line.add_right(footprint ? describe_estimate(*footprint) : "-", footprint_width);
    }
    if (is_wide_) {
      line.add_right(brief_count(per_second(row.fresh_samples, scene_.moments.back().interval)),
                     number_width + 1);
    }
    if (scene_.setup.has_latency()) {
      const auto latency = details.latency();
      for (const auto percentile : {&LatencySummary::p50, &LatencySummary::p99}) {
        line.add_right(
            latency ? brief_latency(*latency.*percentile, scene_.setup.info.latency_unit) : "-",
            number_width);
      }
    }
    if (level_width_ != 0) line.add_cell(level_mix(details, level_width_), level_width_);
    if (row.fresh_samples == 0) {
      pictures.restyle(Style::faint);
      line.restyle(Style::faint);
    }
    if (has_cursor) line.restyle(Style::selected);
    for (const Line::Span& span : line.spans()) pictures.add(span.text, span.style);
    return pictures;
  }

 private:
  static std::string title_of(Field key) {
    return key == Field::pid ? "PROCESS" : upper_case(name_of(key));
  }

  [[nodiscard]] std::string name(const Row& row, Field key,
                                 std::size_t width = std::string::npos) const {
    const bool is_key = contains(standings_.keys(), key);
    if (key == Field::pid && !is_key) return standings_.process(row, is_wide_);
    if (is_key) return standings_.text(row, key, width);
    return is_blank(row.lead->address) ? "" : standings_.text_with_member(row, key, width);
  }

  // An address is of no use when cut, and the process is the first to give way.
  void fit_names(std::span<const Row> rows, std::size_t room) {
    std::vector<std::size_t> wanted;
    for (const Field key : names_) {
      wanted.push_back(title_of(key).size());
      for (const Row& row : rows)
        wanted.back() = std::max(wanted.back(), columns_of(name(row, key)));
    }
    for (; room != 0; --room) {
      const auto rank = [&](std::size_t column) {
        const std::size_t given = name_widths_[column];
        const bool is_content = given >= wanted[column];
        if (is_content) return std::pair{2, given - wanted[column]};
        if (is_address(names_[column])) return std::pair{0, given};
        // An object that wants much room mostly has a member, which is two names or more.
        const Field key = names_[column];
        const bool has_member = key == Field::object || key == Field::member;
        return std::pair{1, given * (key == Field::pid ? 6 : has_member ? 3 : 4)};
      };
      std::size_t neediest = 0;
      for (std::size_t column = 1; column < names_.size(); ++column) {
        if (rank(column) < rank(neediest)) neediest = column;
      }
      // On a very wide screen the figures stay near their names.
      if (name_widths_[neediest] >= wanted[neediest] + 12) break;
      ++name_widths_[neediest];
    }
  }

  const Scene& scene_;
  const Standings& standings_;
  Fields names_;
  bool is_wide_;
  bool has_footprints_ = false;
  std::vector<std::size_t> name_widths_;
  std::size_t bar_width_ = 0;
  std::size_t trend_width_ = 0;
  std::size_t level_width_ = 0;
};

}  // namespace

Lines ranking_lines(const Scene& scene, const Standings& standings, std::span<const Row> rows,
                    std::size_t cursor, std::size_t width) {
  const RankingLayout layout(scene, standings, rows, width);
  const std::vector<RowDetails> details = standings.details(rows);
  Lines lines{layout.heading().pad_to(width).restyle(Style::heading)};
  for (std::size_t row = 0; row < rows.size(); ++row)
    lines.push_back(layout.line_of(rows[row], details[row], row == cursor));
  return lines;
}

std::string brief_count(double count) {
  if (count > 0 && count < 1) return "<1";
  if (count < 9999.5) return fmt::format("{:.0f}", count);
  std::string_view units = "kMGTPE";
  count /= 1000;
  while (count >= 999.5 && units.size() > 1) {
    count /= 1000;
    units.remove_prefix(1);
  }
  return fmt::format("{:.{}f}{}", count, count < 99.95 ? 1 : 0, units[0]);
}

std::string brief_latency(u64 latency, LatencyUnit unit) {
  auto value = static_cast<double>(latency);
  if (unit != LatencyUnit::ns) return brief_count(value);
  constexpr std::array units{"ns", "us", "ms", "s"};
  std::size_t step = 0;
  for (; value >= 999.5 && step + 1 < units.size(); ++step) value /= 1000;
  return fmt::format("{:.{}f}{}", value, step != 0 && value < 9.95 ? 1 : 0, units.at(step));
}

std::string read_write_mix(const Row& row) {
  if (row.reads + row.writes == 0) return "-";
  const long reads = std::lround(100 * row.reads / (row.reads + row.writes));
  return fmt::format("{}/{}", reads, 100 - reads);
}

std::string level_mix(const RowDetails& details, std::size_t width) {
  std::vector<std::pair<double, u64>> levels;
  double whole = 0;
  for (const auto& [level, weight] : details.levels) {
    levels.emplace_back(weight, level);
    whole += weight;
  }
  std::ranges::sort(levels, std::greater());
  std::string text;
  for (const auto& [weight, level] : levels) {
    const std::string part =
        fmt::format("{}{} {:.0f}%", text.empty() ? "" : " ", word_for(level_words, level),
                    100 * share_of(weight, whole));
    if (text.size() + part.size() > width || weight < 0.005 * whole) break;
    text += part;
  }
  if (levels.empty()) return "-";
  return text.empty() ? std::string(word_for(level_words, levels[0].second)) : text;
}

}  // namespace addrtop::top
