// A recording that also holds the files from which its names come.
#include <set>

#include "binary/embedded_files.h"
#include "binary/file_witness.h"
#include "binary/split_files.h"
#include "export/exporters.h"
#include "formats/recording/writer.h"
#include "model/branch.h"

namespace addrtop {
namespace {

// The pipeline has checked the call chains that reach an exporter.
RunInfo with_checked_chains(RunInfo info) {
  info.extra.stored_chains = StoredChains::checked;
  return info;
}

// It asks for every name of each sample, and embeds each file that the answer takes. So a file
// stands before the first sample that needs it, and the archive can be read from a pipe.
class ArchiveExporter final : public Sink {
 public:
  explicit ArchiveExporter(const ExportJob& job)
      : processes_(job.processes),
        file_(nullptr, job.fd),
        writer_(with_checked_chains(job.info), file_) {}

  void on_samples(SampleBatch batch) override {
    for (const Sample* sample : batch) {
      const auto name_code = [&](u64 address) {
        static_cast<void>(processes_.frames(sample->pid, address));
      };
      for_each_instruction(*sample, name_code);
      for_each_branch(*sample, [&](const Branch& branch) {
        name_code(branch.from);
        name_code(branch.to);
      });
      static_cast<void>(processes_.name(Field::field, *sample));
      static_cast<void>(processes_.access_of(*sample));
    }
    writer_.on_samples(batch);
  }

  void on_process_event(const ProcessEvent& event) override { writer_.on_process_event(event); }
  void on_checkpoint(const Checkpoint& checkpoint) override { writer_.on_checkpoint(checkpoint); }

  void on_end(const Outcome& outcome) override {
    if (outcome.complete) return writer_.on_end(outcome);
    // The archive of a damaged file gets no end, so that it does not pass for a whole run.
    for (const std::string& warning : outcome.warnings)
      add_chunk(recording::ChunkKind::warning, std::as_bytes(std::span(warning)));
    writer_.on_checkpoint({outcome.totals, end_of_time});
    file_.finish();
  }

 private:
  void add_chunk(recording::ChunkKind kind, Bytes payload) {
    const recording::ChunkHeader header = recording::header_for(kind, payload);
    ByteWriter chunk;
    chunk.append(std::as_bytes(std::span(&header, 1)));
    chunk.append(payload);
    writer_.add_chunks(chunk.bytes());
  }

  void embed(const FoundFile& found) {
    const std::string name = EmbeddedFiles::name_for(found.identity.cache_key(), found.part);
    if (!names_.insert(name).second) return;
    EmbeddedFiles::pack(found.file, name, [this](Bytes piece) {
      add_chunk(recording::ChunkKind::embedded_file, piece);
    });
    // A layout may need a type from any unit, whether that has samples or not.
    find_split_files(found.file, found.identity.path, found.pid);
  }

  const ProcessTable& processes_;
  rings::FileWriter file_;
  recording::Writer writer_;
  std::set<std::string> names_;
  FileWitness witness_{[this](const FoundFile& found) { embed(found); }};
};

}  // namespace

constinit const ExportFormat archive_format{.name = "archive",
                                            .help = "a recording with its binaries",
                                            .usual_path = "addrtop.archive",
                                            .make = make_exporter<ArchiveExporter>};

}  // namespace addrtop
