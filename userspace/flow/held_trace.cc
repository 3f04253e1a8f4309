#include "flow/held_trace.h"

namespace addrtop::flow {
namespace {

constexpr ReadLimit notices_of_trace{u64{1} << 22, "notices of a processor trace"};

// Where the longest end of `earlier` starts with which `later` begins, apart from any padding.
std::optional<std::size_t> overlap_of(std::string_view earlier, std::string_view later) {
  constexpr std::size_t telling = 48;
  constexpr int most_tries = 64;
  if (later.size() < telling) return {};
  std::size_t start = 0;
  for (int tries = 0; tries < most_tries; ++tries, ++start) {
    start = earlier.find(later.substr(0, telling), start);
    if (start == std::string_view::npos) return {};
    const std::string_view end = earlier.substr(start);
    const auto same = static_cast<std::size_t>(
        std::mismatch(end.begin(), end.end(), later.begin(), later.end()).first - end.begin());
    if (end.size() - same < 8 && end.find_first_not_of('\0', same) == std::string_view::npos)
      return start;
  }
  return {};
}

}  // namespace

void HeldTrace::absorb(const perf_event_attr& attr, const perf::Record& record) {
  if (record.type != PERF_RECORD_AUX && record.type != PERF_RECORD_ITRACE_START) return;
  std::optional<perf::AuxNotice> notice;
  if (record.type == PERF_RECORD_AUX) notice = ByteReader(record.body).read<perf::AuxNotice>();
  const bool is_gap = notice && (notice->flags & PERF_AUX_FLAG_TRUNCATED) != 0;
  gaps_ += is_gap ? 1 : 0;
  if (notice && !is_gap && !rules_.restarts_after_each_notice) return;
  notices_of_trace.add(notice_count_, 1);
  const u64 time = perf::time_of(attr, record).value_or(0);
  const perf::RecordOrigin origin = perf::origin_of(attr, record);
  for (const auto& [is_cpu, id] : {std::pair{true, origin.cpu}, {false, origin.tid}}) {
    if (!id) continue;
    Notices& notices = notices_[{is_cpu, *id}];
    // Where notices are left out, only the first start is that of the piece.
    if (!notice && !rules_.restarts_after_each_notice && notices.latest_time != 0) continue;
    if (notice)
      notices.list.push_back({notice->position + notice->size, notice->flags, notices.latest_time});
    notices.latest_time = time;
  }
}

void HeldTrace::begin_chunk(const perf::AuxChunk& chunk) {
  const Owner owner =
      chunk.cpu != perf::AuxChunk::unset ? Owner{true, chunk.cpu} : Owner{false, chunk.tid};
  if (!runs_.contains(owner)) perf::aux_buffers.check(runs_.size() + 1);
  open_ = owner;
  std::vector<Run>& runs = runs_[owner];
  if (!runs.empty() && !rules_.is_of_snapshots) {
    Run& last = runs.back();
    last.bytes.resize(perf::without_padding(last.bytes.size(), chunk.position - last.position));
    if (last.position + last.bytes.size() == chunk.position) return;
  }
  runs.push_back({chunk.position});
  size_ += sizeof(Run);
}

void HeldTrace::add_data(Bytes bytes) {
  std::vector<std::byte>& held = runs_.at(open_).back().bytes;
  held.insert(held.end(), bytes.begin(), bytes.end());
  size_ += bytes.size();
}

void HeldTrace::join_snapshots(std::vector<Run>& runs) {
  std::vector<Run> joined;
  for (Run& run : runs) {
    const auto start = joined.empty()
                           ? std::nullopt
                           : overlap_of(as_text(joined.back().bytes), as_text(run.bytes));
    if (!start) {
      joined.push_back(std::move(run));
      continue;
    }
    std::vector<std::byte>& bytes = joined.back().bytes;
    bytes.resize(*start);
    bytes.insert(bytes.end(), run.bytes.begin(), run.bytes.end());
  }
  runs = std::move(joined);
}

void HeldTrace::cut(const Run& run, const std::vector<Notice>& notices,
                    std::vector<Piece>& pieces) const {
  // A snapshot's place among the notices is unknown, but it has their format.
  if (rules_.is_of_snapshots) {
    pieces.push_back({run.bytes, 0, notices.empty() ? 0 : notices.front().flags});
    return;
  }
  Bytes rest = run.bytes;
  u64 position = run.position;
  auto notice = std::ranges::upper_bound(notices, position, {}, &Notice::end);
  for (; notice != notices.end() && !rest.empty(); ++notice) {
    const Bytes piece = rest.first(std::min<u64>(rest.size(), notice->end - position));
    if (!piece.empty()) pieces.push_back({piece, notice->earliest_time, notice->flags});
    rest = rest.subspan(piece.size());
    position += piece.size();
  }
  const bool is_padding =
      rest.size() < 8 && as_text(rest).find_first_not_of('\0') == std::string_view::npos;
  if (!is_padding) pieces.push_back({rest, 0, notices.empty() ? 0 : notices.back().flags});
}

std::map<HeldTrace::Owner, std::vector<HeldTrace::Piece>> HeldTrace::pieces() {
  std::map<Owner, std::vector<Piece>> all;
  for (auto& [owner, runs] : runs_) {
    if (rules_.is_of_snapshots) join_snapshots(runs);
    std::vector<Notice>& notices = notices_[owner].list;
    std::ranges::stable_sort(notices, {}, &Notice::end);
    for (const Run& run : runs) cut(run, notices, all[owner]);
  }
  return all;
}

void HeldTrace::clear() {
  const auto open = runs_.find(open_);
  const u64 position =
      open == runs_.end() ? 0 : open->second.back().position + open->second.back().bytes.size();
  runs_.clear();
  runs_[open_].push_back({position});
  size_ = 0;
}

}  // namespace addrtop::flow
