// Decodes made-up SPE records in BPF and natively, keeps every access, and prints the nanoseconds
// that each path took for a record.
#include <cstdio>

#include "capture/delivery/spe_feeder.h"
#include "formats/spe/decoder.h"
#include "model/clock.h"
#include "support/spe_data.h"

namespace {

using namespace addrtop;

constexpr std::size_t records_per_chunk = 2048;

struct Counter final : Sink {
  void on_samples(SampleBatch batch) override { samples += batch.size(); }
  u64 samples = 0;
};

template <typename Decode>
double ns_per_record(const std::string& bytes, u64 chunks, Decode decode) {
  const u64 start = now();
  for (u64 chunk = 0; chunk < chunks; ++chunk) decode(std::as_bytes(std::span(bytes)));
  return static_cast<double>(now() - start) / static_cast<double>(chunks * records_per_chunk);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: spe_paths RECORDS\n", stderr);
    return 2;
  }
  const u64 chunks = std::stoull(argv[1]) / records_per_chunk + 1;
  const std::string bytes = test::spe_bytes(test::varied_spe_records(records_per_chunk));
  const spe::Chunk chunk{.cpu = 0,
                         .pid = 100,
                         .tid = 100,
                         .period = test::spe_period,
                         .midr = test::neoverse_n1,
                         .clock = {test::spe_zero, 0, 0, 0, test::spe_mult, test::spe_shift}};
  spe::Tasks tasks;

  KernelPipeline pipeline({}, Filter({}, {}), {.programs = {Program::spe}, .lanes = {0}});
  SpeFeeder feeder(pipeline, tasks, {});
  Counter from_bpf;
  const double in_bpf =
      ns_per_record(bytes, chunks, [&](Bytes data) { feeder.decode(chunk, data, from_bpf); });

  spe::Decoder decoder(tasks, {});
  SampleBuffer samples;
  Counter from_native;
  const double native = ns_per_record(bytes, chunks, [&](Bytes data) {
    spe::Decoder::Stream stream;
    decoder.decode_part(stream, chunk, data, samples);
    decoder.end(stream);
    from_native.on_samples(samples.batch());
    samples.clear();
  });
  std::printf("%f %f\n", in_bpf, native);
  return from_bpf.samples == from_native.samples && from_bpf.samples != 0 ? 0 : 1;
}
