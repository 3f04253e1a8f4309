#include "capture/attachment.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <thread>

#include "capture/procfs.h"
#include "capture/refusals.h"
#include "events/system_files.h"
#include "model/clock.h"

namespace addrtop {
namespace {

constexpr int attach_attempts = 3;
constexpr std::size_t max_task_events = 4096;
constexpr u64 clone_wait = 60'000'000;

struct Listing {
  std::vector<u32> tids;
  bool is_whole = true;  // a listing can skip threads when others come or go meanwhile

  bool operator==(const Listing&) const = default;
};

Listing list_threads(const Target& target) {
  Listing listing;
  for (const u32 pid : target.processes()) {
    const std::vector<u32> threads = threads_of(pid);
    if (threads.size() != task_status(pid).value_or(TaskStatus{}).threads) listing.is_whole = false;
    listing.tids.insert(listing.tids.end(), threads.begin(), threads.end());
  }
  return listing;
}

// A child inherits events early in clone() and shows in /proc late, so one that was begun before
// we attached could have none, and be missing from a listing too. A thread that sleeps, or that has
// since run its own code, is not in such a clone().
bool earlier_clones_finish(const std::vector<u32>& tids) {
  std::map<u32, TaskStatus> unsure;
  for (const u32 tid : tids) unsure.emplace(tid, task_status(tid).value_or(TaskStatus{}));
  for (const u64 deadline = now() + clone_wait; now() < deadline;) {
    std::erase_if(unsure, [](const auto& entry) {
      const TaskStatus& before = entry.second;
      if (before.state != 'R' && before.state != 'D') return true;
      const TaskStatus status = task_status(entry.first).value_or(TaskStatus{});
      return (status.state != 'R' && status.state != 'D') ||
             status.user_ticks != before.user_ticks || status.minor_faults != before.minor_faults;
    });
    if (unsure.empty()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  return false;
}

std::size_t task_event_budget(bool may_watch_cpus) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  return may_watch_cpus ? std::min<std::size_t>(max_task_events, limit.rlim_cur / 2)
                        : limit.rlim_cur / 4 * 3;
}

class Attacher {
 public:
  Attacher(std::vector<EventSpec>& events, const DeliveryContext& context, Delivery& delivery,
           OpenEvents& open)
      : events_(events),
        context_(context),
        target_(context.target),
        delivery_(delivery),
        open_(open),
        may_watch_cpus_(may_watch_cpus(current_privileges())),
        // Before Linux 6.2 it cannot follow a task at all.
        prefers_cpus_(may_watch_cpus_ && std::ranges::any_of(events, is_ibs)) {}

  void attach(const Command* command) {
    using Members = Delivery::Members;
    switch (target_.kind()) {
      case Target::Kind::command:
        if (prefers_cpus_ &&
            open_on_cpus(Members::processes, [command] { return std::vector{command->pid()}; }))
          break;
        open_at(
            {.task = static_cast<int>(command->pid()), .starts_at_exec = !command->is_loaded()});
        break;
      case Target::Kind::user:
        delivery_.keep_only_user() ? open_at({}) : attach_to_tasks(Members::processes);
        break;
      case Target::Kind::processes: attach_to_tasks(Members::processes); break;
      case Target::Kind::threads: attach_to_tasks(Members::threads); break;
      case Target::Kind::cgroup: {
        const auto folder = rings::checked_fd(
            ::open(target_.cgroup_folder().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC),
            "open the cgroup");
        open_at({.task = folder.get(), .is_cgroup = true});
        break;
      }
      case Target::Kind::system: open_at({}); break;
    }
  }

 private:
  void attach_to_tasks(Delivery::Members kind) {
    const bool by_thread = kind == Delivery::Members::threads;
    const auto members = [&] { return by_thread ? target_.ids() : target_.processes(); };
    if (prefers_cpus_ && open_on_cpus(kind, members)) return;
    if (by_thread ? open_on_threads(target_.ids()) : open_on_settled_processes()) return;
    if (may_watch_cpus_ && open_on_cpus(kind, members)) {
      context_.options.notify(
          "the target has too many or too short-lived threads to attach to each; "
          "sampling on every CPU, and picking it out");
      return;
    }
    // Each thread is listed before any has events, so none is covered twice.
    if (by_thread || !open_on_threads(list_threads(target_).tids)) {
      throw failure(
          "the target has too many threads to open events for each on every CPU",
          "choose CPUs with -C or threads with -t, raise ulimit -n, or as root use -G or -a");
    }
    context_.options.notify(
        "warning: the target keeps starting threads, and one born while addrtop attached may "
        "be missed; starting it with -- is exact");
  }

  // A thread born while we attach may have inherited all, some or none of the events, and nothing
  // says which. So an attempt counts only if no thread was born during it.
  bool open_on_settled_processes() {
    for (int attempt = 0; attempt < attach_attempts; ++attempt) {
      const Listing before = list_threads(target_);
      if (!before.is_whole) continue;
      if (!open_on_threads(before.tids)) return false;
      if (earlier_clones_finish(before.tids) && list_threads(target_) == before) return true;
      open_.clear();
      delivery_.forget_events();
    }
    return false;
  }

  bool open_on_threads(const std::vector<u32>& tids) {
    std::size_t per_thread = 0;
    for (const EventSpec& event : events_) per_thread += cpus_for(event, true).size();
    if (per_thread * tids.size() > task_event_budget(may_watch_cpus_)) return false;
    for (const u32 tid : tids) open_at({.task = static_cast<int>(tid)});
    return true;
  }

  // Exact for any target, but other tasks pay for their samples too.
  bool open_on_cpus(Delivery::Members kind, const std::function<std::vector<u32>()>& members) {
    if (!delivery_.keep_only(kind, members)) return false;
    open_at({});
    return true;
  }

  void open_at(EventSite site) {
    const std::size_t first = open_.size();
    for (std::size_t index = 0; index < events_.size(); ++index) {
      EventSpec& event = events_[index];
      for (const int cpu : cpus_for(event, site.is_on_task())) {
        site.cpu = cpu;
        site.leader = leader_of(event, cpu, first);
        rings::UniqueFd fd = open_event(event, site);
        if (!fd) return;
        const OpenEvent& opened =
            open_.emplace_back(OpenEvent{std::move(fd), &event, static_cast<u16>(index), site});
        event.role == EventRole::sideband
            ? context_.sideband.connect(opened.fd.get(), static_cast<u32>(cpu))
            : delivery_.connect(opened);
      }
    }
    // Backward, so that a group starts whole, and the sideband before the samples.
    for (std::size_t index = open_.size(); index > first && !site.starts_at_exec; --index) {
      control_event(open_[index - 1].fd.get(), PERF_EVENT_IOC_ENABLE);
    }
  }

  // Among the events opened at this site, from `first` on.
  [[nodiscard]] int leader_of(const EventSpec& event, int cpu, std::size_t first) const {
    if (!event.leader) return -1;
    for (const OpenEvent& other : std::span(open_).subspan(first)) {
      if (other.index == *event.leader && other.site.cpu == cpu) return other.fd.get();
    }
    return -1;
  }

  [[nodiscard]] std::vector<int> cpus_for(const EventSpec& event, bool on_task) const {
    // A fault that completes on a chosen CPU may have begun on any, and a mapping is made anywhere.
    const bool anywhere = target_.cpus().empty() || event.role == EventRole::fault_entry ||
                          event.role == EventRole::sideband;
    // An inherited event can have a ring only on one CPU, and a group's events must agree.
    const bool has_groups = std::ranges::any_of(
        events_, [](const EventSpec& other) { return other.leader.has_value(); });
    const bool needs_ring = event.role == EventRole::sideband || delivery_.needs_ring(event);
    if (on_task && anywhere && !has_groups && !needs_ring) return {-1};
    const std::vector<u32> cpus = cpus_of(event, anywhere ? online_cpus_ : target_.cpus());
    return {cpus.begin(), cpus.end()};
  }

  std::vector<EventSpec>& events_;
  const DeliveryContext& context_;
  const Target& target_;
  Delivery& delivery_;
  OpenEvents& open_;
  bool may_watch_cpus_;
  bool prefers_cpus_;
  std::vector<u32> online_cpus_ = online_cpus();
};

}  // namespace

void attach(std::vector<EventSpec>& events, const Command* command, const DeliveryContext& context,
            Delivery& delivery, OpenEvents& open_events) {
  Attacher(events, context, delivery, open_events).attach(command);
}

}  // namespace addrtop
