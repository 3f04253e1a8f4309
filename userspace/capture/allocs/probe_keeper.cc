#include "capture/allocs/probe_keeper.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdlib>

#include "binary/mapped_file.h"
#include "model/clock.h"
#include "model/error.h"

namespace addrtop::allocs {

ProbeKeeper::~ProbeKeeper() {
  {
    const std::lock_guard lock(mutex_);
    is_closing_ = true;
  }
  has_news_.notify_one();
  if (worker_.joinable()) worker_.join();
}

const Allocator* ProbeKeeper::allocator_in(u32 pid, const CodeFile& file) {
  auto opened = open_mapped_file(pid, file.path, file.inode, file.start, file.end);
  struct stat status {};
  if (!opened || ::fstat(opened.get(), &status) != 0) return nullptr;
  const auto [entry, is_new] = allocators_.try_emplace({status.st_dev, status.st_ino});
  if (is_new) entry->second = find_allocator(std::move(opened));
  return entry->second ? &*entry->second : nullptr;
}

bool ProbeKeeper::attach(u32 pid, u32 anchor, const std::vector<CodeFile>& files) {
  auto& links = links_[pid];
  for (const CodeFile& file : files) {
    const Allocator* allocator = allocator_in(anchor, file);
    if (allocator != nullptr && !links.contains(allocator))
      links.emplace(allocator,
                    programs_.attach(allocator->file.get(), allocator->probes, anchor, pid));
  }
  return !links.empty();
}

u64 ProbeKeeper::measure_hit_cost() {
  constexpr u64 rounds = 5;
  constexpr u64 pairs = 40;
  constexpr u64 hits_per_pair = 3;
  const auto own_pid = static_cast<u32>(::getpid());
  for (const CodeFile& file : mapped_code_files(own_pid)) {
    const Allocator* allocator = allocator_in(own_pid, file);
    if (allocator == nullptr || links_[0].contains(allocator)) continue;
    std::vector<Probe> probes = allocator->probes;
    std::erase_if(probes,
                  [](const Probe& probe) { return !probe.is_hot || probe.form == AT_LIKE_NEW; });
    links_[0][allocator] =
        programs_.attach(allocator->file.get(), probes, static_cast<u32>(::gettid()), 0);
  }
  if (links_[0].empty()) {
    throw failure("cannot measure what a probe costs: addrtop's own allocator has no symbols",
                  "use an addrtop that is not both static and stripped");
  }
  std::array<u64, rounds> times{};
  for (u64& time : times) {
    const u64 before = now(CLOCK_THREAD_CPUTIME_ID);
    for (u64 pair = 0; pair < pairs; ++pair) {
      void* volatile block = std::malloc(1);
      std::free(block);
    }
    time = now(CLOCK_THREAD_CPUTIME_ID) - before;
  }
  detach_soon(0);
  std::ranges::sort(times);
  return times[rounds / 2] / (pairs * hits_per_pair);
}

void ProbeKeeper::attach_soon(u32 pid, u32 anchor, std::vector<CodeFile> files) {
  add_job(pid, [this, pid, anchor, files = std::move(files)] { attach(pid, anchor, files); });
}

void ProbeKeeper::detach_soon(u32 pid) {
  {
    const std::lock_guard lock(mutex_);
    std::erase_if(jobs_, [pid](const auto& job) { return job.first == pid; });
  }
  add_job(pid, [this, pid] { links_.erase(pid); });
}

// When a probe goes, the kernel clears its breakpoint in every process that no other probe is for.
void ProbeKeeper::sweep_soon() {
  detach_soon(0);
  add_job(0, [this] {
    for (const auto& [file, allocator] : allocators_) {
      if (allocator)
        static_cast<void>(programs_.attach(allocator->file.get(), allocator->probes,
                                           static_cast<u32>(::getpid()), 0));
    }
  });
}

std::vector<std::string> ProbeKeeper::failures() {
  const std::lock_guard lock(mutex_);
  return failures_;
}

void ProbeKeeper::add_job(u32 pid, std::function<void()> work) {
  if (!worker_.joinable()) worker_ = std::thread([this] { work_off_jobs(); });
  const std::lock_guard lock(mutex_);
  jobs_.emplace_back(pid, std::move(work));
  has_news_.notify_one();
}

void ProbeKeeper::work_off_jobs() {
  for (std::unique_lock lock(mutex_);;) {
    has_news_.wait(lock, [this] { return is_closing_ || !jobs_.empty(); });
    if (is_closing_) return;
    const std::function<void()> work = std::move(jobs_.front().second);
    jobs_.pop_front();
    lock.unlock();
    std::string reason;
    try {
      work();
    } catch (const std::exception& error) {
      reason = error.what();
    }
    lock.lock();
    if (!reason.empty() && std::ranges::count(failures_, reason) == 0) failures_.push_back(reason);
  }
}

}  // namespace addrtop::allocs
