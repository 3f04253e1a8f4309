#include "support/addrtop.h"

#include <gnu/libc-version.h>

#include <csignal>
#include <cstring>
#include <sstream>

namespace test {
namespace {

std::vector<std::string> parse_line(const std::string& line, char separator) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (std::size_t i = 0; i < line.size(); ++i) {
    if (line[i] == '"') {
      if (!quoted && i > 0 && line[i - 1] == '"') cells.back() += '"';
      quoted = !quoted;
    } else if (line[i] == separator && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += line[i];
    }
  }
  return cells;
}

}  // namespace

Finished succeed(const Arguments& arguments) {
  Finished finished = run(arguments);
  INFO(json(arguments).dump(-1, ' ', false, json::error_handler_t::replace) << '\n'
                                                                            << finished.err);
  REQUIRE(finished.status == 0);
  return finished;
}

json report(const Arguments& flags) {
  json result = json::parse(
      succeed(addrtop_cli + Arguments{"report", "--format", "json", "--top", "0"} + flags).out);
  const json& totals = result.at("totals");
  std::uint64_t in_rows = 0;
  for (const json& row : result.at("rows")) in_rows += row.at("samples").get<std::uint64_t>();
  CHECK(totals.at("kept") == in_rows);
  CHECK(totals.at("seen") == in_rows + totals.at("filtered").get<std::uint64_t>() +
                                 totals.at("lost").get<std::uint64_t>());
  return result;
}

std::vector<Row> trace(const std::string& fields, const Arguments& flags) {
  return parse_table(
      succeed(addrtop_cli + Arguments{"trace", "--format", "csv", "--fields", fields} + flags).out,
      ',');
}

std::vector<Row> parse_table(const std::string& text, char separator) {
  const auto lines = split(text, '\n');
  const auto names = parse_line(lines.at(0), separator);
  std::vector<Row> rows(lines.size() - 1);
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const auto cells = parse_line(lines[row + 1], separator);
    if (cells.size() != names.size())
      FAIL("a line has the wrong number of cells: " << lines[row + 1]);
    for (std::size_t column = 0; column < names.size(); ++column)
      rows[row][names[column]] = cells[column];
  }
  return rows;
}

std::uint64_t number(const std::string& text) { return std::stoull(text, nullptr, 0); }

std::string caller_of_read() {
  return ::strverscmp(::gnu_get_libc_version(), "2.41") >= 0 ? "libc.so.6+0x" : "read";
}

std::string hex(std::uint64_t value) {
  std::ostringstream text;
  text << "0x" << std::hex << value;
  return text.str();
}

Finished Recording::stop() {
  signal(SIGINT);
  Finished finished = finish();
  INFO(finished.err);
  REQUIRE(finished.status == 0);
  return finished;
}

}  // namespace test
