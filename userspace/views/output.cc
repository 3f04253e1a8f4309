#include "views/output.h"

#include <array>
#include <cerrno>
#include <charconv>

#include "model/error.h"
#include "model/text.h"
#include "system/write_all.h"

namespace addrtop {
namespace {

void append_number(std::string& out, u64 number, int base) {
  std::array<char, 20> digits{};
  out.append(digits.data(), std::to_chars(digits.begin(), digits.end(), number, base).ptr);
}

}  // namespace

void Output::flush() {
  const int error = write_all(fd_, text_);
  if (error == EPIPE) throw OutputClosed();
  if (error != 0)
    throw failure("cannot write the output: " + errno_text(error),
                  "make room, or send it elsewhere");
  text_.clear();
}

void append_cell(std::string& out, const Cell& cell, Format format) {
  switch (cell.kind) {
    case Cell::Kind::absent:
      if (format != Format::csv) out += format == Format::json ? "null" : "-";
      break;
    case Cell::Kind::number: append_number(out, cell.number, 10); break;
    case Cell::Kind::boolean: out += cell.number != 0 ? "true" : "false"; break;
    case Cell::Kind::hex:
      out += format == Format::json ? "\"0x" : "0x";
      append_number(out, cell.number, 16);
      if (format == Format::json) out += '"';
      break;
    case Cell::Kind::text:
      if (format == Format::json) append_json_string(out, cell.text);
      if (format == Format::csv) append_csv_text(out, cell.text);
      if (format == Format::table) append_printable(out, cell.text);
      break;
  }
}

}  // namespace addrtop
