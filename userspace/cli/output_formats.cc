#include "cli/flag_values.h"
#include "html/html_report.h"
#include "views/csv_writer.h"

namespace addrtop::cli {
namespace {

template <typename Writer>
constexpr Format format_of_rows(std::string_view name) {
  return {name, Format::Layout::rows, [](std::string& out) -> std::unique_ptr<RowWriter> {
            return std::make_unique<Writer>(out);
          }};
}

// The first is the default.
constexpr std::array output_formats{
    Format{},
    Format{"json", Format::Layout::json},
    format_of_rows<CsvWriter>("csv"),
    Format{"html", Format::Layout::page, nullptr, html_report, most_html_rows},
};

}  // namespace

Flag format_flag(bool offers_pages) {
  std::vector<Format> offered;
  std::vector<std::string> names;
  for (const Format& format : output_formats) {
    if (format.is_page() && !offers_pages) continue;
    offered.push_back(format);
    names.emplace_back(format.name);
  }
  names.front() += " (the default)";
  return {"--format", "FORMAT", one_of(names),
          [offered](Options& options, Text text) { options.format = row_named(text, offered); }};
}

}  // namespace addrtop::cli
