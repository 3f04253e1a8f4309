#include "system/system_files.h"

#include <dirent.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <memory>

#include "model/error.h"
#include "model/text.h"
#include "model/units.h"
#include "rings/unique_fd.h"

namespace addrtop {
namespace {

std::vector<u32> read_cpu_list(const std::string& path) {
  auto cpus = parse_cpu_list(read_setting(path));
  if (!cpus) throw failure("cannot read " + path, "mount sysfs at /sys");
  return std::move(*cpus);
}

}  // namespace

std::optional<std::string> read_text_file(const std::string& path) {
  const rings::UniqueFd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return {};
  std::string text;
  std::array<char, 4096> block{};
  while (true) {
    const ssize_t count = ::read(file.get(), block.data(), block.size());
    if (count < 0) return {};
    if (count == 0) return text;
    text.append(block.data(), static_cast<std::size_t>(count));
  }
}

std::string read_setting(const std::string& path) {
  return std::string(trim(read_text_file(path).value_or("")));
}

std::vector<std::string> list_folder(const std::string& path) {
  std::vector<std::string> names;
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(path.c_str()), ::closedir);
  while (const dirent* entry = folder ? ::readdir(folder.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

std::vector<std::string_view> split_lines(std::string_view text) { return split_at(text, "\n"); }

std::string value_of_key(std::string_view text, std::string_view key) {
  for (const std::string_view line : split_lines(text)) {
    const std::size_t colon = line.find(':');
    if (trim(line.substr(0, colon)) == key) return std::string(trim(line.substr(colon + 1)));
  }
  return {};
}

std::vector<u32> online_cpus() { return read_cpu_list("/sys/devices/system/cpu/online"); }

u32 cpu_number_limit() { return read_cpu_list("/sys/devices/system/cpu/possible").back() + 1; }

}  // namespace addrtop
