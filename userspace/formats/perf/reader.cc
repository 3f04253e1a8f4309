#include <fmt/format.h>

#include "formats/file_reader.h"
#include "formats/input_file.h"
#include "formats/perf/header.h"
#include "formats/perf/record_stream.h"
#include "formats/perf/spe_trace.h"
#include "formats/perf/thread_files.h"
#include "formats/perf/traced_events.h"
#include "formats/read_limits.h"

namespace addrtop::perf {
namespace {

constexpr std::size_t batch_size = 1024;
constexpr std::size_t max_early_records = 1024;
constexpr u64 usual_lead_up = 32;
// Each costs an exception, and a few compressed bytes can hold millions.
constexpr ReadLimit damaged_records{u64{1} << 18, "damaged records"};

class Reader final : public FileReader {
 public:
  Reader(InputFile& input, const TraceReading& trace)
      : input_(input), header_(input), records_(input, header_.data_end()) {
    // In pipe mode the header is made of records, which come before the kernel's first.
    for (advance(); record_ && (is_of_header(*record_) || may_precede_header(*record_));
         advance()) {
      if (is_of_header(*record_)) {
        header_.absorb(*record_);
      } else {
        early_records_.push_back({*record_, {record_->body.begin(), record_->body.end()}});
      }
    }
    if (header_.events().empty() && stopped_by_limit_) throw PastLimit(*stopped_by_limit_);
    if (header_.events().empty()) throw Malformed("it names no event");
    if (header_.has_thread_files()) thread_files_.emplace(input.name(), header_);
    info_ = header_.run_info();
    open_spe();
    if (const auto tracer = tracing_event(header_); tracer && trace.make_decoder)
      open_trace(*tracer, trace);
    if (aux_) aux_->describe(info_);
  }

  [[nodiscard]] const RunInfo& info() const override { return info_; }

  void read(Sink& sink) override {
    for (auto& [record, body] : early_records_) {
      record.body = body;
      take(record, sink);
    }
    for (; record_; advance()) {
      if (!take(*record_, sink)) break;
      records_.take_samples([&](const Record& sample) { take_sample(sample, sink); });
    }
    if (thread_files_ && !stopped_by_limit_) read_thread_files(sink);
    if (aux_) aux_->finish(aux_output(sink));
    flush(sink);
    sink.on_end(outcome());
  }

 private:
  static bool is_of_header(const Record& record) {
    return record.type >= first_user_record && record.type != auxtrace;
  }

  // simpleperf names no PMU, and describes its trace only after the kernel's mappings.
  [[nodiscard]] bool may_precede_header(const Record& record) const {
    return record.type != PERF_RECORD_SAMPLE && record.type != auxtrace &&
           early_records_.size() < max_early_records && header_.aux_info().kind == AuxInfo::none &&
           std::ranges::any_of(header_.events(), [this](const Event& event) {
             return event.attr.type >= PERF_TYPE_MAX && header_.pmu_of(event).empty();
           });
  }

  void open_spe() {
    if (!aux_ && header_.aux_info().kind == AuxInfo::arm_spe)
      aux_ = std::make_unique<SpeTrace>(header_);
  }

  // The millions of a trace's branches would bury the file's samples, so only one of the two is
  // read.
  void open_trace(u16 tracer, const TraceReading& trace) {
    if (samples_carry_trace(header_)) return open_sampled_trace(tracer);
    if (!has_samples_beside(header_, tracer) ||
        (trace.is_preferred && !info_.extra.has_branch_stacks())) {
      aux_ = trace.make_decoder(header_);
    } else if (!info_.extra.has_branch_stacks()) {
      remark_on_trace_ =
          "also holds a processor trace, which report and trace read with --branches";
    }
  }

  void open_sampled_trace(u16 tracer) {
    ExtraState& extra = info_.extra;
    if (header_.aux_info().kind != AuxInfo::intel_pt || extra.branches != 0) return;
    extra.sampled_trace = pt_setup_of(header_, tracer);
    if (!extra.sampled_trace.has_branches()) return;
    extra.lead_up = usual_lead_up;
    extra.lead_up_work = LeadUpWork::decode;
    extra.branches = PERF_SAMPLE_BRANCH_ANY;
  }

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
                        [&](u64 settled_time) { settle(settled_time, sink); });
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
    if (info_.extra.is_of_trace) return;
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
      while (layouts_.size() <= last_event_) {
        layouts_.push_back(header_.layout_of(static_cast<u16>(layouts_.size())));
        layouts_.back().keeps_trace = info_.extra.lead_up_work == LeadUpWork::decode;
      }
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
      const u64 decoded_until = aux_ ? aux_->end_round(aux_output(sink)) : end_of_time;
      flush(sink);
      settle(std::min(std::exchange(latest_of_last_round_, latest_time_), decoded_until), sink);
    } else if (record.type == auxtrace && aux_) {
      read_aux_chunk(record, sink);
    } else if (record.type == auxtrace) {
      has_unread_trace_ = true;
    } else {
      last_id_ = 0;
      header_.absorb(record);
      open_spe();
    }
  }

  void settle(u64 time, Sink& sink) {
    flush(sink);
    sink.on_checkpoint({totals(), time});
  }

  AuxDecoder::Output aux_output(Sink& sink) {
    return {samples_, [this, &sink] { flush(sink); },
            [this, &sink](u64 time) { settle(time, sink); }};
  }

  void read_aux_chunk(const Record& record, Sink& sink) {
    aux_->begin_chunk(ByteReader(record.body).read<AuxChunk>());
    const AuxDecoder::Output output = aux_output(sink);
    Bytes part;
    do {
      part = records_.next_payload();
      aux_->add_data(part, output);
    } while (!part.empty());
  }

  void handle_side_record(const Record& record, Sink& sink) {
    const perf_event_attr& attr = header_.events()[header_.event_of(record)].attr;
    const auto time = time_of(attr, record);
    losses_.count(record, time);
    if (aux_) aux_->absorb(attr, record);
    auto event = parse_process_event(record);
    if (!event) return;
    // Without a time, its place among the samples must do.
    if (!time) flush(sink);
    event->time = time.value_or(latest_time_);
    if (event->kind == ProcessEvent::Kind::mapping && event->build_id.empty()) {
      event->build_id = header_.build_id_of(event->name);
    }
    if (aux_) aux_->apply(*event);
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
    Totals totals = aux_ ? aux_->totals() : Totals{};
    totals.filtered += losses_.filtered();
    totals.kept = kept_;
    totals.lost += losses_.lost() + unreadable_samples_;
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
    outcome.complete = outcome.warnings.empty() && !(aux_ && aux_->is_damaged());
    if (aux_) std::ranges::for_each(aux_->warnings(), warn);
    if (has_unread_trace_) warn(remark_on_trace_);
    if (!info_.extra.sampled_trace.has_branches())
      warn("has a trace in its samples, but one without branches: it was recorded with branch=0");
    return outcome;
  }

  InputFile& input_;
  Header header_;
  RecordStream records_;
  std::vector<std::pair<Record, std::vector<std::byte>>> early_records_;  // with their bodies
  std::unique_ptr<AuxDecoder> aux_;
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
  bool has_unread_trace_ = false;
  std::string_view remark_on_trace_ = "also holds hardware trace data, which is left out";
  std::optional<std::string> broken_by_;
  std::optional<std::string> stopped_by_limit_;
};

}  // namespace

std::unique_ptr<FileReader> open(InputFile& input, const TraceReading& trace) {
  return std::make_unique<Reader>(input, trace);
}

}  // namespace addrtop::perf
