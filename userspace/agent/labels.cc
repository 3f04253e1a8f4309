#include "agent/labels.h"

#include <algorithm>

#include "agent/random_names.h"
#include "binary/mapped_file.h"
#include "model/text.h"

namespace addrtop::agent {
namespace {

constexpr std::size_t longest_label = 160;
constexpr std::string_view hex_digits = "0123456789abcdefABCDEF";
constexpr auto nowhere = std::string_view::npos;

std::string shortened(std::string_view text) {
  std::size_t end = 0;
  while (end < std::min(text.size(), longest_label))
    end += first_code_point(text.substr(end)).length;
  return printable(text.substr(0, end));
}

// As in "ID", "docker-ID.scope" and "kubepods-pod1.slice:cri-containerd:ID".
std::string_view container_in(std::string_view folder) {
  constexpr std::size_t id_length = 64;
  constexpr std::size_t short_id_length = 12;
  if (constexpr std::string_view lxc = "lxc.payload."; folder.starts_with(lxc))
    return folder.substr(lxc.size());
  for (const std::string_view word : split_at(folder, "-:.")) {
    if (word.size() == id_length && word.find_first_not_of(hex_digits) == nowhere)
      return word.substr(0, short_id_length);
  }
  return {};
}

// As in "podUID", and "kubepods-burstable-podUID.slice" with _ for each -. A static pod's has none.
std::string pod_in(std::string_view folder) {
  const std::size_t inner = folder.find("-pod");
  if (inner == nowhere && !folder.starts_with("pod")) return {};
  folder.remove_prefix(inner == nowhere ? 3 : inner + 4);
  std::string uid(folder.substr(0, folder.find_first_not_of("0123456789abcdef-_")));
  std::ranges::replace(uid, '_', '-');
  return uid.size() == 36 || uid.size() == 32 ? uid : "";
}

struct CgroupName {
  enum Rank { none, root, path, slice, unit, container } rank = none;
  std::string text{};
};

CgroupName name_of_cgroup(std::string_view path) {
  if (path.empty()) return {};
  CgroupName name{path == "/" ? CgroupName::root : CgroupName::path, std::string(path)};
  std::string pod;
  std::string_view container;
  std::string_view parent;
  for (const std::string_view folder : split_at(path, "/")) {
    if (std::string uid = pod_in(folder); !uid.empty()) {
      pod = std::move(uid);
      container = {};  // that of the node, where nodes are containers
    }
    if (const std::string_view id = parent == "lxc" ? folder : container_in(folder); !id.empty())
      container = id;
    parent = folder;
    for (const std::string_view kind : {".service", ".scope", ".socket", ".mount", ".swap"}) {
      if (folder.ends_with(kind)) name = {CgroupName::unit, std::string(folder)};
    }
    if (folder.ends_with(".slice") && name.rank != CgroupName::unit)
      name = {CgroupName::slice, std::string(folder)};
  }
  if (pod.empty() && container.empty()) return name;
  std::string text = pod.empty() ? "" : "pod:" + pod;
  if (!container.empty())
    text.append(pod.empty() ? "" : "/").append("container:").append(container);
  return {CgroupName::container, text};
}

}  // namespace

std::string name_label(std::string_view name) {
  constexpr std::size_t address_digits = 12;
  std::string kept;
  while (!name.empty()) {
    const bool has_prefix = name.starts_with("0x") && name.find_first_of(hex_digits, 2) == 2;
    const std::size_t digits =
        std::min(name.find_first_not_of(hex_digits, has_prefix ? 2 : 0), name.size());
    const bool is_address = has_prefix || digits >= address_digits;
    kept += is_address ? '*' : name[0];
    name.remove_prefix(is_address ? digits : 1);
  }
  return shortened(kept);
}

std::string process_label(std::string_view name) {
  return name_label(without_random_parts(name, false));
}

std::string object_label(std::string_view object, std::string_view mapping) {
  if (object.starts_with("[stack:")) return "[stack]";
  const std::string_view path = plain_path(mapping);
  if (object == file_name_of(path)) {
    if (path.starts_with("/SYSV") || path == "/dev/zero") return "[shared]";
    if (path != mapping && is_path_on_disk(path)) return "[deleted]";
  }
  if (object != file_name_of(path) && object != path) return name_label(object);
  return name_label(without_random_parts(object, is_scratch_path(path)));
}

// Where v1 is mounted, a runtime may have put the process into any of the hierarchies.
std::string cgroup_label(std::string_view unified, std::string_view listing) {
  CgroupName best = name_of_cgroup(unified);
  for (const std::string_view wanted :
       {"", "name=systemd", "perf_event", "memory", "cpu", "pids"}) {
    if (wanted.empty() && !unified.empty()) continue;
    // "id:controllers:path"
    for (const std::string_view line : split_at(listing, "\n")) {
      const std::size_t first = line.find(':') + 1;
      const std::size_t second = line.find(':', first);
      if (second == nowhere) continue;
      const auto controllers = split_at(line.substr(first, second - first), ",");
      if (wanted.empty() ? !controllers.empty() : std::ranges::count(controllers, wanted) == 0)
        continue;
      CgroupName name = name_of_cgroup(line.substr(second + 1));
      if (name.rank > best.rank) best = std::move(name);
    }
  }
  return shortened(best.text);
}

}  // namespace addrtop::agent
