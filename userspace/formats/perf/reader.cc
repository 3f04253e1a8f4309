#include <fmt/format.h>

#include "formats/file_reader.h"
#include "formats/input_file.h"
#include "formats/perf/header.h"
#include "formats/perf/record_stream.h"
#include "formats/perf/spe_trace.h"
#include "formats/perf/thread_files.h"
#include "formats/read_limits.h"

namespace addrtop::perf {
namespace {

constexpr std::size_t batch_size = 1024;
// Each costs an exception, and a few compressed bytes can hold millions.
constexpr ReadLimit damaged_records{u64{1} << 18, "damaged records"};

class Reader final : public FileReader {
 public:
  explicit Reader(InputFile& input)
      : input_(input), header_(input), records_(input, header_.data_end()) {
    // In pipe mode the header is made of records, which come before the kernel's first.
    for (advance(); record_ && record_->type >= first_user_record && record_->type != auxtrace;
         advance()) {
      header_.absorb(*record_);
      spe_.absorb_user_record(*record_);
    }
    if (header_.events().empty() && stopped_by_limit_) throw PastLimit(*stopped_by_limit_);
    if (header_.events().empty()) throw Malformed("it names no event");
    if (header_.has_thread_files()) thread_files_.emplace(input.name(), header_);
    info_ = header_.run_info();
    if (spe_.is_present()) {
      info_.source = "spe";
      info_.latency_unit = LatencyUnit::cycles;
    }
  }

  [[nodiscard]] const RunInfo& info() const override { return info_; }

  void read(Sink& sink) override {
    for (; record_; advance()) {
      if (!take(*record_, sink)) break;
      records_.take_samples([&](const Record& sample) { take_sample(sample, sink); });
    }
    if (thread_files_ && !stopped_by_limit_) read_thread_files(sink);
    spe_.finish(spe_output(sink));
    flush(sink);
    sink.on_end(outcome());
  }

 private:
  // Returns false if the reading must stop.
  bool take(const Record& record, Sink& sink) {
    try {
      damaged_records.check(unreadable_samples_ + unreadable_others_);
      handle(record, sink);
    } catch (const PastLimit& excess) {
      stopped_by_limit_ = excess.what();
    } catch (const Malformed&) {
      ++unreadable_others_;
    }
    return !stopped_by_limit_;
  }

  void read_thread_files(Sink& sink) {
    thread_files_->read([&](const Record& record) { return take(record, sink); },
                        [&](u64 settled_time) {
                          flush(sink);
                          sink.on_checkpoint({totals(), settled_time});
                        });
  }

  void advance() {
    try {
      damaged_records.check(unreadable_samples_ + unreadable_others_);
      record_ = records_.next();
    } catch (const PastLimit& excess) {
      record_.reset();
      stopped_by_limit_ = excess.what();
    } catch (const Malformed& damage) {
      record_.reset();
      broken_by_ = damage.what();
    }
  }

  void take_sample(const Record& record, Sink& sink) {
    try {
      SampleLayout& layout = layout_of(record);
      Sample& sample = parse_sample(layout, record, samples_, &data_sources_);
      if (layout.presumes_exact_ip) {
        layout.presumes_exact_ip = !has(sample, AT_IP_ROLE);
        if (layout.presumes_exact_ip) sample.flags |= AT_IP_ACCESSES;
      }
    } catch (const Malformed&) {
      ++unreadable_samples_;
    }
    if (samples_.size() == batch_size) flush(sink);
  }

  SampleLayout& layout_of(const Record& sample) {
    // Where a sample begins with its event's id, that is mostly the last one's.
    const bool begins_with_id =
        (header_.events()[0].attr.sample_type & PERF_SAMPLE_IDENTIFIER) != 0;
    const u64 id = begins_with_id ? ByteReader(sample.body).read<u64>() : 0;
    if (id == 0 || id != last_id_) {
      last_event_ = header_.event_of(sample);
      last_id_ = id;
      while (layouts_.size() <= last_event_)
        layouts_.push_back(header_.layout_of(static_cast<u16>(layouts_.size())));
    }
    return layouts_[last_event_];
  }

  void handle(const Record& record, Sink& sink) {
    if (record.type == PERF_RECORD_SAMPLE) {
      take_sample(record, sink);
    } else if (record.type < first_user_record) {
      handle_side_record(record, sink);
    } else if (record.type == finished_round) {
      if (thread_files_) return;
      // perf has now emptied every ring once more, so nothing older than the last round remains.
      spe_.end_round(spe_output(sink));
      flush(sink);
      const u64 settled = std::exchange(latest_of_last_round_, latest_time_);
      sink.on_checkpoint({totals(), std::min(settled, spe_.settled_time())});
    } else if (record.type == auxtrace && spe_.is_present()) {
      read_spe_chunk(record, sink);
    } else if (record.type == auxtrace) {
      has_trace_data_ = true;
    } else {
      last_id_ = 0;
      header_.absorb(record);
      spe_.absorb_user_record(record);
    }
  }

  SpeTrace::Output spe_output(Sink& sink) {
    return {samples_, [this, &sink] { flush(sink); }};
  }

  void read_spe_chunk(const Record& record, Sink& sink) {
    spe_.begin_chunk(record);
    const SpeTrace::Output output = spe_output(sink);
    Bytes part;
    do {
      part = records_.next_payload();
      spe_.add_data(part, output);
    } while (!part.empty());
  }

  void handle_side_record(const Record& record, Sink& sink) {
    const perf_event_attr& attr = header_.events()[header_.event_of(record)].attr;
    const auto time = time_of(attr, record);
    losses_.count(record, time);
    spe_.absorb_kernel_record(attr, record);
    auto event = parse_process_event(record);
    if (!event) return;
    // Without a time, its place among the samples must do.
    if (!time) flush(sink);
    event->time = time.value_or(latest_time_);
    if (event->kind == ProcessEvent::Kind::mapping && event->build_id.empty()) {
      event->build_id = header_.build_id_of(event->name);
    }
    spe_.apply(*event);
    sink.on_process_event(*event);
  }

  void flush(Sink& sink) {
    if (samples_.empty()) return;
    const SampleBatch batch = samples_.batch();
    u64 latest = latest_time_;
    for (const Sample* sample : batch) latest = std::max(latest, sample->time);
    latest_time_ = latest;
    kept_ += batch.size();
    sink.on_samples(batch);
    samples_.clear();
  }

  [[nodiscard]] Totals totals() const {
    Totals totals;
    totals.filtered = losses_.filtered() + spe_.filtered();
    totals.kept = kept_;
    totals.lost = losses_.lost() + unreadable_samples_ + spe_.lost();
    totals.throttled_ns = losses_.throttled_ns();
    return totals;
  }

  [[nodiscard]] Outcome outcome() const {
    Outcome outcome{.totals = totals()};
    const auto warn = [&](std::string_view what) {
      outcome.warnings.push_back(fmt::format("{} {}", input_.name(), what));
    };
    if (const auto& excess = header_.excess())
      warn(fmt::format("is {}; that section is left out", *excess));
    if (stopped_by_limit_) {
      warn(fmt::format("is {} near byte {}; it is read up to there", *stopped_by_limit_,
                       input_.position()));
    } else if (broken_by_) {
      warn(fmt::format("is cut short or damaged near byte {} ({}); it is read up to there",
                       input_.position(), *broken_by_));
    } else if (header_.is_unfinished()) {
      warn("is cut short, or perf did not finish it; it is read to its last whole record");
    }
    if (const u64 unreadable = unreadable_samples_ + unreadable_others_; unreadable != 0) {
      warn(fmt::format("has {} damaged records, which are left out", unreadable));
    }
    if (thread_files_)
      std::ranges::copy(thread_files_->warnings(), std::back_inserter(outcome.warnings));
    outcome.complete = outcome.warnings.empty() && !spe_.is_damaged();
    for (const std::string& warning : spe_.warnings()) warn(warning);
    if (has_trace_data_) warn("also holds hardware trace data, which addrtop does not decode");
    return outcome;
  }

  InputFile& input_;
  Header header_;
  RecordStream records_;
  SpeTrace spe_{header_};
  std::optional<ThreadFiles> thread_files_;
  std::optional<Record> record_;
  RunInfo info_;
  std::vector<SampleLayout> layouts_;
  u64 last_id_ = 0;
  u16 last_event_ = 0;
  SampleBuffer samples_;
  DataSourceCache data_sources_;
  LossTally losses_;
  u64 kept_ = 0;
  u64 unreadable_samples_ = 0;
  u64 unreadable_others_ = 0;
  u64 latest_time_ = 0;
  u64 latest_of_last_round_ = 0;
  bool has_trace_data_ = false;
  std::optional<std::string> broken_by_;
  std::optional<std::string> stopped_by_limit_;
};

}  // namespace

std::unique_ptr<FileReader> open(InputFile& input) { return std::make_unique<Reader>(input); }

}  // namespace addrtop::perf
