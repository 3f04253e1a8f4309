// Reads and decodes a file as `report` does, on as many threads, but discards the samples.
#include <cstdio>

#include "formats/file_reader.h"

namespace {

struct Discarder final : addrtop::Sink {
  void on_samples(addrtop::SampleBatch /*batch*/) override {}
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: read_floor FILE\n", stderr);
    return 2;
  }
  addrtop::InputFile input(argv[1]);
  Discarder discarder;
  const auto reader = addrtop::open_reader(input);
  reader->share_samples_among([&discarder] { return &discarder; });
  reader->read(discarder);
}
