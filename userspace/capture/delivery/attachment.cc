#include "capture/delivery/attachment.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <thread>

#include "capture/bpf/ring_shard.h"
#include "model/clock.h"
#include "system/cgroups.h"
#include "system/cpu_watch.h"
#include "system/privileges.h"
#include "system/procfs.h"
#include "system/scheduling.h"
#include "system/system_files.h"
#include "system/topology.h"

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
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
  return false;
}

std::size_t task_event_budget(bool may_watch_cpus, const CaptureOptions& options) {
  rlimit limit{};
  ::getrlimit(RLIMIT_NOFILE, &limit);
  // For the output, and for the files that give names.
  std::size_t reserve = 16;
  const std::size_t shards =
      options.is_sharded ? group_cpus(online_cpus(), options.consumers).size() : 1;
  if (shards > 1) reserve += shards * RingShard::descriptors;
  const std::size_t free =
      limit.rlim_cur -
      std::min<std::size_t>(limit.rlim_cur, list_folder("/proc/self/fd").size() + reserve);
  return may_watch_cpus ? std::min(max_task_events, free / 2) : free / 8 * 7;
}

// An event that counts the CPU time of its task or cgroup.
EventSpec clock_of_target(const EventSpec& sampled, const EventSite& site) {
  EventSpec clock = dummy_event("the target's CPU time");
  clock.attr.config = site.is_cgroup ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_TASK_CLOCK;
  clock.follows_children = sampled.follows_children;
  return clock;
}

u64 sum_of_counts(const OpenEvents& counters) {
  u64 total = 0;
  for (const OpenEvent& counter : counters) {
    if (u64 count = 0; ::read(counter.fd.get(), &count, sizeof count) == sizeof count)
      total += count;
  }
  return total;
}

class Attacher final : public Attachment {
 public:
  Attacher(std::vector<EventSpec>& events, const DeliveryContext& context, Delivery& delivery,
           OpenEvents& open)
      : events_(events),
        context_(context),
        target_(context.target),
        delivery_(delivery),
        open_(open),
        may_watch_cpus_(may_watch_cpus(current_privileges())) {}

  void attach(const Command* command) {
    using MemberKind = Delivery::MemberKind;
    switch (target_.kind()) {
      case Target::Kind::command:
        command_ = command;
        if (context_.prefers_cpus &&
            open_on_cpus(MemberKind::processes, [command] { return std::vector{command->pid()}; }))
          break;
        open_at(
            {.task = static_cast<int>(command->pid()), .starts_at_exec = !command->is_loaded()});
        break;
      case Target::Kind::user:
        delivery_.keep_only_user() ? open_at({}) : attach_to_tasks(MemberKind::processes);
        break;
      case Target::Kind::processes: attach_to_tasks(MemberKind::processes); break;
      case Target::Kind::threads: attach_to_tasks(MemberKind::threads); break;
      case Target::Kind::cgroup:
        cgroup_ = rings::checked_fd(
            ::open(target_.cgroup_folder().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC),
            "open the cgroup");
        // A cgroup's events are switched too, whenever a CPU goes to another cgroup or falls idle.
        picks_out_cgroup_ = context_.prefers_cpus && cpu_time_of_cgroup(target_.cgroup_folder()) &&
                            delivery_.keep_only_cgroup(cgroup_.get());
        open_at(picks_out_cgroup_ ? EventSite{}
                                  : EventSite{.task = cgroup_.get(), .is_cgroup = true});
        break;
      case Target::Kind::system: open_at({}); break;
    }
  }

  bool cover_cpu(u32 cpu, bool enables_samples) override {
    context_.sideband.add_cpu(cpu);
    if (!is_chosen(cpu) && !site_on_cpus_) return true;
    if (is_chosen(cpu)) delivery_.add_cpu(cpu);
    const auto is_there = [cpu](const OpenEvent& event) {
      return event.site.cpu == static_cast<int>(cpu);
    };
    // A task keeps its events for a CPU that is away, but the CPU loses its own.
    if (!site_on_cpus_) {
      return !missed_cpus_.contains(cpu) && (std::ranges::any_of(open_, is_there) ||
                                             std::ranges::all_of(open_, [](const OpenEvent& event) {
                                               return event.site.cpu < 0;
                                             }));
    }
    for (const OpenEvent& event : open_) {
      if (is_there(event)) delivery_.retire(event);
    }
    std::erase_if(open_, is_there);
    std::erase_if(clocks_, is_there);
    online_cpus_ = {cpu};
    open_at(*site_on_cpus_, enables_samples);
    return true;
  }

  [[nodiscard]] u64 target_time() const override {
    if (Members* members = delivery_.members())
      return std::max(members->cpu_time(), command_ != nullptr ? command_->cpu_time() : 0);
    if (picks_out_cgroup_) return cpu_time_of_cgroup(target_.cgroup_folder()).value_or(0);
    if (site_on_cpus_ && !site_on_cpus_->is_cgroup) return busy_time_of(target_.cpus());
    return sum_of_counts(clocks_);
  }

  // The threads are listed before any has a counter, so none is counted twice.
  std::function<u64()> count_faults() override {
    EventSpec counter = dummy_event("the target's page faults");
    counter.attr.config = PERF_COUNT_SW_PAGE_FAULTS;
    counter.attr.exclude_kernel = events_[0].attr.exclude_kernel;
    counter.follows_children = events_[0].follows_children;
    if (command_ != nullptr) {
      open_counters(
          counter,
          {.task = static_cast<int>(command_->pid()), .starts_at_exec = !command_->is_loaded()},
          fault_counters_);
    } else if (target_.kind() == Target::Kind::system || target_.kind() == Target::Kind::cgroup) {
      open_counters(counter, site_on_cpus_.value(), fault_counters_);
    } else {
      const std::vector<u32> tids =
          target_.kind() == Target::Kind::threads ? target_.ids() : list_threads(target_).tids;
      if (tids.size() > task_event_budget(may_watch_cpus_, context_.options)) return {};
      for (const u32 tid : tids)
        open_counters(counter, {.task = static_cast<int>(tid)}, fault_counters_);
    }
    return [this] { return sum_of_counts(fault_counters_); };
  }

  [[nodiscard]] bool times_only_target() const override {
    if (target_.kind() == Target::Kind::system) return true;
    return target_.cpus().empty() &&
           (delivery_.members() != nullptr || picks_out_cgroup_ || !clocks_.empty());
  }

  [[nodiscard]] std::optional<std::vector<u32>> usable_cpus() const override {
    if (Members* members = delivery_.members()) return members->usable_cpus();
    if (!picks_out_cgroup_) return {};
    UsableCpus usable;
    for (const u32 pid : target_.processes()) usable.add_process(pid);
    return usable.cpus();
  }

 private:
  [[nodiscard]] bool is_chosen(u32 cpu) const {
    return target_.cpus().empty() || std::ranges::count(target_.cpus(), cpu) != 0;
  }

  void attach_to_tasks(Delivery::MemberKind kind) {
    const bool by_thread = kind == Delivery::MemberKind::threads;
    const auto members = [&] { return by_thread ? target_.ids() : target_.processes(); };
    if (context_.prefers_cpus && open_on_cpus(kind, members)) return;
    if (by_thread ? open_on_threads(target_.ids()) : open_on_settled_processes()) return;
    if (may_watch_cpus_ && open_on_cpus(kind, members)) {
      context_.options.notify(
          "the target has too many or too short-lived threads to attach to each; "
          "sampling on every CPU, and picking it out" +
          std::string(is_short_of_descriptors_ ? " (ulimit -n is too low)" : ""));
      return;
    }
    // Each thread is listed before any has events, so none is covered twice.
    if (by_thread || !open_on_threads(list_threads(target_).tids)) {
      throw failure(
          "the target has too many threads to open events for each on every CPU",
          "choose CPUs with -C or threads with -t, raise ulimit -n, or as root use -G or -a");
    }
    context_.options.notify(
        as_warning("the target keeps starting threads, and one born while addrtop attached may "
                   "be missed; starting it with -- is exact"));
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
      clocks_.clear();
      delivery_.forget_events();
    }
    return false;
  }

  bool open_on_threads(const std::vector<u32>& tids) {
    std::size_t per_thread = needs_clock_ ? 1 : 0;
    for (const EventSpec& event : events_) per_thread += cpus_for(event, true).size();
    if (const std::size_t wanted = per_thread * tids.size();
        wanted > task_event_budget(may_watch_cpus_, context_.options)) {
      is_short_of_descriptors_ = wanted <= max_task_events;
      return false;
    }
    for (const u32 tid : tids) open_at({.task = static_cast<int>(tid)});
    return true;
  }

  // Exact for any target, but other tasks pay for their samples too.
  bool open_on_cpus(Delivery::MemberKind kind, const std::function<std::vector<u32>()>& members) {
    if (reads_counters(context_.plan) || !delivery_.keep_only(kind, members)) return false;
    open_at({});
    return true;
  }

  void open_at(const EventSite& site) { open_at(site, !context_.options.is_delayed); }

  void open_at(EventSite site, bool enables_samples) {
    const auto is_enabled = [&](std::size_t index) {
      return enables_samples || index >= context_.plan.events.size();
    };
    const bool starts_at_exec = site.starts_at_exec;
    if (!site.is_on_task()) site_on_cpus_ = site;
    if (needs_clock_ && site.task >= 0)
      open_counters(clock_of_target(events_[0], site), site, clocks_);
    const std::size_t first = open_.size();
    for (const std::size_t index : opening_order(events_)) {
      for (const int cpu : cpus_for(events_[index], site.is_on_task())) {
        site.cpu = cpu;
        site.starts_at_exec = starts_at_exec && is_enabled(index);
        site.leader = leader_of(events_[index], cpu, first);
        if (!open_one(static_cast<u16>(index), site)) return;
      }
    }
    // Backward, so that a group starts whole, and the sideband before the samples.
    for (std::size_t index = open_.size(); index > first; --index) {
      OpenEvent& event = open_[index - 1];
      event.is_on = is_enabled(event.index);
      if (event.is_on && !starts_at_exec) control_event(event.fd.get(), PERF_EVENT_IOC_ENABLE);
    }
  }

  // Returns false if the task has exited.
  bool open_one(u16 index, const EventSite& site) {
    EventSpec& event = events_[index];
    const auto cpu = static_cast<u32>(site.cpu);
    try {
      OpenEvent opened{open_event(event, site), &event, index, site};
      if (!opened.fd) return false;
      event.role == EventRole::sideband ? context_.sideband.connect(opened.fd.get(), cpu)
                                        : delivery_.connect(opened);
      open_.push_back(std::move(opened));
    } catch (const std::runtime_error&) {
      if (site.cpu < 0 || std::ranges::binary_search(online_cpus_, cpu)) throw;
      missed_cpus_.insert(cpu);
    }
    return true;
  }

  void open_counters(EventSpec counter, EventSite site, OpenEvents& counters) const {
    for (const int cpu : site.is_on_task() ? std::vector{-1} : cpus_for(counter, false)) {
      site.cpu = cpu;
      rings::UniqueFd fd = open_event(counter, site);
      if (!fd) return;
      if (!site.starts_at_exec) control_event(fd.get(), PERF_EVENT_IOC_ENABLE);
      counters.push_back({std::move(fd), nullptr, 0, site});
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
    const bool leads_faults =
        event.driver == Driver::pt && context_.plan.has(EventRole::fault_entry);
    const bool anywhere = target_.cpus().empty() || event.role == EventRole::fault_entry ||
                          leads_faults || event.role == EventRole::sideband;
    // An inherited event can have a ring only on one CPU, and a group's events must agree.
    const bool has_groups = std::ranges::any_of(
        events_, [](const EventSpec& other) { return other.leader.has_value(); });
    const bool needs_ring = event.role == EventRole::sideband || delivery_.needs_ring(event);
    if (on_task && anywhere && !has_groups && !needs_ring) return {-1};
    if (on_task && reads_counters(context_.plan) && event.role != EventRole::sideband) return {-1};
    // Children that inherit cannot be given events later, so tasks get those for offline CPUs too.
    std::vector<u32> cpus = cpus_of(event, on_task ? present_cpus_ : online_cpus_);
    if (!anywhere) std::erase_if(cpus, [this](u32 cpu) { return !is_chosen(cpu); });
    return {cpus.begin(), cpus.end()};
  }

  std::vector<EventSpec>& events_;
  DeliveryContext context_;
  const Target& target_;
  Delivery& delivery_;
  OpenEvents& open_;
  bool may_watch_cpus_;
  bool needs_clock_ = context_.options.budget != nullptr ||
                      (context_.plan.has(EventRole::timer) && context_.options.gate == nullptr);
  bool picks_out_cgroup_ = false;
  const Command* command_ = nullptr;  // if it is the target
  bool is_short_of_descriptors_ = false;
  std::vector<u32> online_cpus_ = online_cpus();  // later, the one that has come
  std::vector<u32> present_cpus_ = present_cpus();
  std::set<u32> missed_cpus_;
  std::optional<EventSite> site_on_cpus_;  // unless the events are on tasks
  rings::UniqueFd cgroup_;
  OpenEvents clocks_;
  OpenEvents fault_counters_;
};

}  // namespace

std::unique_ptr<Attachment> attach(std::vector<EventSpec>& events, const Command* command,
                                   const DeliveryContext& context, Delivery& delivery,
                                   OpenEvents& open_events) {
  auto attacher = std::make_unique<Attacher>(events, context, delivery, open_events);
  attacher->attach(command);
  return attacher;
}

}  // namespace addrtop
