#include "formats/perf/thread_files.h"

#include <filesystem>
#include <list>

#include "formats/perf/record_stream.h"
#include "model/clock.h"
#include "model/error.h"

namespace addrtop::perf {

// A file is read twice. The first time tells, for each block of records, the earliest time from
// there on.
class ThreadFiles::File {
 public:
  File(const std::string& path, const Header& header) : input_(path) {
    RecordStream records(input_, {});
    try {
      while (const auto record = records.next()) {
        if (records_left_++ % block_records == 0) earliest_.push_back(end_of_time);
        earliest_.back() = std::min(earliest_.back(), time_in(*record, header));
      }
    } catch (const Malformed& damage) {
      warning_ = fmt::format("{} is cut short or damaged near byte {} ({}); it is read up to there",
                             path, input_.position(), damage.what());
    }
    for (std::size_t block = earliest_.size(); block > 1; --block)
      earliest_[block - 2] = std::min(earliest_[block - 2], earliest_[block - 1]);
    input_.seek(0);
  }

  [[nodiscard]] bool is_done() const { return records_left_ == 0; }
  [[nodiscard]] u64 earliest_left() const { return is_done() ? end_of_time : earliest_[block_]; }
  [[nodiscard]] const std::string& warning() const { return warning_; }

  // Returns false if `take` did.
  bool read_block(const std::function<bool(const Record&)>& take) {
    ++block_;
    for (u64 count = 0; count < block_records && !is_done(); ++count) {
      const std::optional<Record> record = next();
      if (record && !take(*record)) return false;
    }
    return true;
  }

 private:
  static constexpr u64 block_records = 512;

  // The reader counts a damaged record when it gets to it.
  static u64 time_in(const Record& record, const Header& header) try {
    if (record.type >= first_user_record) return end_of_time;
    const u64 time = time_of(header.events()[header.event_of(record)].attr, record).value_or(0);
    return time != 0 ? time : end_of_time;
  } catch (const Malformed&) {
    return end_of_time;
  }

  std::optional<Record> next() {
    try {
      if (auto record = records_.next()) {
        --records_left_;
        return record;
      }
    } catch (const Malformed&) {
      // The first reading got further, so the warning below covers this too.
    }
    warning_ = input_.name() + " changed while it was read";
    records_left_ = 0;
    return {};
  }

  InputFile input_;
  RecordStream records_{input_, {}};
  std::vector<u64> earliest_;
  std::size_t block_ = 0;
  u64 records_left_ = 0;
  std::string warning_;
};

ThreadFiles::ThreadFiles(const std::string& header_path, const Header& header) : header_(header) {
  constexpr std::size_t most_threads = 8192;
  constexpr std::size_t longest_gap = 64;
  std::size_t next = 0;
  for (std::size_t number = 0; number < std::min(next + longest_gap, most_threads); ++number) {
    std::string path = fmt::format("{}.{}", header_path, number);
    if (std::error_code missing; !std::filesystem::is_regular_file(path, missing)) continue;
    if (number != next)
      warnings_.push_back(fmt::format("{}.{} is missing, with its samples", header_path, next));
    paths_.push_back(std::move(path));
    next = number + 1;
  }
  if (paths_.empty()) {
    throw failure(
        header_path + " is only the header of a 'perf record --threads' folder, and has no samples",
        "name the folder, with data.0 and the other files in it");
  }
}

void ThreadFiles::read(const std::function<bool(const Record&)>& take,
                       const std::function<void(u64)>& settle) {
  std::list<File> files;
  for (const std::string& path : paths_) files.emplace_back(path, header_);
  while (true) {
    File& next = *std::ranges::min_element(files, {}, [](const File& file) {
      return std::pair(file.is_done(), file.earliest_left());
    });
    if (next.is_done()) break;
    if (next.earliest_left() != end_of_time) settle(next.earliest_left() - 1);
    if (!next.read_block(take)) break;
  }
  for (const File& file : files) {
    if (!file.warning().empty()) warnings_.push_back(file.warning());
  }
}

}  // namespace addrtop::perf
