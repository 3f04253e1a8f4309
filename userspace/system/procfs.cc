#include "system/procfs.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "model/clock.h"
#include "model/error.h"
#include "model/text.h"
#include "model/units.h"
#include "rings/unique_fd.h"
#include "system/system_files.h"

namespace addrtop {
namespace {

std::vector<u32> numbered_entries(const std::string& folder) {
  std::vector<u32> numbers;
  for (const std::string& name : list_folder(folder)) {
    if (const auto number = parse_integer(name)) numbers.push_back(static_cast<u32>(*number));
  }
  return numbers;
}

enum class Which { first, last };

std::optional<u32> number_in_status(u32 tid, std::string_view key, Which which) {
  const std::string value = value_of_key(read_setting(fmt::format("/proc/{}/status", tid)), key);
  const auto number = parse_integer(which == Which::first ? value.substr(0, value.find('\t'))
                                                          : value.substr(value.rfind('\t') + 1));
  if (!number) return {};
  return static_cast<u32>(*number);
}

// "start-end perms offset major:minor inode path"
std::optional<ProcessEvent> parse_mapping(u32 pid, std::string_view line) {
  const auto fields = split_at(line, " ");
  if (fields.size() < 5 || fields[1].size() < 4) return {};
  const auto range = split_at(fields[0], "-");
  const auto device = split_at(fields[3], ":");
  if (range.size() != 2 || device.size() != 2) return {};
  const auto hex = [](std::string_view digits) {
    return parse_integer(fmt::format("0x{}", digits)).value_or(0);
  };
  const std::string_view permissions = fields[1];
  ProcessEvent mapping{.kind = ProcessEvent::Kind::mapping, .pid = pid, .tid = pid};
  mapping.start = hex(range[0]);
  mapping.length = hex(range[1]) - mapping.start;
  mapping.file_offset = hex(fields[2]);
  mapping.device = hex(device[0]) << 32 | hex(device[1]);
  mapping.inode = parse_integer(fields[4]).value_or(0);
  if (permissions[0] == 'r') mapping.protection |= PROT_READ;
  if (permissions[1] == 'w') mapping.protection |= PROT_WRITE;
  if (permissions[2] == 'x') mapping.protection |= PROT_EXEC;
  mapping.map_flags = permissions[3] == 's' ? MAP_SHARED : MAP_PRIVATE;
  if (fields.size() > 5) mapping.name.assign(fields[5].begin(), line.end());
  return mapping;
}

std::optional<TaskStatus> read_stat_file(const std::string& path) {
  const std::string text = read_setting(path);
  // The name before these fields may hold spaces and parentheses.
  const auto fields = split_at(std::string_view(text).substr(text.rfind(')') + 1), " ");

  constexpr std::size_t first_field = 3;  // as proc(5) numbers them
  if (fields.size() + first_field <= 47) return {};
  const auto number = [&fields](std::size_t field) {
    return parse_integer(fields[field - first_field]).value_or(0);
  };
  return TaskStatus{fields[0][0],
                    static_cast<u32>(number(4)),
                    number(10),
                    number(14),
                    number(20),
                    number(22),
                    number(47),
                    number(12),
                    number(16) + number(17)};
}

}  // namespace

bool task_exists(u32 tid) { return ::kill(static_cast<pid_t>(tid), 0) == 0 || errno != ESRCH; }

std::optional<TaskStatus> task_status(u32 tid) {
  return read_stat_file(fmt::format("/proc/{0}/task/{0}/stat", tid));
}

std::optional<TaskStatus> process_status(u32 pid) {
  return read_stat_file(fmt::format("/proc/{}/stat", pid));
}

std::optional<u32> process_of(u32 tid) { return number_in_status(tid, "Tgid", Which::first); }

std::optional<u32> real_user_of(u32 pid) { return number_in_status(pid, "Uid", Which::first); }

std::optional<u32> file_user_of(u32 pid) { return number_in_status(pid, "Uid", Which::last); }

std::optional<u32> pid_in_own_namespace(u32 pid) {
  // A kernel without pid namespaces has no such line.
  const auto innermost = number_in_status(pid, "NStgid", Which::last);
  return innermost ? innermost : process_of(pid);
}

std::optional<u64> start_wall_time_of(u32 pid) {
  const auto status = task_status(pid);
  if (!status) return {};
  const u64 tick = ns_per_second / static_cast<u64>(::sysconf(_SC_CLK_TCK));
  return now(CLOCK_REALTIME) - now(CLOCK_BOOTTIME) + status->start_ticks * tick;
}

std::vector<u32> all_processes() { return numbered_entries("/proc"); }

std::vector<u32> threads_of(u32 pid) { return numbered_entries(fmt::format("/proc/{}/task", pid)); }

void read_mappings(u32 pid, const ProcessEventVisitor& visit) {
  const auto read = [&](const std::string& path) {
    const rings::UniqueFd maps(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    bool has_any = false;
    std::string text;
    std::array<char, 4096> block{};
    for (ssize_t count = 0; maps && (count = ::read(maps.get(), block.data(), block.size())) > 0;) {
      has_any = true;
      text.append(block.data(), static_cast<std::size_t>(count));
      const std::size_t whole_lines = text.rfind('\n') + 1;
      for (const std::string_view line :
           split_lines(std::string_view(text).substr(0, whole_lines))) {
        if (auto mapping = parse_mapping(pid, line)) visit(*mapping);
      }
      text.erase(0, whole_lines);
    }
    return has_any;
  };
  if (read(fmt::format("/proc/{}/maps", pid))) return;
  // A main thread that has exited shows none.
  for (const u32 tid : threads_of(pid)) {
    if (read(fmt::format("/proc/{}/task/{}/maps", pid, tid))) return;
  }
}

void snapshot_process(u32 pid, const ProcessEventVisitor& visit) {
  for (const u32 tid : threads_of(pid)) {
    std::string name = read_text_file(fmt::format("/proc/{}/task/{}/comm", pid, tid)).value_or("");
    if (name.empty()) continue;
    name.pop_back();
    ProcessEvent rename{.kind = ProcessEvent::Kind::rename, .pid = pid, .tid = tid, .name = name};
    visit(rename);
  }
  read_mappings(pid, visit);
}

bool lacks_file_mapping(u32 pid, u64 start, u64 end) {
  const std::string link = fmt::format("/proc/{}/map_files/{:x}-{:x}", pid, start, end);
  // The link outlives its file where other memory has the same bounds, but then leads nowhere.
  char first_letter = 0;
  return ::readlink(link.c_str(), &first_letter, 1) < 0 && errno == ENOENT;
}

// Unlike process_vm_readv, this file does not wait for a page that the target serves by
// userfaultfd.
std::vector<u8> read_process_memory(u32 pid, u64 address, u64 size) {
  const rings::UniqueFd memory(
      ::open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDONLY | O_CLOEXEC));
  if (!memory) return {};
  std::vector<u8> bytes(size);
  const ssize_t read = ::pread(memory.get(), bytes.data(), size, static_cast<off_t>(address));
  bytes.resize(read > 0 ? static_cast<std::size_t>(read) : 0);
  return bytes;
}

void require_own_procfs() {
  std::error_code missing;
  if (std::filesystem::read_symlink("/proc/self", missing) == std::to_string(::getpid())) return;
  throw failure("/proc is missing, or belongs to another pid namespace",
                "mount this one's: mount -t proc proc /proc");
}

u32 own_pid_namespace() {
  constexpr u32 initial = 0xeffffffc;
  struct stat status {};
  if (::stat("/proc/self/ns/pid", &status) != 0 || status.st_ino == initial) return 0;
  return static_cast<u32>(status.st_ino);
}

std::optional<u64> own_resident_bytes() {
  const std::string pages = read_setting("/proc/self/statm");
  const auto sizes = split_at(pages, " ");
  if (sizes.size() < 2) return {};
  return parse_integer(sizes[1]).value_or(0) * static_cast<u64>(::getpagesize());
}

}  // namespace addrtop
