#include <linux/perf_event.h>
#include <zstd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <memory>

#include "support/addrtop.h"

using namespace test;

namespace {

struct WholeRecords {
  std::uint64_t samples = 0;
  std::string packed;
};

WholeRecords whole_records_in(std::string_view bytes) {
  WholeRecords found;
  for (perf_event_header header{}; bytes.size() >= sizeof header;
       bytes.remove_prefix(header.size)) {
    std::memcpy(&header, bytes.data(), sizeof header);
    if (header.size < sizeof header || header.size > bytes.size()) break;
    const std::string_view body = bytes.substr(sizeof header, header.size - sizeof header);
    if (header.type == PERF_RECORD_SAMPLE) ++found.samples;
    if (header.type == 81) found.packed += body;
    if (header.type == 83) {
      std::uint64_t size = 0;
      std::memcpy(&size, body.data(), sizeof size);
      found.packed += body.substr(sizeof size, size);
    }
  }
  return found;
}

std::string unpacked(const std::string& packed) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  ZSTD_inBuffer from{packed.data(), packed.size(), 0};
  std::string plain;
  std::string piece(ZSTD_DStreamOutSize(), '\0');
  while (true) {
    ZSTD_outBuffer to{piece.data(), piece.size(), 0};
    REQUIRE(ZSTD_isError(ZSTD_decompressStream(context.get(), &to, &from)) == 0);
    if (to.pos == 0 && from.pos == from.size) return plain;
    plain.append(piece, 0, to.pos);
  }
}

// perf itself reads nothing from a file that it did not finish.
std::uint64_t samples_in(const std::string& file, bool is_pipe) {
  std::uint64_t start = 16;
  if (!is_pipe) std::memcpy(&start, &file.at(40), sizeof start);
  const WholeRecords stored = whole_records_in(std::string_view(file).substr(start));
  return stored.samples + whole_records_in(unpacked(stored.packed)).samples;
}

}  // namespace

TEST_CASE("what a killed perf left is read to its last whole record") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const std::string compression = GENERATE("", "-z");
  const bool is_pipe = GENERATE(false, true);
  CAPTURE(compression, is_pipe);
  Process perf({"sh", "-c",
                "exec perf record --no-bpf-event -e page-faults -c 1 -d -m 8 " + compression +
                    (is_pipe ? " -o - >" : " -o ") +
                    "killed.data -- sh -c 'exec >&2; while :; do /bin/true; done'"});
  wait_until(
      [&] {
        std::error_code missing;
        const auto size = std::filesystem::file_size("killed.data", missing);
        return !perf.is_running() || (!missing && size > 100'000);
      },
      "perf's data");
  SKIP_UNLESS(perf.is_running(), "perf does not work here: " + perf.err());
  perf.signal(SIGKILL);
  perf.finish();

  const std::string left = read_file("killed.data");
  // The second is as if the signal had come during a write.
  for (const std::string& bytes : {left, left.substr(0, left.size() - 3)}) {
    write_file("addrtop.data", bytes);
    const json result = report({"--by", "page"});
    CHECK(result["totals"]["kept"] > 100);
    CHECK(result["totals"]["kept"] == samples_in(bytes, is_pipe));
    if (is_pipe && bytes == left) continue;
    CHECK(result["complete"] == false);
    CHECK_THAT(result["warnings"].dump(), contains("cut short"));
  }
}
