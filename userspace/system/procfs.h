#pragma once

#include <functional>
#include <optional>
#include <set>
#include <vector>

#include "model/process_event.h"

namespace addrtop {

struct TaskStatus {
  char state = 'X';
  u32 parent_pid = 0;
  u64 minor_faults = 0;
  u64 user_ticks = 0;
  u64 threads = 0;
  u64 start_ticks = 0;

  u64 heap_start = 0;
  u64 major_faults = 0;
  u64 ticks_of_children = 0;  // CPU time of the children that its process has waited for
};

// Whether a task has this number, be it a zombie or another user's. It is cheaper than /proc.
bool task_exists(u32 tid);

// One thread's status. This and the functions below give nothing for a task that is gone.
std::optional<TaskStatus> task_status(u32 tid);
// The same with the counts of all its threads, living or not.
std::optional<TaskStatus> process_status(u32 pid);
std::optional<u32> process_of(u32 tid);
std::optional<u32> real_user_of(u32 pid);
// The user who owns the files that a process creates.
std::optional<u32> file_user_of(u32 pid);
std::optional<u32> pid_in_own_namespace(u32 pid);
// When a process started, in ns since 1970, rounded down to a tick.
std::optional<u64> start_wall_time_of(u32 pid);

std::vector<u32> all_processes();
std::vector<u32> threads_of(u32 pid);
// `roots` and their descendants, apart from ourselves and ours.
std::set<u32> process_trees(const std::vector<u32>& roots);

// A process can have so many mappings that a list of their events would take tens of megabytes.
using ProcessEventVisitor = std::function<void(ProcessEvent&)>;
// Tells a process's present mappings from the lowest, as events at time 0.
void read_mappings(u32 pid, const ProcessEventVisitor& visit);
// Tells the thread names and mappings that a process has now, as events at time 0.
void snapshot_process(u32 pid, const ProcessEventVisitor& visit);

// Whether a process surely has no mapping of a file with just these bounds. It is far cheaper than
// to read all its mappings.
bool lacks_file_mapping(u32 pid, u64 start, u64 end);
// Gives fewer bytes than were asked for if there are no more.
std::vector<u8> read_process_memory(u32 pid, u64 address, u64 size);

// Throws if /proc is that of another pid namespace, where our numbers mean other tasks.
void require_own_procfs();

// The inode of our pid namespace; 0 for the initial one.
u32 own_pid_namespace();

// This process's resident memory; nothing without /proc.
std::optional<u64> own_resident_bytes();

}  // namespace addrtop
