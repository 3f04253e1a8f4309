#include <fmt/format.h>

#include <deque>

#include "formats/file_reader.h"
#include "formats/read_limits.h"
#include "formats/recording/layout.h"
#include "formats/recording/metadata.h"
#include "formats/recording/missing_roles.h"
#include "formats/recording/sample_chunk.h"
#include "formats/workers.h"
#include "model/error.h"

namespace addrtop::recording {
namespace {

// Beyond the first the one thread that ranks is the limit, and beyond the second the one that
// reads.
constexpr unsigned most_decoding_threads = 3;
constexpr unsigned most_sharing_threads = 7;
// A thread is not worth it for less, and more would take too much memory several times over.
constexpr std::size_t least_parallel_payload = std::size_t{4} << 10;
constexpr std::size_t most_payload_ahead = std::size_t{4} << 20;
constexpr std::size_t most_chunks_ahead = 256;

constexpr ReadLimit payload_size{max_chunk_size, "for a chunk", ReadLimit::Unit::bytes};

struct Chunk {
  ChunkKind kind;
  Bytes payload;
};

// A chunk that was read ahead. Its samples are being decoded meanwhile.
struct PendingChunk {
  ChunkKind kind;
  std::vector<std::byte> payload;
  u64 end_position;
  std::unique_ptr<SampleChunkDecoder> decoder{};
  std::future<void> decoding{};  // not valid if it is left until the chunk's turn
};

class Reader final : public FileReader {
 public:
  Reader(InputFile& input, IpTraitsOfSource ip_traits) : input_(input) {
    const auto header = ByteReader(input.peek(sizeof(FileHeader))).read<FileHeader>();
    if (header.version != ~header.inverted_version) throw Malformed("its version is unreadable");
    if (header.version > format_version) {
      throw failure(fmt::format("{} has format version {}, and this addrtop reads up to {}",
                                input.name(), header.version, format_version),
                    "read it with a newer addrtop");
    }
    input.skip(sizeof header);
    const auto first = next_chunk();
    if (first_excess_) throw PastLimit(*first_excess_);
    if (!first || first->kind != ChunkKind::info) throw Malformed("its description is missing");
    Description description = decode_info(first->payload);
    info_ = std::move(description.info);
    if (!description.has_ip_roles)
      missing_roles_.emplace(info_, ip_traits != nullptr ? ip_traits(info_) : 0);
  }

  [[nodiscard]] const RunInfo& info() const override { return info_; }

  void read(Sink& sink) override try {
    const unsigned most_threads =
        shares_.of_this_thread ? most_sharing_threads : most_decoding_threads;
    decoding_threads_ = std::clamp(std::thread::hardware_concurrency(), 1U, most_threads + 1) - 1;
    workers_.emplace(decoding_threads_);
    for (read_ahead(); !pending_.empty(); read_ahead()) {
      PendingChunk& chunk = pending_.front();
      try {
        deliver(chunk, sink);
      } catch (const PastLimit& excess) {
        note_excess(excess);
      } catch (const Malformed&) {
        note_damage(chunk.end_position);
      }
      payload_ahead_ -= chunk.payload.size();
      if (chunk.decoder) {
        idle_decoders_.push_back(std::move(chunk.decoder));
        --busy_decoders_;
      }
      pending_.pop_front();
    }
    sink.on_end(outcome());
  } catch (...) {
    workers_.reset();  // their jobs must not outlive the sinks
    throw;
  }

  void share_samples_among(const SinkShards& sinks) override { shares_ = sinks; }

  void pass_embedded_files_to(const std::function<void(Bytes)>& take) override {
    take_embedded_ = take;
  }

 private:
  // One whose samples are in use, one for each thread, and one for whichever is done first. Shared
  // chunks take this thread as long as the others, which need work meanwhile.
  [[nodiscard]] unsigned most_busy_decoders() const {
    return decoding_threads_ == 0 ? 1 : (shares_.of_this_thread ? 2 : 1) * decoding_threads_ + 2;
  }

  // A pipe is not read ahead, since what has come would then wait for what has not.
  [[nodiscard]] bool has_room_ahead() const {
    return input_.size() && busy_decoders_ < most_busy_decoders() &&
           payload_ahead_ < most_payload_ahead && pending_.size() < most_chunks_ahead;
  }

  void read_ahead() {
    while (pending_.empty() || has_room_ahead()) {
      const auto chunk = next_chunk();
      if (!chunk) return;
      PendingChunk& pending = pending_.emplace_back(PendingChunk{
          chunk->kind, {chunk->payload.begin(), chunk->payload.end()}, input_.position()});
      payload_ahead_ += pending.payload.size();
      if (pending.kind == ChunkKind::samples) start_decoding(pending);
    }
  }

  void start_decoding(PendingChunk& chunk) {
    if (idle_decoders_.empty())
      idle_decoders_.push_back(std::make_unique<SampleChunkDecoder>(shares_.unread_fields));
    chunk.decoder = std::move(idle_decoders_.back());
    idle_decoders_.pop_back();
    ++busy_decoders_;
    if (!input_.size() || chunk.payload.size() < least_parallel_payload) return;
    chunk.decoding = workers_->start(std::packaged_task<void()>([this, &chunk] {
      chunk.decoder->open(chunk.payload);
      // Counts could be past their limit, and only the chunk's turn tells.
      if (Sink* sink =
              shares_.of_this_thread && !info_.aggregated ? shares_.of_this_thread() : nullptr)
        pass_on_samples(*chunk.decoder, *sink);
    }));
  }

  // A decoder gives each sample once.
  void pass_on_samples(SampleChunkDecoder& decoder, Sink& sink) const {
    for (std::span<Sample* const> batch; !(batch = decoder.next_batch()).empty();) {
      if (missing_roles_) missing_roles_->add_to(batch);
      sink.on_samples(batch);
    }
  }

  // Passes over whatever is not a whole, intact chunk.
  std::optional<Chunk> next_chunk() {
    for (Bytes bytes; (bytes = input_.peek(sizeof(ChunkHeader))).size() >= sizeof(ChunkHeader);) {
      const auto header = ByteReader(bytes).read<ChunkHeader>();
      if (is_intact(header)) {
        if (skips_oversized(header)) continue;
        const std::size_t size = sizeof header + header.size;
        bytes = input_.peek(size);
        if (bytes.size() < size) return {};
        const Bytes payload = bytes.subspan(sizeof header, header.size);
        const bool intact = header_for(header.kind, payload) == header;
        if (!intact) note_damage(input_.position());
        input_.skip(size);
        if (intact) return Chunk{header.kind, payload};
      } else {
        note_damage(input_.position());
        // The last bytes may be the start of a magic number.
        input_.skip(
            std::min(as_text(bytes).find(chunk_magic, 1), bytes.size() - chunk_magic.size()));
      }
    }
    return {};
  }

  bool skips_oversized(const ChunkHeader& header) {
    try {
      payload_size.check(header.size);
      return false;
    } catch (const PastLimit& excess) {
      note_excess(excess);
      input_.skip(sizeof header + header.size);
      return true;
    }
  }

  void deliver(PendingChunk& chunk, Sink& sink) {
    switch (chunk.kind) {
      case ChunkKind::samples:
        chunk.decoding.valid() ? workers_->finish(chunk.decoding)
                               : chunk.decoder->open(chunk.payload);
        counted_samples.add(kept_, chunk.decoder->represented());
        pass_on_samples(*chunk.decoder, sink);
        break;
      case ChunkKind::process_events:
        for (ByteReader in(decompressor_.decompress(chunk.payload, max_chunk_size)); !in.empty();) {
          if (const auto event = decode_process_event(in.sized())) sink.on_process_event(*event);
        }
        break;
      case ChunkKind::checkpoint:
      case ChunkKind::end: {
        const Checkpoint checkpoint = decode_checkpoint(chunk.payload);
        recorded_ = checkpoint.totals;
        if (chunk.kind == ChunkKind::end) ended_ = true;
        sink.on_checkpoint({totals(), checkpoint.settled_time});
        break;
      }
      case ChunkKind::warning: warnings_.emplace_back(as_text(chunk.payload)); break;
      case ChunkKind::embedded_file:
        if (take_embedded_) take_embedded_(chunk.payload);
        break;
      default: break;  // a later version's
    }
  }

  void note_damage(u64 position) {
    first_damage_ = std::min(position, first_damage_.value_or(position));
  }

  void note_excess(const PastLimit& excess) {
    if (!first_excess_) first_excess_ = excess.what();
  }

  [[nodiscard]] Totals totals() const {
    Totals totals = recorded_;
    totals.kept = kept_;
    return totals;
  }

  [[nodiscard]] Outcome outcome() const {
    Outcome outcome{.totals = totals()};
    // Samples that were kept, but that the file does not yield, are lost.
    if (recorded_.kept > kept_) outcome.totals.lost += recorded_.kept - kept_;
    if (first_excess_) {
      outcome.warnings.push_back(
          fmt::format("{} is {}; such chunks are left out", input_.name(), *first_excess_));
    }
    if (first_damage_) {
      outcome.warnings.push_back(
          fmt::format("{} is damaged near byte {}; the damaged chunks are left out", input_.name(),
                      *first_damage_));
    } else if (ended_ && !first_excess_ && recorded_.kept != kept_) {
      outcome.warnings.push_back(
          fmt::format("{} does not hold the samples it counts", input_.name()));
    }
    if (!ended_) {
      outcome.warnings.push_back(
          fmt::format("{} is cut short, or still being written; it is read to its last whole chunk",
                      input_.name()));
    }
    outcome.complete = outcome.warnings.empty();
    outcome.warnings.insert(outcome.warnings.end(), warnings_.begin(), warnings_.end());
    return outcome;
  }

  InputFile& input_;
  RunInfo info_;
  std::optional<MissingRoles> missing_roles_;
  SinkShards shares_;
  unsigned decoding_threads_ = 0;
  std::vector<std::unique_ptr<SampleChunkDecoder>> idle_decoders_;
  unsigned busy_decoders_ = 0;
  std::deque<PendingChunk> pending_;
  std::size_t payload_ahead_ = 0;
  Decompressor decompressor_;
  std::function<void(Bytes)> take_embedded_;
  Totals recorded_;
  std::vector<std::string> warnings_;  // those of the run itself
  u64 kept_ = 0;
  bool ended_ = false;
  std::optional<u64> first_damage_;
  std::optional<std::string> first_excess_;
  std::optional<Workers> workers_;  // last, so that its jobs end before their chunks go
};

}  // namespace

std::unique_ptr<FileReader> open(InputFile& input, IpTraitsOfSource ip_traits) {
  return std::make_unique<Reader>(input, ip_traits);
}

}  // namespace addrtop::recording
