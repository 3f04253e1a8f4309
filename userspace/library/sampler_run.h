#pragma once

#include <atomic>
#include <thread>

#include "capture/live/gate.h"
#include "capture/live/live_source.h"
#include "export/exporters.h"
#include "formats/output_file.h"
#include "formats/recording/writer.h"
#include "library/callback_sink.h"
#include "library/findings.h"
#include "symbols/named_processes.h"

namespace addrtop::library {

// A recording or a perf.data file, which takes its name as soon as it has been begun.
class FileSink {
 public:
  FileSink(OutputFile& file, bool is_perf_data, const RunInfo& info, rings::IoLoop* loop) {
    if (is_perf_data) {
      if (!bytes_.emplace(file.fd(), Output::Errors::plain).can_seek())
        throw usage_error("perf.data is written out of order, so not to a pipe", "name a file");
      sink_ = make_perf_exporter(info, *bytes_);
    } else {
      sink_ = std::make_unique<recording::Writer>(info, blocks_.emplace(loop, file.fd()));
    }
    file.publish();
  }

  [[nodiscard]] Sink& sink() const { return *sink_; }

 private:
  std::optional<Output> bytes_;
  std::optional<rings::FileWriter> blocks_;
  std::unique_ptr<Sink> sink_;
};

// The name of the library's threads, which a sampler of the whole process leaves out.
constexpr const char* own_thread_name = "libaddrtop";

// One sampler's way from its events to its deliveries. It is called on the sampler's thread. Where
// types are needed, the deliveries have a second one.
class SamplerRun final : private Sink {
 public:
  // Opens everything, and leaves `gate` closed. `file` may be null. `on_totals` hears of each
  // change. The arguments must outlive this.
  SamplerRun(SamplerRequest& request, OutputFile* file, Gate& gate, rings::IoLoop& loop,
             std::function<void(const Totals&)> on_totals);

  // The description's texts never change.
  [[nodiscard]] const addrtop_sampler_description& description() const { return description_; }

  // Starts to deliver. What the gate let through before is not seen.
  void arm(std::uint32_t tag);
  void drain();
  void checkpoint(Pace pace);
  void finish();
  // Throws if the callback has thrown.
  void check_callback();
  [[nodiscard]] Findings findings();
  // Any thread may ask whether it is the one that delivers.
  [[nodiscard]] bool is_delivering_thread() const {
    return delivering_thread_ == std::this_thread::get_id();
  }

 private:
  void plan();
  [[nodiscard]] std::optional<Grouping> kernel_grouping();
  void open(const CaptureOptions& options);
  void describe(bool counts_in_kernel);

  void on_samples(SampleBatch batch) override;
  void on_process_event(const ProcessEvent& event) override;
  void on_checkpoint(const Checkpoint& checkpoint) override;
  void on_end(const Outcome& outcome) override;

  SamplerRequest& request_;
  OutputFile* file_;
  Gate& gate_;
  rings::IoLoop& loop_;
  std::function<void(const Totals&)> on_totals_;
  std::optional<LiveSource> source_;

  RunInfo info_;
  std::vector<const char*> event_names_;
  addrtop_sampler_description description_{};
  NamedProcesses named_;
  std::optional<Tallies> tallies_;
  std::optional<CallbackSink> callback_;
  std::optional<FileSink> file_sink_;
  std::vector<Sink*> sinks_;
  bool has_second_thread_ = false;
  std::atomic<std::thread::id> delivering_thread_;
  std::optional<Pipeline> pipeline_;

  std::vector<std::string> warnings_;

  std::unique_ptr<Capture> capture_;
};

}  // namespace addrtop::library
