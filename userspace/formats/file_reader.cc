#include "formats/file_reader.h"

#include <fmt/format.h>

#include <algorithm>

#include "formats/read_limits.h"
#include "formats/recording/layout.h"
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
  if (start.starts_with("2ELIFREP"))
    return is("a perf.data file from a big-endian machine", "read it with perf itself");
  if (start.starts_with("PERFFILE"))
    return is("a perf.data file from a perf before 3.4", "read it with perf itself");
  for (const auto& [magic, packer] : {std::pair{"\x1f\x8b", "gzip"},
                                      {"\x28\xb5\x2f\xfd", "zstd"},
                                      {"\xfd\x37zXZ", "xz"},
                                      {"BZh", "bzip2"},
                                      {"PK\3\4", "zip"}}) {
    if (!start.starts_with(magic)) continue;
    return is(fmt::format("compressed with {}", packer),
              "unpack it first, or into 'addrtop report -i -'");
  }
  if (start.starts_with("\177ELF")) return is("a program, not a recording", other_file);
  const bool text = std::ranges::none_of(start, [](unsigned char byte) { return byte < '\t'; });
  return is(text ? "text, not a recording" : "neither an addrtop recording nor a perf.data file",
            other_file);
}

}  // namespace

std::unique_ptr<FileReader> open_reader(InputFile& input, IpTraitsOfSource ip_traits,
                                        const TraceReading& trace) {
  const std::string_view start = as_text(input.peek(recording::file_magic.size())).substr(0, 512);
  try {
    if (start.starts_with(recording::file_magic)) return recording::open(input, ip_traits);
    if (start.starts_with(perf::file_magic)) return perf::open(input, trace);
  } catch (const PastLimit& excess) {
    throw failure(fmt::format("{} is {}", input.name(), excess.what()),
                  "it is most likely damaged: copy the file again, or record anew");
  } catch (const Malformed& damage) {
    throw failure(
        fmt::format("{} is damaged or cut short in its header: {}", input.name(), damage.what()),
        "copy the file again, or record anew");
  }
  throw unknown_format(input.name(), start);
}

}  // namespace addrtop
