#include "html/html_report.h"

#include <cmath>

#include "model/units.h"
#include "views/report_view.h"
#include "views/sharing_wording.h"
#include "views/summary.h"
#include "views/wall_clock.h"

namespace addrtop {
namespace {

constexpr std::string_view data_marker = "{{data}}";
constexpr std::size_t most_data_bytes = 4'500'000;

// At 1 >> `halvings` of these sizes.
struct PageLimits {
  std::size_t halvings = 0;

  [[nodiscard]] std::size_t of(std::size_t most) const {
    return std::max<std::size_t>(1, most >> halvings);
  }
  [[nodiscard]] std::size_t rows() const { return of(most_html_rows); }
  [[nodiscard]] std::size_t side_rows() const { return of(50); }
  [[nodiscard]] std::size_t call_nodes() const { return of(6000); }
  [[nodiscard]] std::size_t text_width() const { return 80 + of(400); }
};

class PageData {
 public:
  PageData(Report report, PageLimits limits) : report_(std::move(report)), limits_(limits) {}

  std::string render(const HeatMap* heat_map, const CallTree* call_tree) && {
    json_.limit_texts(limits_.text_width(), 20);
    json_.open({}, '{');
    add_title();
    add_sentences();
    cut_lists();
    add_report_summary(json_, report_);
    add_report_rows(json_, report_);
    if (heat_map != nullptr) add_heat_map(*heat_map);
    if (call_tree != nullptr) add_calls(call_tree->picture(report_.sort, limits_.call_nodes()));
    if (json_.has_cut_texts()) left_out_.emplace_back("Very long names and lists are shortened.");
    json_.limit_texts(std::string::npos, std::string::npos);
    json_.add_texts("left_out", left_out_);
    json_.close('}');
    return std::move(text_);
  }

 private:
  void add_title() {
    const std::vector<std::string_view>& programs = report_.programs;
    json_.add_text("program", programs.empty() ? "" : programs.front());
    json_.add_number("other_programs", programs.empty() ? 0 : programs.size() - 1);
    const std::optional<u64> began = report_.info.start_wall_time;
    Calendar calendar;
    json_.add_text("began", began ? calendar.iso(*began) : "");
  }

  void add_sentences() {
    const RunInfo& info = report_.info;
    std::vector<std::string> sentences;
    if (!info.filters.empty())
      sentences.push_back(fmt::format("Filter: {}", fmt::join(info.filters, "; ")));
    if (std::string filtered = describe_filtered(info, report_.outcome.totals); !filtered.empty())
      sentences.push_back(std::move(filtered));
    if (report_.outcome.totals.kept == 0) {
      sentences.push_back(explain_emptiness(info, report_.outcome));
    } else if (report_.time) {
      std::ranges::move(describe_time(*report_.time), std::back_inserter(sentences));
    }
    json_.add_texts("sentences", sentences);
    json_.add_text("source_text", describe_source(info));
    json_.add_text("sort", report_.sort == SortBy::latency ? "latency" : "samples");
    json_.open("keys", '[');
    if (report_.ranking.has_inputs) json_.add_text({}, "input");
    for (const Field column : report_.ranking.columns) json_.add_text({}, name_of(column));
    json_.close(']');
  }

  void note_cut(std::size_t most, std::string_view what) {
    left_out_.push_back(fmt::format("Only the {} hottest {} are listed.", most, what));
  }

  template <typename Row>
  void cut(std::vector<Row>& rows, std::size_t most, std::string_view what) {
    if (rows.size() <= most) return;
    rows.resize(most);
    note_cut(most, what);
  }

  void cut_lists() {
    std::vector<ReportRow>& rows = report_.ranking.rows;
    keep_first(rows, limits_.rows());
    if (rows.size() < report_.row_count) {
      double shown = 0;
      for (const ReportRow& row : rows) shown += row.share;
      left_out_.push_back(
          fmt::format("The ranking has the first {} of {} rows, with {} of the total.", rows.size(),
                      format_count(report_.row_count), percent(shown)));
    }
    if (report_.sharing && report_.sharing->listed().size() > limits_.side_rows()) {
      SharingReport sharing = *report_.sharing;
      sharing.most_listed = limits_.side_rows();
      note_cut(sharing.most_listed, "shared lines");
      report_.sharing = std::make_shared<SharingReport>(std::move(sharing));
    }
    if (!report_.time) return;
    cut(report_.time->unaddressed, limits_.side_rows(), "instructions without an address");
    cut(report_.time->kernel_functions, limits_.side_rows(), "kernel functions");
  }

  void add_heat_map(const HeatMap& heat_map) {
    // A short recording gets larger cells, which would otherwise hold one sample or none.
    const auto side =
        static_cast<std::size_t>(std::sqrt(static_cast<double>(report_.whole.samples)));
    const HeatPicture picture = heat_map.picture(std::clamp<std::size_t>(side, 36, 150),
                                                 std::clamp<std::size_t>(side * 3 / 2, 24, 300));
    float hottest = 0;
    for (const HeatBand& band : picture.bands)
      hottest = std::max(hottest, *std::ranges::max_element(band.cells));
    if (hottest == 0) return;
    json_.open("heat_map", '{');
    json_.add_number("column_ns", picture.column_ns);
    json_.add_number("columns", picture.columns);
    json_.add_objects("bands", picture.bands, [&](const HeatBand& band) {
      json_.add_text("name", band.name);
      json_.add_number("pid", band.pid);
      json_.add("start", {Cell::Kind::hex, band.start});
      json_.add_number("row_bytes", band.row_bytes);
      json_.add_number("rows", band.rows);
      json_.add_fraction("share", band.share);
      json_.open("cells", '[');
      for (const float weight : band.cells) json_.add_fraction({}, weight);
      json_.close(']');
    });
    json_.close('}');
    if (picture.left_out > 0) {
      left_out_.push_back(fmt::format(
          "The heat map omits the coldest mappings, with {:.2g}% of what has an address.",
          100 * picture.left_out));
    }
  }

  void add_calls(const CallPicture& picture) {
    constexpr std::array kinds{"user", "kernel", "object", "broken"};
    json_.add_objects("calls", picture.nodes, [&](const CallNode& node) {
      json_.add_text("name", node.name);
      json_.add_text("kind", kinds.at(static_cast<std::size_t>(node.kind)));
      json_.add_number("depth", node.depth);
      json_.add_number("samples", node.samples);
      json_.add_fraction("share", node.share);
    });
    if (picture.left_out != 0) {
      left_out_.push_back(fmt::format("The flame graph omits its {} narrowest frames.",
                                      format_count(picture.left_out)));
    }
    if (picture.shortened != 0) {
      left_out_.push_back(fmt::format("{} samples lost their innermost frames for lack of room.",
                                      format_count(picture.shortened)));
    }
  }

  Report report_;
  PageLimits limits_;
  std::string text_;
  JsonWriter json_{text_};
  std::vector<std::string> left_out_;
};

// JSON has a < only inside strings, and without one nothing can end the script element.
std::string without_markup(std::string_view json) {
  std::string text;
  for (const char letter : json) letter == '<' ? text += "\\u003c" : text += letter;
  return text;
}

}  // namespace

std::string html_report(const Report& report, const HeatMap* heat_map, const CallTree* call_tree) {
  std::string data;
  // With one row in each list and short texts, a page is far below the limit.
  for (PageLimits limits; data.empty() || data.size() > most_data_bytes; ++limits.halvings)
    data = without_markup(PageData(report, limits).render(heat_map, call_tree));
  std::string page(page_text());
  return page.replace(page.find(data_marker), data_marker.size(), data);
}

}  // namespace addrtop
