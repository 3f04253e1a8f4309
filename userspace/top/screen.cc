// Puts the screen together: the header, one page, and the footer.
#include <sstream>

#include "analysis/report.h"
#include "model/units.h"
#include "top/pages.h"
#include "top/view_state.h"
#include "views/summary.h"
#include "views/wording.h"

namespace addrtop::top {
namespace {

using Page = ViewState::Page;
using KeyHint = std::pair<std::string_view, std::string_view>;

constexpr auto key_help = std::to_array<KeyHint>({
    {"1 to 7", "Group by line, page, object, mapping, function, process or cgroup"},
    {"8, 9", "Group by the type or the member that the code accesses"},
    {"0, g", "Group as at the start; take the next grouping"},
    {"s", "Sort by samples, latency, writes or name"},
    {"/", "Search the names; Enter keeps the search, and Esc drops it"},
    {"d", "Hide or show the rows without data: no address, and no type"},
    {"Up, Down", "Choose a row, or scroll; also PgUp, PgDn, Home and End"},
    {"Enter", "Open the row; again, annotate its code. Esc goes back"},
    {"a, l", "Show advice; draw the layout of the row's type"},
    {"u, n", "Show each process's working set; show NUMA nodes"},
    {"Space, p", "Pause or go on; sampling never stops. It plays a file"},
    {"Left, Right", "Step one interval back or on; < and > go to the first and last"},
    {"f", "Switch to page faults, and back"},
    {"+, -", "Raise or lower the latency threshold of the running capture"},
    {"h", "Show or hide the heat map of addresses over time"},
    {"w", "Write what is shown to a new text file in this folder"},
    {"m", "Show messages and warnings"},
    {"?", "Show this help"},
    {"q", "Quit"},
});

constexpr auto column_help = std::to_array<KeyHint>({
    {"SHARE", "Of the recent samples; each interval counts a third of the next"},
    {"F, T", "On a falsely or a truly shared cache line"},
    {"R/W", "Percent reads and writes; an atomic is a write"},
    {"RATE", "Samples a second in the last interval; without any, a row is dim"},
    {"FOOTPRINT", "An estimate of the pages that the row spreads over; ~ is rough"},
    {"PROCESS", "The heaviest one; + means that there are more"},
});

class Screen {
 public:
  Screen(const Scene& scene, ViewState& state, Size size)
      : scene_(scene), setup_(scene.setup), state_(state), size_(size) {}

  Lines header() { return {title_line(), figures_line(), groupings_line()}; }

  Lines body(std::size_t rows) {
    if (state_.page == Page::help) return scrolled(help_lines(), rows);
    if (state_.page == Page::messages) return scrolled(message_lines(), rows);
    if (state_.page == Page::answer) return scrolled(answer_lines(), rows);
    if (scene_.moments.empty()) {
      return {{}, Line(setup_.origin == Setup::Origin::file ? "Reading..." : "Sampling...")};
    }
    const Standings standings = standings_for(scene_, state_);
    const Row* selected = state_.selected ? standings.find(*state_.selected) : nullptr;
    if (state_.page == Page::detail) {
      if (selected == nullptr) return {{}, Line("This row has no recent samples. Esc goes back.")};
      return scrolled(detail_lines(scene_, standings, *selected, {size_.columns, rows}), rows);
    }
    Lines below = advice_lines(rows);
    if (state_.has_heat(size_))
      std::ranges::move(heat_lines(scene_, {size_.columns, rows / 2}), std::back_inserter(below));
    Lines lines = ranking(standings, selected, rows - below.size());
    if (!below.empty()) lines.resize(rows - below.size());
    lines.insert(lines.end(), below.begin(), below.end());
    return lines;
  }

  [[nodiscard]] Line footer() const {
    if (state_.is_typing)
      return Line("Search: ", Style::strong).add(state_.search).add(" ", Style::selected);
    if (!state_.notice.empty()) return Line(state_.notice, Style::strong);
    std::vector<KeyHint> hints{{"?", "help"}, {"q", "quit"}};
    if (state_.page == Page::ranking) {
      hints.insert(hints.end(), {{"Enter", "open"},
                                 {"a", "advice"},
                                 {"s", "sort"},
                                 {"/", "search"},
                                 {"d", "data"},
                                 {"h", "heat"}});
    } else {
      if (state_.page == Page::detail)
        hints.insert(hints.end(), {{"Enter", "annotate"}, {"l", "layout"}});
      hints.emplace_back("Esc", "back");
    }
    const bool is_file = setup_.origin == Setup::Origin::file;
    if (is_file) hints.emplace_back("Left/Right", "step");
    if (setup_.origin == Setup::Origin::live)
      hints.emplace_back("f",
                         source_of(setup_.info).measure == Measure::faults ? "accesses" : "faults");
    hints.emplace_back("p", state_.is_paused ? "play" : "pause");
    if (setup_.has_latency() && !is_file) hints.emplace_back("+/-", "latency");
    hints.insert(hints.end(), {{"w", "save"}, {"m", "messages"}});
    Line line;
    for (const auto& [key, action] : hints) {
      if (line.width() + key.size() + 1 + action.size() > size_.columns) break;
      line.add(key, Style::trend).add(fmt::format(" {}  ", action));
    }
    return line;
  }

 private:
  [[nodiscard]] Line title_line() const {
    const RunInfo& info = setup_.info;
    Line line("addrtop", Style::strong);
    line.add(fmt::format("  source {}{}, path {}{}, {}", info.source,
                         info.replay_of.empty() ? "" : " of " + info.replay_of, info.path,
                         setup_.kernel_row_span ? " (aggregating)" : "", setup_.subject));
    std::string time;
    if (!scene_.moments.empty()) {
      const Interval& interval = scene_.moments.back().interval;
      if (setup_.origin != Setup::Origin::live)
        time = fmt::format(" +{:.6g} s", static_cast<double>(interval.elapsed) / 1e9);
      if (interval.wall_start) {
        Calendar calendar;
        const std::string_view date = calendar.local_second(*interval.wall_start + interval.length);
        time += date.substr(date.find(' '));
      }
    }
    if (state_.is_at_end) return line.end_with("END" + time, size_.columns, Style::alarm);
    return state_.is_paused ? line.end_with("PAUSED" + time, size_.columns, Style::alarm)
                            : line.end_with(time, size_.columns, Style::plain);
  }

  [[nodiscard]] Line figures_line() const {
    Line line;
    if (!scene_.moments.empty()) {
      const Interval& interval = scene_.moments.back().interval;
      const Totals& totals = interval.outcome.totals;
      const Totals& so_far = interval.so_far;
      line.add(brief_count(per_second(totals.kept, interval)), Style::strong).add(" samples/s");
      if (totals.filtered != 0)
        line.add(fmt::format(" of {}", brief_count(per_second(totals.seen(), interval))));
      line.add(fmt::format("  {} lost", brief_count(static_cast<double>(so_far.lost))),
               so_far.lost != 0 ? Style::alarm : Style::plain);
      if (totals.throttled_ns != 0) line.add("  throttled", Style::alarm);
      if (so_far.lost_process_events != 0) line.add("  names lost", Style::alarm);
      if (interval.own_cpu) line.add("  own CPU " + percent(*interval.own_cpu));
    }
    if (state_.threshold != 0) {
      line.add("  latency >= " + brief_latency(state_.threshold, setup_.info.latency_unit),
               Style::trend);
    }
    if (!state_.search.empty()) line.add("  /" + state_.search, Style::trend);
    if (state_.hides_rows_without_data) line.add("  data only", Style::trend);
    const auto warnings = std::ranges::count_if(state_.messages, &Message::is_warning);
    if (warnings != 0)
      line.add(fmt::format("  m: {} warning{}", warnings, warnings == 1 ? "" : "s"));
    const std::array orders{measures_time(setup_.info) ? "time" : "samples", "latency", "writes",
                            "name"};
    return line.end_with(fmt::format("by {}", orders.at(static_cast<std::size_t>(state_.order))),
                         size_.columns, Style::plain);
  }

  // On a narrow screen the gaps shrink, and then the rarer groupings show only when chosen.
  [[nodiscard]] Line groupings_line() const {
    Line line = groupings_without({}, "  ");
    constexpr std::array rarest{Field::mapping, Field::page, Field::cgroup, Field::type};
    for (std::size_t count = 0; count <= rarest.size() && line.width() > size_.columns + 1; ++count)
      line = groupings_without(std::span(rarest).first(count), " ");
    return line;
  }

  [[nodiscard]] Line groupings_without(std::span<const Field> hidden, std::string_view gap) const {
    Line line;
    for (std::size_t number = 0; number <= numbered_keys.size(); ++number) {
      std::string name = join_names(setup_.grouping.keys).substr(0, 16);
      if (number != 0) {
        const Field key = numbered_keys.at(number - 1);
        if (!setup_.can_tell(key) || (contains(hidden, key) && number != state_.grouping)) continue;
        name = key == Field::pid ? "process" : name_of(key);
      }
      if (number == state_.grouping) {
        line.add(fmt::format("{} {}", number, name), Style::selected);
      } else {
        line.add(std::to_string(number), Style::trend).add(" " + name);
      }
      line.add(gap);
    }
    return line;
  }

  Lines ranking(const Standings& standings, const Row* selected, std::size_t height) {
    std::span<const Row> rows = standings.rows();
    if (setup_.top.value_or(0) != 0) rows = rows.first(std::min(rows.size(), *setup_.top));
    std::size_t cursor = selected != nullptr ? static_cast<std::size_t>(selected - rows.data()) : 0;
    if (selected == nullptr || cursor >= rows.size()) {
      state_.selected.reset();
      cursor = 0;
    }
    const std::size_t shown = std::min(rows.size(), std::max<std::size_t>(height, 2) - 1);
    std::size_t& first = state_.first_row;
    first = std::min({first, cursor, rows.size() - shown});
    if (shown != 0 && cursor >= first + shown) first = cursor + 1 - shown;

    Lines lines =
        ranking_lines(scene_, standings, rows.subspan(first, shown), cursor - first, size_.columns);
    if (rows.empty()) add_wrapped(lines, why_empty(), size_.columns);
    return lines;
  }

  [[nodiscard]] std::string why_empty() const {
    if (!state_.search.empty()) return "No row matches the search. Esc drops it.";
    const Interval& interval = scene_.moments.back().interval;
    if (state_.hides_rows_without_data && interval.outcome.totals.kept != 0)
      return "No recent sample has an address or a type. The key d shows the others.";
    if (state_.threshold != 0 && interval.so_far.filtered != 0)
      return "No recent sample passed the threshold and the filter. The key - lowers the "
             "threshold.";
    if (interval.so_far.kept != 0 || setup_.origin != Setup::Origin::live)
      return "No recent samples.";
    return explain_emptiness(setup_.info, {.totals = interval.so_far});
  }

  // The start of the first advice, where the screen has room for it.
  [[nodiscard]] Lines advice_lines(std::size_t rows) const {
    constexpr std::size_t fewest_rows = 12;
    const std::string& advice = scene_.moments.back().snapshot->advice;
    if (advice.empty() || rows < fewest_rows) return {};
    Line line("ADVICE ", Style::strong);
    if (line.add(advice).width() > size_.columns)
      line.end_with("... a: more", size_.columns, Style::trend);
    return {line};
  }

  [[nodiscard]] Lines answer_lines() const {
    if (!state_.answer) return {{}, Line("Working...")};
    Lines lines{Line(state_.answer->heading, Style::faint)};
    std::istringstream text(state_.answer->text);
    for (std::string line; std::getline(text, line);) lines.emplace_back(line);
    return lines;
  }

  static Lines help_lines() {
    Lines lines;
    for (const auto& [key, action] : key_help)
      lines.emplace_back().add_cell(key, 12, Style::trend).add(action);
    lines.emplace_back();
    for (const auto& [column, meaning] : column_help)
      lines.emplace_back().add_cell(column, 12, Style::strong).add(meaning);
    return lines;
  }

  [[nodiscard]] Lines message_lines() const {
    Lines lines;
    for (const std::string& filter : setup_.info.filters)
      add_wrapped(lines, "filter at the start: " + filter, size_.columns);
    for (const Message& message : state_.messages)
      add_wrapped(lines, message.shown(), size_.columns);
    return lines;
  }

  Lines scrolled(Lines lines, std::size_t rows) {
    std::size_t& first = state_.first_line;
    first = std::min(first, lines.size() - std::min(lines.size(), rows));
    lines.erase(lines.begin(), lines.begin() + static_cast<std::ptrdiff_t>(first));
    if (lines.size() > rows && rows != 0)
      lines[rows - 1].end_with("more", size_.columns, Style::selected);
    return lines;
  }

  const Scene& scene_;
  const Setup& setup_;
  ViewState& state_;
  Size size_;
};

}  // namespace

Standings standings_for(const Scene& scene, const ViewState& state) {
  const Fields keys = state.grouping == 0 ? scene.setup.grouping.keys
                                          : Fields{numbered_keys.at(state.grouping - 1)};
  Standings standings(scene, keys, state.order);
  standings.search(state.search);
  if (state.hides_rows_without_data) standings.keep_rows_with_data();
  return standings;
}

Lines draw_screen(const Scene& scene, ViewState& state, Size size) {
  Screen screen(scene, state, size);
  Lines lines = screen.header();
  const std::size_t above_footer = std::max<std::size_t>(size.rows, 1) - 1;
  for (Line& line : screen.body(above_footer - std::min(above_footer, lines.size())))
    lines.push_back(std::move(line));
  lines.resize(above_footer);
  lines.push_back(screen.footer());
  for (Line& line : lines) line.clip(size.columns);
  return lines;
}

std::string screen_as_text(const Scene& scene, ViewState state, Size size) {
  Screen screen(scene, state, size);
  Lines lines = screen.header();
  lines.back() = {};
  for (Line& line : screen.body(size.rows)) lines.push_back(std::move(line));
  return plain_text(lines);
}

}  // namespace addrtop::top
