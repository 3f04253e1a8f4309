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

void append_cell(std::string& out, const Cell& cell) {
  switch (cell.kind) {
    case Cell::Kind::absent: out += '-'; break;
    case Cell::Kind::number: append_number(out, cell.number, 10); break;
    case Cell::Kind::boolean: out += cell.number != 0 ? "true" : "false"; break;
    case Cell::Kind::hex: append_number(out += "0x", cell.number, 16); break;
    case Cell::Kind::decimal: out += cell.text; break;
    case Cell::Kind::text: append_printable(out, cell.text); break;
  }
}

}  // namespace addrtop
