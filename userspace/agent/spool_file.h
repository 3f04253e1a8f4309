#pragma once

#include "agent/spool_folder.h"
#include "formats/recording/writer.h"

namespace addrtop::agent {

// One recording of a piece of a run. It takes the run's totals, and stores its own part of them.
// Each call throws std::system_error if the disk refuses.
class SpoolFile final : public Sink {
 public:
  struct Piece {
    u64 start_time;
    Totals before;  // the run's totals at its start
    bool is_flight;
    u64 expected_size;
  };

  SpoolFile(SpoolFolder& folder, rings::IoLoop& loop, const RunInfo& run, const Piece& piece);

  [[nodiscard]] const std::string& name() const { return place_.file.name; }
  // The file's size, with a generous guess for what is not encoded yet.
  [[nodiscard]] u64 size() const { return file_.size() + waiting_; }

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

 private:
  // Closes the file in the folder, even if the writer cannot be made.
  struct Place {
    ~Place() { folder.close(file, holds_anything); }

    SpoolFolder& folder;
    SpoolFolder::File file;
    bool holds_anything = false;
  };

  [[nodiscard]] Totals own_part(const Totals& totals) const;

  Place place_;
  Totals before_;
  rings::FileWriter file_;
  recording::Writer writer_;
  u64 kept_ = 0;
  u64 waiting_ = 0;
};

}  // namespace addrtop::agent
