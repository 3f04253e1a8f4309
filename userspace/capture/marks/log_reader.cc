#include "capture/marks/log_reader.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <filesystem>
#include <thread>

#include "model/clock.h"
#include "model/text.h"
#include "model/units.h"
#include "system/procfs.h"
#include "system/system_files.h"
#include "system/time_namespace.h"

namespace addrtop::marks {
namespace {

// How long a program goes on keeping history for a sampler that was killed.
constexpr u64 lease_time = 2 * ns_per_second;
constexpr u32 lookups_per_read = 1024;

bool links_to_log(const std::string& link) {
  std::error_code gone;
  return std::filesystem::read_symlink(link, gone).native().starts_with(mapping_name);
}

}  // namespace

std::vector<FoundLog> find_logs(u32 pid) {
  std::vector<FoundLog> logs;
  const std::string folder = fmt::format("/proc/{}/fd/", pid);
  for (const std::string& number : list_folder(folder)) {
    if (!links_to_log(folder + number)) continue;
    // Held and looked at again, since the number may by now mean a device.
    const rings::UniqueFd handle(::open((folder + number).c_str(), O_PATH | O_CLOEXEC));
    const std::string held = fmt::format("/proc/self/fd/{}", handle.get());
    struct stat status {};
    if (!links_to_log(held) || ::fstat(handle.get(), &status) != 0 || !S_ISREG(status.st_mode))
      continue;
    logs.push_back(
        {status.st_ino, rings::UniqueFd(::open(held.c_str(), O_RDWR | O_CLOEXEC | O_NONBLOCK))});
    if (logs.size() == 4) break;
  }
  return logs;
}

std::optional<LogReader> LogReader::open(const rings::UniqueFd& file, u32 pid, u64 run_start) {
  // Either a shorter file or a hole among huge pages would raise SIGBUS.
  const int seals = ::fcntl(file.get(), F_GET_SEALS);
  struct stat status {};
  struct statfs system {};
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(file.get(), &status) != 0 ||
      status.st_size < off_t{sizeof(Log)} || ::fstatfs(file.get(), &system) != 0 ||
      system.f_type != TMPFS_MAGIC) {
    return {};
  }
  try {
    rings::SharedMemory memory(file.get(), sizeof(Log), rings::SharedMemory::Access::read_write);
    if (memory.at<Log>()->identity.magic != magic) return {};
    return LogReader(std::move(memory), pid, run_start);
  } catch (const std::system_error&) {
    return {};
  }
}

LogReader::LogReader(rings::SharedMemory memory, u32 pid, u64 run_start)
    : memory_(std::move(memory)),
      pid_(pid),
      inner_pid_(log().identity.pid),
      time_shift_(clock_shifts_of(pid).monotonic),
      birth_(std::min(log().identity.birth - time_shift_, now())),
      lookups_left_(lookups_per_read) {
  log().sampler_pid = static_cast<u32>(::getpid());
  const u64 leased_at = now();
  renew_lease();
  lapses_ = log().lapses;
  const u64 head = log().head;
  if (lapses_ == 0 && head <= history_size) return;
  next_ = lapses_ == 0 ? head - history_size : head;
  if (birth_ >= run_start) lost_ = lapses_ == 0 ? next_ : 1;
  take_state(leased_at);
}

bool LogReader::is_of_another_process() const {
  return pid_in_own_namespace(pid_).value_or(inner_pid_) != inner_pid_;
}

void LogReader::renew_lease() { log().lease = now() + time_shift_ + lease_time; }

u64 LogReader::read(u64 clock_offset, Sink& sink) {
  const u64 leased_at = now();
  renew_lease();
  lookups_left_ = lookups_per_read;
  const u64 lapses = log().lapses;
  const u64 head = log().head;
  const u64 oldest = unfinished_.empty() ? next_ : unfinished_.front();
  if (lapses != lapses_ || head - oldest > history_size || head < next_) {
    const u64 waiting = head - std::min(head, next_);
    const u64 saved = lapses == lapses_ ? std::min(waiting, history_size) : 0;
    lost_ += std::clamp<u64>(waiting - saved + unfinished_.size(), 1, ~u32{0});
    lapses_ = lapses;
    next_ = head - saved;
    start_over();
    take_state(leased_at);
  }
  const auto is_taken = [this](u64 number) {
    const auto mark = log().history[number % history_size].read(number + 1);
    if (mark) take(*mark);
    return mark.has_value();
  };
  std::erase_if(unfinished_, is_taken);
  for (; next_ != head; ++next_) {
    if (!is_taken(next_)) unfinished_.push_back(next_);
  }

  // Whoever sorts them would keep one from the future for ever.
  const u64 present = now();
  for (ProcessEvent& event : events_) {
    event.time = std::clamp(event.time, birth_, present) + clock_offset;
    sink.on_process_event(event);
  }
  events_.clear();
  return std::exchange(lost_, 0);
}

// While there is no lease, the times in the state are rounded up, perhaps beyond `latest`.
void LogReader::take_state(u64 latest) {
  // The program has no fence between writing its state and looking at the lease.
  std::this_thread::sleep_for(std::chrono::microseconds(20));
  const u64 earliest = last_time_;
  for (const Slot& slot :
       std::span(log().state).first(std::min<u32>(log().state_used, state_size))) {
    auto mark = slot.read(slot.version);
    if (!mark || (mark->kind != Kind::region && mark->kind != Kind::range)) continue;
    mark->time = std::max(std::min(mark->time - time_shift_, latest), earliest) + time_shift_;
    take(*mark);
  }
}

// Any of the lost marks may have ended what we know, and no name is better than a wrong one.
void LogReader::start_over() {
  using Event = ProcessEvent::Kind;
  for (const u32 tid : in_regions_) emit({.kind = Event::region, .tid = tid}, last_time_);
  for (const u64 start : ranges_) emit({.kind = Event::range_ended, .start = start}, last_time_);
  in_regions_.clear();
  ranges_.clear();
  unfinished_.clear();
}

void LogReader::take(const Mark& mark) {
  using Event = ProcessEvent::Kind;
  const u64 time = mark.time - time_shift_;
  std::string name(mark.name.data(), ::strnlen(mark.name.data(), mark.name.size()));
  if (mark.kind == Kind::thread_ended) {
    tids_.erase(mark.tid);
  } else if (mark.kind == Kind::region) {
    const auto tid = outer_tid(mark.tid);
    if (!tid || (!name.empty() && in_regions_.size() > state_size)) {
      ++lost_;
      return;
    }
    if (name.empty()) {
      in_regions_.erase(*tid);
    } else {
      in_regions_.insert(*tid);
    }
    emit({.kind = Event::region, .tid = *tid, .name = std::move(name)}, time);
  } else if (mark.kind == Kind::range_ended) {
    ranges_.erase(mark.start);
    emit({.kind = Event::range_ended, .start = mark.start}, time);
  } else if (mark.kind == Kind::range && mark.length != 0 && ranges_.size() <= state_size) {
    ranges_.insert(mark.start);
    emit({.kind = Event::named_range,
          .start = mark.start,
          .length = mark.length,
          .name = std::move(name)},
         time);
  }
}

// Nothing for another process's thread, or for one in a pid namespace that has already exited.
std::optional<u32> LogReader::outer_tid(u32 tid) {
  if (tid == 0) return 0;
  if (tid == inner_pid_) return pid_;
  if (!tids_.contains(tid) && lookups_left_ != 0) {
    if (tids_.size() > state_size) tids_.clear();
    if (inner_pid_ == pid_) {
      --lookups_left_;
      if (process_of(tid).value_or(pid_) == pid_) tids_[tid] = tid;
    } else {
      lookups_left_ = 0;
      for (const u32 outer : threads_of(pid_)) {
        const std::string ids =
            value_of_key(read_setting(fmt::format("/proc/{}/status", outer)), "NSpid");
        if (const auto inner = parse_integer(ids.substr(ids.rfind('\t') + 1)))
          tids_[static_cast<u32>(*inner)] = outer;
      }
    }
  }
  const auto found = tids_.find(tid);
  return found == tids_.end() ? std::nullopt : std::optional(found->second);
}

void LogReader::emit(ProcessEvent event, u64 time) {
  event.pid = pid_;
  event.time = time;
  last_time_ = std::max(last_time_, time);
  events_.push_back(std::move(event));
}

}  // namespace addrtop::marks
