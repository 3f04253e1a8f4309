#pragma once

#include <functional>
#include <memory>

#include "formats/input_file.h"
#include "model/sink.h"

namespace addrtop {

// Streams one recording or perf.data file.
class FileReader {
 public:
  virtual ~FileReader() = default;
  [[nodiscard]] virtual const RunInfo& info() const = 0;
  // Reads the file once, through on_end(). Damage shows in the outcome, and throws nothing.
  virtual void read(Sink& sink) = 0;
  // Lets read() give samples to these sinks instead of its own, on the threads that decode them.
  virtual void share_samples_among(const SinkShards& /*sinks*/) {}
  // Has read() give `take` each piece of the files inside an archive. It may throw Malformed.
  virtual void pass_embedded_files_to(const std::function<void(Bytes piece)>& /*take*/) {}
};

// Tells the at_trait bits that a run's source gives to its ips. Formats know no sources.
using IpTraitsOfSource = u32 (*)(const RunInfo& info);

namespace perf {
class AuxDecoder;
class Header;
}  // namespace perf

// What to do with the processor trace of a perf.data file, which takes binaries to decode.
struct TraceReading {
  // Without this, the trace is left out.
  std::function<std::unique_ptr<perf::AuxDecoder>(const perf::Header&)> make_decoder{};
  // Whether its branches take the place of samples that have none. If the file has no samples, they
  // always do.
  bool is_preferred = false;
};

// Reads the header from `input`, which must outlive the reader. For anything that is not one of
// the two formats, the error says what it is. A recording that lacks the roles of its ips gets
// more of them with `ip_traits`.
std::unique_ptr<FileReader> open_reader(InputFile& input, IpTraitsOfSource ip_traits = nullptr,
                                        const TraceReading& trace = {});

// The readers of the two formats. Each throws Malformed if the file's header is damaged.
namespace perf {
constexpr std::string_view file_magic = "PERFILE2";
std::unique_ptr<FileReader> open(InputFile& input, const TraceReading& trace);
}  // namespace perf
namespace recording {
std::unique_ptr<FileReader> open(InputFile& input, IpTraitsOfSource ip_traits);
}  // namespace recording

}  // namespace addrtop
