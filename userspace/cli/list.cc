#include <fmt/format.h>

#include <algorithm>

#include "cli/flag_values.h"
#include "cli/messages.h"
#include "counting/catalog.h"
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

void append_json(std::string& out, const Entries& entries) {
  JsonWriter json(out);
  json.open({}, '[');
  for (const CatalogEntry& entry : entries) {
    json.open({}, '{');
    json.add_text("kind", entry.kind);
    json.add_text("name", entry.name);
    json.add_boolean("available", entry.available);
    json.add_text("detail", entry.detail);
    json.close('}');
  }
  json.close(']');
  out += '\n';
}

void append_csv(std::string& out, const Entries& entries) {
  out += "kind,name,available,detail\n";
  for (const CatalogEntry& entry : entries) {
    append_csv_text(out += entry.kind + ',', entry.name);
    append_csv_text(out += fmt::format(",{},", entry.available), entry.detail);
    out += '\n';
  }
}

int run_list(const Options& options) {
  const counting::CountingHost host = counting::this_counting_host();
  Entries entries = list_catalog(host.hardware, options.list_word);
  // Before the CPU's own events, which run to thousands.
  const Entries countable = counting::list_countable(host, options.list_word);
  entries.insert(std::ranges::find(entries, "vendor", &CatalogEntry::kind), countable.begin(),
                 countable.end());
  if (entries.empty()) say(fmt::format("no source or event matches '{}'", options.list_word));
  Output output(STDOUT_FILENO);
  if (options.format == Format::json) {
    append_json(output.text(), entries);
  } else if (options.format == Format::csv) {
    append_csv(output.text(), entries);
  } else if (!entries.empty()) {
    append_table(output.text(), entries);
  }
  output.flush();
  return 0;
}

}  // namespace

Subcommand list_subcommand() {
  const Flag word{"word", "WORD", "Show only the entries that contain this, in either case",
                  [](Options& options, Text text) { options.list_word = text; }};
  return {"list",
          "List the sources, and the events and presets that -e takes",
          "  addrtop list\n"
          "  addrtop list preset\n"
          "  addrtop list mem-loads --format json",
          {{"Output", {word, format_flag()}}},
          run_list};
}

}  // namespace addrtop::cli
