#include "library/mark_log.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>

#include "capture/marks/offers.h"
#include "model/error.h"

namespace addrtop::library {
namespace {

// A sampler learns of a new log only after a while, so at first there is a lease without one.
constexpr u64 first_lease = ns_per_second;

Error cannot_make_log(int error) {
  return failure("cannot make the memfd that holds the marks: " + errno_text(error),
                 "allow memfd_create, and raise ulimit -n or ulimit -f");
}

u64 inode_of(int file) {
  struct stat status {};
  return ::fstat(file, &status) == 0 ? status.st_ino : 0;
}

}  // namespace

MarkLog::MarkLog(const std::vector<u32>& pids) {
  // Beyond this limit, ftruncate would raise SIGXFSZ.
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < sizeof(marks::Log))
    throw cannot_make_log(EFBIG);
  const rings::UniqueFd file(::memfd_create(marks::file_name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
  const struct {
    marks::Identity identity{marks::magic, now(CLOCK_MONOTONIC), static_cast<u64>(::getpid())};
    u64 lease = identity.birth + first_lease;
  } beginning;
  if (!file || ::ftruncate(file.get(), sizeof(marks::Log)) != 0 ||
      ::pwrite(file.get(), &beginning, sizeof beginning, 0) != sizeof beginning ||
      ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    throw cannot_make_log(errno);
  }
  // Before the mapping, which is what makes a sampler look for the offer.
  for (const u32 pid : pids) {
    if (marks::offer_log(file.get(), pid)) samplers_.push_back(pid);
  }
  memory_ = {file.get(), sizeof(marks::Log), rings::SharedMemory::Access::read_write};
  log_ = memory_.at<marks::Log>();
  if (!samplers_.empty()) populate();

  timespec tick{};
  ::clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
  tick_ = static_cast<u64>(tick.tv_nsec);
  inode_ = inode_of(file.get());
  // Not in the place of a closed standard stream, whose output would overwrite the log.
  file_ = ::fcntl(file.get(), F_DUPFD_CLOEXEC, 3);
  if (file_ < 0) throw cannot_make_log(errno);
}

// The program may have closed it, and used the number again.
MarkLog::~MarkLog() {
  if (inode_of(file_) == inode_) ::close(file_);
}

std::vector<u32> MarkLog::samplers() const {
  std::vector<u32> pids = samplers_;
  const u32 latest = log_->sampler_pid;
  if (latest != 0 && std::ranges::count(pids, latest) == 0) pids.push_back(latest);
  return pids;
}

void MarkLog::populate() const {
  constexpr std::size_t usual_slots = 1024;
  const auto* end = reinterpret_cast<const std::byte*>(&log_->state[usual_slots]);
  ::madvise(log_, static_cast<std::size_t>(end - memory_.at()), MADV_POPULATE_WRITE);
}

u32 MarkLog::take_slot() {
  if (!free_slots_.empty()) {
    const u32 slot = free_slots_.back();
    free_slots_.pop_back();
    return slot;
  }
  const u32 slot = log_->state_used;
  if (slot >= marks::state_size) {
    throw failure("the process has 65,536 named ranges and threads with regions",
                  "name arenas and pools, not the objects in them");
  }
  // So that a release cannot fail.
  if (free_slots_.capacity() <= slot) free_slots_.reserve(2 * std::size_t{slot} + 16);
  log_->state_used = slot + 1;
  return slot;
}

void MarkLog::add_to_history(const marks::Mark& mark, u64 time) const {
  if (u64 lease = log_->lease.load(std::memory_order_relaxed); time > lease) {
    if (lease != 0) ++log_->lapses;
    if (log_->lease.compare_exchange_strong(lease, 0)) return;
  }
  const u64 number = log_->head.fetch_add(1);
  log_->history[number % marks::history_size].write(mark, time, number + 1);
}

}  // namespace addrtop::library
