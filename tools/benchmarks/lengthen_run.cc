// Writes a recording as if its run had gone on for several times as long. `record --repeat` would
// go through the same times again, which no report could put in order as it reads.
#include <fcntl.h>

#include <cstdio>

#include "formats/file_reader.h"
#include "formats/recording/writer.h"

namespace {

using namespace addrtop;

// Takes the file once for each pass. The processes live on, with all that they ever mapped.
class Lengthener final : public Stage {
 public:
  using Stage::Stage;

  void on_samples(SampleBatch batch) override {
    later_.clear();
    for (const Sample* sample : batch) {
      later_.add(*sample, extra_words(*sample)).time += delay_;
      first_time_ = std::min(first_time_, sample->time);
      last_time_ = std::max(last_time_, sample->time);
    }
    totals_.kept += batch.size();
    Stage::on_samples(later_.batch());
  }

  void on_process_event(const ProcessEvent& event) override {
    using Kind = ProcessEvent::Kind;
    if (delay_ == 0 && event.kind != Kind::exit && event.kind != Kind::unmapped)
      Stage::on_process_event(event);
  }

  void on_checkpoint(const Checkpoint& checkpoint) override {
    Stage::on_checkpoint({totals_, std::min(checkpoint.settled_time, last_time_) + delay_});
  }

  void on_end(const Outcome& /*outcome*/) override { delay_ += last_time_ - first_time_ + 1; }
  void finish() { Stage::on_end({.totals = totals_}); }

 private:
  SampleBuffer later_;
  Totals totals_;
  u64 first_time_ = end_of_time;
  u64 last_time_ = 0;
  u64 delay_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::fputs("usage: lengthen_run FILE PASSES OUTPUT\n", stderr);
    return 2;
  }
  const auto file = rings::checked_fd(::creat(argv[3], 0600), "creat");
  rings::FileWriter bytes(nullptr, file.get());
  InputFile described(argv[1]);
  recording::Writer writer(open_reader(described)->info(), bytes);
  Lengthener lengthener(writer);
  for (u64 left = std::stoull(argv[2]); left != 0; --left) {
    InputFile input(argv[1]);
    open_reader(input)->read(lengthener);
  }
  lengthener.finish();
}
