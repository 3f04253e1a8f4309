#include "capture/allocs/code_files.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "binary/elf_file.h"
#include "binary/mapped_file.h"
#include "model/text.h"
#include "system/invoking_user.h"
#include "system/procfs.h"
#include "system/system_files.h"

namespace addrtop::allocs {
namespace {

constexpr int loader_patience_ms = 20'000;

// Empty for a static program.
std::string loader_of(const std::string& program) {
  const auto file = ElfFile::from(open_regular_file(program));
  const auto segments = file ? file->segments(PT_INTERP) : std::vector<GElf_Phdr>();
  if (segments.empty()) return {};
  std::array<char, PATH_MAX> path{};
  const auto offset = static_cast<off_t>(segments[0].p_offset);
  return ::pread(file->fd(), path.data(), path.size() - 1, offset) > 0 ? path.data() : "";
}

// Only the loader knows its search path. The program chooses its loader, which therefore gets no
// more privileges than the command has.
std::string list_of_loader(std::string loader, std::string program) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) rings::throw_system_error(errno, "pipe");
  const rings::UniqueFd from_loader(ends[0]);
  rings::UniqueFd loaders_end(ends[1]);
  std::string flag = "--list";
  const std::array<char*, 4> arguments{loader.data(), flag.data(), program.data(), nullptr};
  const auto user = InvokingUser::find();
  const pid_t child = ::fork();
  if (child < 0) rings::throw_system_error(errno, "fork");
  if (child == 0) {
    ::dup2(loaders_end.get(), STDOUT_FILENO);
    ::dup2(::open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    if (!user || user->become() == 0) ::execv(loader.c_str(), arguments.data());
    ::_exit(1);
  }
  loaders_end.reset();

  std::string list;
  std::array<char, 4096> part{};
  for (pollfd readable{from_loader.get(), POLLIN, 0};;) {
    const int ready = ::poll(&readable, 1, loader_patience_ms);
    if (ready < 0 && errno == EINTR) continue;
    const ssize_t size = ready > 0 ? ::read(readable.fd, part.data(), part.size()) : 0;
    if (size <= 0) break;
    list.append(part.data(), static_cast<std::size_t>(size));
  }
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  return list;
}

}  // namespace

std::vector<CodeFile> mapped_code_files(u32 pid) {
  std::vector<CodeFile> files;
  read_mappings(pid, [&files](const ProcessEvent& event) {
    if ((event.protection & PROT_EXEC) != 0 && event.inode != 0)
      files.push_back({event.name, event.inode, event.start, event.start + event.length});
  });
  return files;
}

std::vector<CodeFile> coming_code_files(u32 pid) {
  const std::string link = fmt::format("/proc/{}/exe", pid);
  const std::string loader = loader_of(link);
  if (loader.empty()) return {};
  std::error_code ignored;
  const std::string list = list_of_loader(loader, std::filesystem::read_symlink(link, ignored));

  // "\tlibc.so.6 => /lib/libc.so.6 (0x7f0000000000)", or only the part from the path on.
  std::vector<CodeFile> files;
  for (std::string_view line : split_lines(list)) {
    line = line.substr(0, line.rfind(" (0x"));
    const std::size_t arrow = line.find(" => ");
    const std::string path = std::filesystem::absolute(
        trim(arrow == std::string_view::npos ? line : line.substr(arrow + 4)), ignored);
    struct stat status {};
    if (::stat(path.c_str(), &status) == 0) files.push_back({path, status.st_ino});
  }
  return files;
}

}  // namespace addrtop::allocs
