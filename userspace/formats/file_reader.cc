#include "formats/file_reader.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/perf/reader.h"
#include "formats/recording/layout.h"
#include "formats/recording/reader.h"
#include "model/error.h"

namespace addrtop {
namespace {

Error unknown_format(const std::string& name, std::string_view start) {
  const auto is = [&name](std::string_view what, std::string fix) {
    return failure(fmt::format("{} is {}", name, what), std::move(fix));
  };
  const std::string other_file = "name a file made by 'addrtop record' or 'perf record'";
  if (start.empty()) return is("empty", other_file);
  if (recording::file_magic.starts_with(start) || perf::file_magic.starts_with(start)) {
    return is("cut short inside its header", "copy the file again");
  }
  if (start.starts_with("2ELIFREP") || start.starts_with("PERFFILE")) {
    return is("a perf.data file from a big-endian machine or a perf before 3.4",
              "read it with perf itself");
  }
  using namespace std::string_view_literals;
  for (const auto magic :
       {"\x1f\x8b"sv, "\x28\xb5\x2f\xfd"sv, "\xfd\x37zXZ"sv, "BZh"sv, "PK\3\4"sv}) {
    if (start.starts_with(magic))
      return is("compressed", "unpack it first, or into 'addrtop report -i -'");
  }
  if (start.starts_with("\177ELF")) return is("a program, not a recording", other_file);
  const bool text = std::ranges::none_of(start, [](unsigned char byte) { return byte < '\t'; });
  return is(text ? "text, not a recording" : "neither an addrtop recording nor a perf.data file",
            other_file);
}

}  // namespace

std::unique_ptr<FileReader> open_reader(InputFile& input) {
  const std::string_view start = as_text(input.peek(recording::file_magic.size())).substr(0, 512);
  try {
    if (start.starts_with(recording::file_magic)) return recording::open(input);
    if (start.starts_with(perf::file_magic)) return perf::open(input);
  } catch (const Malformed& damage) {
    throw failure(
        fmt::format("{} is damaged or cut short in its header: {}", input.name(), damage.what()),
        "copy the file again, or record anew");
  }
  throw unknown_format(input.name(), start);
}

}  // namespace addrtop
