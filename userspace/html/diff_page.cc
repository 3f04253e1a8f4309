#include "html/diff_page.h"

#include "html/html_report.h"
#include "model/text.h"
#include "views/member_text.h"
#include "views/summary.h"
#include "views/text_table.h"
#include "views/wording.h"

namespace addrtop {
namespace {

constexpr std::string_view diff_page_start = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<link rel="icon" href="data:,">
<title>addrtop comparison</title>
)";

constexpr std::string_view diff_page_style = R"(<style>
.diff-sides { display: grid; grid-template-columns: repeat(auto-fit, minmax(300px, 1fr)); gap: 0 14px; }
.diff-sides p { margin: 2px 0; }
summary { cursor: pointer; color: var(--faint); margin: 6px 0; }
.diff-bars { width: 160px; min-width: 100px; }
.diff-bars i { display: block; height: 5px; margin: 2px 0; background: var(--faint); }
.diff-colder .diff-bars i + i { background: var(--true); }
.diff-hotter .diff-bars i + i { background: var(--false); }
.diff-significant td:first-child { font-weight: 700; }
.diff-noise { color: var(--faint); }
.diff-noise .diff-bars { opacity: 0.45; }
.diff-member td.diff-name { padding-left: 28px; }
td.diff-name { font: 12px/1.5 var(--mono); white-space: normal; overflow-wrap: anywhere; min-width: 130px; }
</style>
)";

// The report's style element, so that the two pages look alike.
std::string_view style_of_report_page() {
  constexpr std::string_view closing = "</style>";
  const std::string_view page = page_text();
  const std::size_t start = page.find("<style>");
  return page.substr(start, page.find(closing, start) + closing.size() - start);
}

// Takes printable text.
std::string as_html_text(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    switch (letter) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      default: escaped += letter;
    }
  }
  return escaped;
}

class DiffPage {
 public:
  explicit DiffPage(const Diff& diff) : diff_(diff) {
    for (const DiffRow& row : diff.rows)
      longest_bar_ = std::max({longest_bar_, compared(row.before), compared(row.after)});
  }

  std::string render(const AdviceChanges& advice) && {
    out_.append(diff_page_start).append(style_of_report_page()).append(diff_page_style);
    out_ += "</head>\n<body>\n<header><h1><b>addrtop</b>before and after</h1>\n";
    for (const std::string& sentence : describe_whole(diff_)) add_paragraph("finding", sentence);
    out_ += "</header>\n<main>\n<div class=\"diff-sides\">\n";
    add_side(false);
    add_side(true);
    out_ += "</div>\n";
    if (const std::vector<std::string> changes = describe_advice_changes(advice);
        !changes.empty()) {
      out_ += "<section><h2>Advice</h2>\n";
      for (const std::string& sentence : changes) add_paragraph("", sentence);
      out_ += "</section>\n";
    }
    const bool is_hotter_first = !diff_.rows.empty() && diff_.rows[0].change > 0;
    add_changes(is_hotter_first);
    add_changes(!is_hotter_first);
    add_paragraph("note", describe_method(diff_));
    out_ += "</main>\n</body>\n</html>\n";
    return std::move(out_);
  }

 private:
  static constexpr std::size_t longest_name = 300;

  [[nodiscard]] double compared(const DiffSide& side) const {
    return diff_.is_comparable() ? side.measure : side.share;
  }

  void add_paragraph(std::string_view style, std::string_view text) {
    out_ += fmt::format("<p class=\"{}\">{}</p>\n", style, as_html_text(printable(text)));
  }

  void add_side(bool is_new) {
    out_ += fmt::format("<section><h2>{}</h2>\n", is_new ? "After" : "Before");
    for (const std::string& line : describe_side(diff_, is_new)) add_paragraph("", line);
    for (const DiffRun& run : is_new ? diff_.runs_after : diff_.runs_before) {
      const double whole = run.whole.measure(diff_.before.sort);
      add_paragraph("note", diff_.is_comparable()
                                ? fmt::format("{}: {}", run.path, format_amount(diff_, whole))
                                : run.path);
      for (const std::string& warning : list_warnings(run.outcome))
        add_paragraph("warning", warning);
    }
    out_ += "</section>\n";
  }

  void add_figures(const DiffRow& row, std::string_view style) {
    out_ += fmt::format("<tr class=\"{} {}{}\">", row.change > 0 ? "diff-hotter" : "diff-colder",
                        row.is_significant ? "diff-significant" : "diff-noise", style);
    for (const std::string& figure : figures_of(diff_, row))
      out_ += fmt::format("<td class=\"number\">{}</td>", figure);
    out_ += "<td class=\"diff-bars\">";
    for (const DiffSide* side : {&row.before, &row.after}) {
      out_ += fmt::format("<i style=\"width: {:.1f}%\"></i>",
                          100 * share_of(compared(*side), longest_bar_));
    }
    out_ += "</td>";
  }

  void add_name(const Cell& cell, std::size_t columns) {
    std::string text;
    append_cell(text, cell);
    out_ += fmt::format(R"(<td class="diff-name" colspan="{}">{}</td>)", columns,
                        as_html_text(shorten_name(text, longest_name)));
  }

  void add_row(const DiffRow& row) {
    add_figures(row, "");
    for (const Cell& cell : row.cells) add_name(cell, 1);
    out_ += "</tr>\n";
    for (const DiffRow& member :
         std::span(row.members).first(std::min(row.members.size(), most_listed_members))) {
      if (member.change == 0 || member.before.share + member.after.share < least_listed_share)
        continue;
      add_figures(member, " diff-member");
      add_name(member.cells[1], row.cells.size());
      out_ += "</tr>\n";
    }
  }

  void add_table(std::span<const DiffRow* const> rows) {
    if (rows.empty()) return;
    out_ += "<table>\n<thead><tr>";
    for (const std::string_view heading : figure_headings(diff_))
      out_ += fmt::format("<th class=\"number\">{}</th>", heading);
    out_ += "<th>OLD, NEW</th>";
    for (const Field column : diff_.before.ranking.columns)
      out_ += fmt::format("<th>{}</th>", upper_case(name_of(column)));
    out_ += "</tr></thead>\n<tbody>\n";
    for (const DiffRow* row : rows) add_row(*row);
    out_ += "</tbody>\n</table>\n";
  }

  // A long tail of single samples is folded away, or it would bury the other section.
  void add_changes(bool hotter) {
    constexpr double least_open_share = 0.01;
    const double whole = std::max(compared(diff_.whole.before), compared(diff_.whole.after));
    std::vector<const DiffRow*> open;
    std::vector<const DiffRow*> folded;
    for (const DiffRow& row : diff_.rows) {
      const double size = hotter ? row.change : -row.change;
      if (size > 0)
        (row.is_significant || size >= least_open_share * whole ? open : folded).push_back(&row);
    }
    if (open.empty() && folded.empty()) return;
    out_ += fmt::format("<section><h2>{}</h2>\n", hotter ? "Hotter" : "Colder");
    add_table(open);
    if (!folded.empty()) {
      out_ += fmt::format("<details><summary>Changes below {} of the total ({})</summary>\n",
                          whole_percent(least_open_share), folded.size());
      add_table(folded);
      out_ += "</details>\n";
    }
    out_ += "</section>\n";
  }

  const Diff& diff_;
  double longest_bar_ = 0;
  std::string out_;
};

}  // namespace

std::string html_diff(const Diff& diff, const AdviceChanges& advice) {
  return DiffPage(diff).render(advice);
}

}  // namespace addrtop
