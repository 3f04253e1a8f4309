#include <fmt/format.h>

#include <algorithm>

#include "cli/flag_values.h"
#include "cli/messages.h"
#include "counting/resolver.h"
#include "sources/source.h"
#include "views/json_writer.h"

namespace addrtop::cli {
namespace {

using Entries = std::vector<CatalogEntry>;

// The columns have fixed widths, since a few of the vendors' names are very long.
void append_table(std::string& out, const Entries& entries) {
  constexpr std::string_view row = "{:<10}{:<6}{:<39} {}\n";
  out += fmt::format(row, "KIND", "HERE", "NAME", "DETAIL");
  for (const CatalogEntry& entry : entries) {
    out += fmt::format(row, entry.kind, entry.available ? "yes" : "no", printable(entry.name),
                       printable(entry.detail));
  }
}

void add_entry(MemberWriter& out, const CatalogEntry& entry) {
  out.add_text("kind", entry.kind);
  out.add_text("name", entry.name);
  out.add_boolean("available", entry.available);
  out.add_text("detail", entry.detail);
}

int run_list(const Format& format, Text word) {
  const counting::CountingHost host = counting::this_counting_host();
  Entries entries = list_catalog(host.hardware, word);
  // Before the CPU's own events, which run to thousands.
  const Entries countable = counting::list_countable(host, word);
  entries.insert(std::ranges::find(entries, "vendor", &CatalogEntry::kind), countable.begin(),
                 countable.end());
  if (entries.empty()) say(fmt::format("no source or event matches '{}'", word));
  Output output(STDOUT_FILENO);
  if (format.is_json()) {
    JsonWriter json(output);
    json.add_objects({}, entries, [&](const CatalogEntry& entry) { add_entry(json, entry); });
    output.text() += '\n';
  } else if (format.is_rows()) {
    print_rows(format, output, entries, CatalogEntry{}, add_entry);
  } else if (!entries.empty()) {
    append_table(output.text(), entries);
  }
  output.flush();
  return 0;
}

}  // namespace

Subcommand list_subcommand() {
  const auto wanted = std::make_shared<std::string>();
  const Flag word{"word", "WORD", "Show only the entries that contain this, in either case",
                  [wanted](Options&, Text text) { *wanted = text; }};
  return {"list",
          "List the sources, and the events and presets that -e takes",
          "  addrtop list\n"
          "  addrtop list preset\n"
          "  addrtop list mem-loads --format json",
          {{"Output", {word, format_flag()}}},
          [wanted](const Options& options) { return run_list(options.format, *wanted); }};
}

}  // namespace addrtop::cli
