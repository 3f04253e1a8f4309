#include "symbols/perf_map.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <charconv>

#include "binary/mapped_file.h"
#include "model/clock.h"
#include "model/text.h"
#include "system/invoking_user.h"
#include "system/procfs.h"

namespace addrtop {
namespace {

constexpr std::size_t map_block_size = std::size_t{64} << 10;
constexpr u64 most_map_bytes_at_once = u64{256} << 20;
constexpr std::size_t longest_jit_name = 1024;
constexpr std::string_view line_ends = "\r\n";

u64 wall_time_of(const statx_timestamp& time) {
  return static_cast<u64>(time.tv_sec) * ns_per_second + time.tv_nsec;
}

// It must be followed by white space.
std::optional<u64> take_hex(std::string_view& text) {
  if (text.starts_with("0x") || text.starts_with("0X")) text.remove_prefix(2);
  u64 number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number, 16);
  if (error != std::errc() || end == text.end() || (*end != ' ' && *end != '\t')) return {};
  text = trim({end, text.end()});
  return number;
}

}  // namespace

bool maps_generated_code(const ProcessEvent& event) {
  return event.kind == ProcessEvent::Kind::mapping && (event.protection & PROT_EXEC) != 0 &&
         event.pid != kernel_pid && event.build_id.empty() && event.name != "[vdso]" &&
         event.name != "[vsyscall]" && event.name != "[uprobes]" &&
         (!is_path_on_disk(event.name) || plain_path(event.name) != event.name);
}

std::optional<PerfMapPlace> PerfMapPlace::of_living(u32 pid) {
  PerfMapPlace place;
  place.root_ = open_root(pid);
  const auto own_pid = pid_in_own_namespace(pid);
  const auto owner = file_user_of(pid);
  const auto start = start_wall_time_of(pid);
  if (!place.root_ || !own_pid || !owner || !start) return {};
  std::tie(place.pid_, place.own_pid_, place.owner_, place.process_start_) =
      std::tuple{pid, *own_pid, *owner, *start};
  return place;
}

PerfMapPlace PerfMapPlace::of_gone(u32 pid, u64 earliest_start) {
  PerfMapPlace place;
  place.root_ = rings::UniqueFd(::open("/", O_PATH | O_CLOEXEC));
  std::tie(place.own_pid_, place.owner_, place.process_start_) =
      std::tuple{pid, invoking_uid().value_or(::geteuid()), earliest_start};
  return place;
}

rings::UniqueFd PerfMapPlace::open(u64 latest_birth) const {
  // A file's times come from a clock that moves in ticks.
  constexpr u64 tick = 20'000'000;
  auto file = open_regular_file(root_, fmt::format("/tmp/perf-{}.map", own_pid_), Links::refuse);
  struct statx status {};
  if (!file ||
      ::statx(file.get(), "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) != 0)
    return {};
  // A server may have dropped its privileges since we first looked.
  const bool is_its_own = status.stx_uid == owner_ || status.stx_uid == 0 ||
                          (pid_ != 0 && status.stx_uid == file_user_of(pid_));
  const u64 changed = wall_time_of(status.stx_ctime);
  const u64 born = (status.stx_mask & STATX_BTIME) != 0 ? wall_time_of(status.stx_btime) : changed;
  // By a hard link, anyone could pass off one of root's files as the map.
  if (!is_its_own || status.stx_nlink > 1) return {};
  if (changed + tick < process_start_ || born > latest_birth) return {};
  return file;
}

void PerfMapReader::restart(u64 since) {
  since_ = last_reading_ = since;
  current_ = {};
  ever_used_.clear();
}

bool PerfMapReader::continues(const rings::UniqueFd& file) const {
  std::string there(before_position_.size(), '\0');
  const ssize_t size =
      ::pread(file.get(), there.data(), there.size(), static_cast<off_t>(position_ - there.size()));
  return size == static_cast<ssize_t>(there.size()) && there == before_position_;
}

void PerfMapReader::read(const rings::UniqueFd& file, u64 time, bool writer_is_done,
                         std::vector<ProcessEvent>& events) {
  if (file && !continues(file)) {
    position_ = 0;
    before_position_.clear();
  }
  std::array<char, map_block_size> block;  // not cleared, since there is seldom anything to read
  for (const u64 limit = position_ + most_map_bytes_at_once; file && position_ < limit;) {
    const ssize_t size =
        ::pread(file.get(), block.data(), block.size(), static_cast<off_t>(position_));
    std::string_view text(block.data(), static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
    const bool is_last = text.size() < block.size();
    const std::size_t whole = text.find_last_of(line_ends) + 1;
    if (is_last ? !writer_is_done : whole != 0) text = text.substr(0, whole);
    if (text.empty()) break;
    for (const std::string_view line : split_at(text, line_ends)) add_line(line, time, events);
    position_ += text.size();
    before_position_ = text.substr(text.size() - std::min<std::size_t>(text.size(), 256));
  }
  last_reading_ = time;
  first_used_now_.clear();
}

// "START SIZE name", with both numbers in hex.
void PerfMapReader::add_line(std::string_view line, u64 time, std::vector<ProcessEvent>& events) {
  constexpr std::string_view byte_order_mark = "\ufeff";
  if (line.starts_with(byte_order_mark)) line.remove_prefix(byte_order_mark.size());
  line = trim(line);
  const auto start = take_hex(line);
  const auto size = start ? take_hex(line) : std::nullopt;
  if (!size || *size == 0 || *size > ~*start) return;
  const std::string_view name = line.substr(0, longest_jit_name);
  const u64 end = *start + *size;
  if (const auto* same = current_.find(*start);
      same != nullptr && same->start == *start && same->end == end && same->text == name) {
    return;
  }
  current_.add(*start, *size, name);
  // Just after the fork or the exec, which ends all earlier symbols.
  ProcessEvent event{.kind = ProcessEvent::Kind::symbol,
                     .time = since_ == 0 ? 0 : since_ + 1,
                     .pid = pid_,
                     .start = *start,
                     .length = *size};
  if (claim(*start, end)) {
    if (last_reading_ > event.time) unname_fresh_lines(event, events);
    event.time = std::max(event.time, last_reading_);
    events.push_back(event);
    event.time = std::max(event.time, time);
  } else {
    first_used_now_.emplace(*start, end);
  }
  event.name = name;
  events.push_back(std::move(event));
}

// A map may be written long after its code ran. So where two lines come in one reading, the earlier
// reading says nothing about which of them held before it.
void PerfMapReader::unname_fresh_lines(const ProcessEvent& rival,
                                       std::vector<ProcessEvent>& events) {
  auto line = first_used_now_.upper_bound(rival.start);
  if (line != first_used_now_.begin() && std::prev(line)->second > rival.start) --line;
  const u64 end = rival.start + rival.length;
  while (line != first_used_now_.end() && line->first < end) {
    const auto [line_start, line_end] = *line;
    line = first_used_now_.erase(line);
    if (line_start < rival.start) first_used_now_.emplace(line_start, rival.start);
    if (line_end > end) first_used_now_.emplace(end, line_end);
    ProcessEvent& nameless = events.emplace_back(rival);
    nameless.start = std::max(line_start, rival.start);
    nameless.length = std::min(line_end, end) - nameless.start;
  }
}

// Returns whether any of it was in use before.
bool PerfMapReader::claim(u64 start, u64 end) {
  auto first = ever_used_.upper_bound(start);
  if (first != ever_used_.begin() && std::prev(first)->second > start) --first;
  const auto last = ever_used_.lower_bound(end);
  const bool overlaps = first != last;
  if (overlaps) {
    start = std::min(start, first->first);
    end = std::max(end, std::prev(last)->second);
  }
  ever_used_.emplace_hint(ever_used_.erase(first, last), start, end);
  return overlaps;
}

}  // namespace addrtop
