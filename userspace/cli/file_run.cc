#include "cli/file_run.h"

#include <fmt/format.h>

#include "binary/binary_cache.h"
#include "cli/messages.h"
#include "flow/processor_trace.h"
#include "formats/job_folder.h"
#include "pipeline/file_origin.h"
#include "sources/source.h"
#include "system/privileges.h"

namespace addrtop::cli {
namespace {

class ReadProgress final : public Stage {
 public:
  ReadProgress(const InputFile& input, bool wanted, Sink& next)
      : Stage(next), input_(input), line_(wanted) {}

  void on_samples(SampleBatch batch) override {
    show();
    Stage::on_samples(batch);
  }

  // Shards may have all the samples.
  void on_checkpoint(const Checkpoint& checkpoint) override {
    show();
    Stage::on_checkpoint(checkpoint);
  }

 private:
  void show() {
    if (!line_.is_due()) return;
    const auto size = input_.size();
    const std::string done =
        size ? fmt::format("{}%", 100 * input_.position() / *size) : format_size(input_.position());
    ProgressLine::show(fmt::format("read {} of {}", done, input_.name()));
  }

  const InputFile& input_;
  ProgressLine line_;
};

TraceReading trace_reading_for(const InputFile& input, const BranchRequest& branches) {
  const auto make_decoder = [&input](const perf::Header& header) {
    return flow::decode_processor_trace(
        header, [origin = FileOrigin(input, header.run_info())](ProcessEvent& event) mutable {
          if (origin.can_identify(event)) origin.identify(event);
        });
  };
  return {make_decoder, branches.prefers_trace};
}

void ask_for_lead_up(u64 count, const std::string& name, ExtraState& extra) {
  if (!extra.has_branch_stacks() || extra.is_of_trace) {
    throw usage_error(
        fmt::format("--lead-up needs samples that have branches before them, and {} has none",
                    name),
        "record with --lead-up, or with perf's --aux-sample or -b; --branches reads a whole trace");
  }
  if ((extra.branches & PERF_SAMPLE_BRANCH_ANY) == 0) {
    throw usage_error(
        fmt::format("--lead-up needs every kind of branch, and {} has only some", name),
        "drop --lead-up to see them as they are, or record with -b");
  }
  if (extra.lead_up_work == LeadUpWork::none)
    extra.lead_up_work = extra.lead_up != 0 ? LeadUpWork::shorten : LeadUpWork::align;
  extra.lead_up = count;
}

// A job's folder stands for a file only if it has just one.
std::string only_file_at(const std::string& path) {
  const auto files = path == "-" ? std::vector<std::string>{} : recordings_of_job(path);
  if (files.empty()) return path;
  if (files.size() == 1) return files[0];
  throw usage_error(fmt::format("{} holds the files of {} ranks, and only 'report' reads several",
                                path, files.size()),
                    "name one of them, as in: -i " + files[0]);
}

}  // namespace

FileRun::FileRun(const std::string& path, const FilterRequest& filter,
                 const BranchRequest& branches)
    : input_(only_file_at(path)),
      reader_(open_reader(input_, ip_traits_of_source, trace_reading_for(input_, branches))),
      info_(reader_->info()),
      filter_(filter, info_) {
  info_.filters.insert(info_.filters.end(), filter_.descriptions().begin(),
                       filter_.descriptions().end());
  if (branches.lead_up != 0) ask_for_lead_up(branches.lead_up, name(), info_.extra);
  if (path != "-") binary_cache::look_beside(is_job_folder(path) ? input_.name() : path);
  reader_->pass_embedded_files_to([this](Bytes piece) { embedded_.take(piece); });
}

void FileRun::require(const Grouping& wanted) const {
  if (!info_.aggregated) return;
  const Grouping& stored = *info_.aggregated;
  const auto lacks = [&](std::string_view what) {
    return usage_error(
        fmt::format("{} holds counts by {}, and cannot {}", name(), join_names(stored.keys), what),
        "keep to those keys, or record again with others, or without --by");
  };
  for (const Field key : wanted.keys) {
    if (stored.can_answer(key, wanted)) continue;
    throw lacks(
        fmt::format("be grouped by {}{}", name_of(key), stored.has(key) ? " at that size" : ""));
  }
  if (filter_.threshold().enabled != 0) throw lacks("be filtered by latency");
  for (const Field field : filter_.fields()) {
    // A row spans times and latencies, so a bound on either could cut through it.
    if (field == Field::time || !stored.can_answer(field, wanted)) {
      throw lacks(fmt::format("be filtered by {}", name_of(field)));
    }
  }
}

Outcome FileRun::read(Sink& sink, bool sink_needs_order, ProcessTable& processes,
                      bool shows_progress, const SinkShards& shards) {
  Pipeline pipeline(supply(), {.order = sink_needs_order}, processes, sink);
  if (pipeline.is_empty()) reader_->share_samples_among(shards);
  read_into(pipeline.entry(), shows_progress);
  return pipeline.outcome();
}

void FileRun::read_into(Sink& entry, bool shows_progress) {
  raise_descriptor_limit();
  ReadProgress progress(input_, shows_progress, entry);
  reader_->read(progress);
}

}  // namespace addrtop::cli
