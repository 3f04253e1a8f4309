#include "support/leftovers.h"

#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <map>

namespace test {
namespace {

const std::map<std::string, bpf_cmd> ways_to_list{{"prog_id", BPF_PROG_GET_NEXT_ID},
                                                  {"map_id", BPF_MAP_GET_NEXT_ID},
                                                  {"link_id", BPF_LINK_GET_NEXT_ID}};

// Without taking a reference, which would keep it alive.
bool is_in_the_kernel(const KernelObject& object) {
  std::array<std::uint32_t, 3> request{object.id - 1};  // start_id, next_id, flags
  if (::syscall(SYS_bpf, ways_to_list.at(object.kind), request.data(), sizeof request) == 0)
    return request[1] == object.id;
  if (errno != ENOENT) throw std::runtime_error("cannot list BPF objects");
  return false;
}

}  // namespace

std::set<KernelObject> bpf_objects_of(const Process& process) {
  std::set<KernelObject> objects;
  const std::string folder = "/proc/" + process.pid_text() + "/fdinfo/";
  for (const std::string& fd : names_in(folder)) {
    for (const std::string& line : split(read_file(folder + fd), '\n')) {
      const std::string key = line.substr(0, line.find(':'));
      if (ways_to_list.contains(key))
        objects.insert({key, static_cast<std::uint32_t>(std::stoul(line.substr(key.size() + 1)))});
    }
  }
  return objects;
}

void wait_until_freed(const std::set<KernelObject>& objects) {
  for (const KernelObject& object : objects) {
    wait_until([&] { return !is_in_the_kernel(object); },
               "the kernel to free " + object.kind + " " + std::to_string(object.id));
  }
}

std::multiset<std::string> open_files_of(const Process& process) {
  std::multiset<std::string> files;
  const std::string folder = "/proc/" + process.pid_text() + "/fd/";
  for (const std::string& fd : names_in(folder)) {
    std::error_code closed;
    const std::string file = std::filesystem::read_symlink(folder + fd, closed);
    files.insert(file.starts_with("pipe:") ? "pipe" : file);
  }
  return files;
}

std::vector<pid_t> living_descendants_of(const Process& process) {
  std::vector<pid_t> living;
  for (const std::string& name : names_in("/proc")) {
    const auto pid = static_cast<pid_t>(std::strtol(name.c_str(), nullptr, 10));
    if (pid == 0 || pid == process.pid() || ::getpgid(pid) != process.pid()) continue;
    const std::string status = read_file("/proc/" + name + "/stat");
    if (!status.empty() && status.find(") Z ") == std::string::npos) living.push_back(pid);
  }
  return living;
}

std::set<std::string> names_in(const std::string& folder) {
  std::set<std::string> names;
  std::error_code gone;
  for (std::filesystem::directory_iterator each(folder, gone), end; !gone && each != end;
       each.increment(gone)) {
    names.insert(each->path().filename());
  }
  return names;
}

}  // namespace test
