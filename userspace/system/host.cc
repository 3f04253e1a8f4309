#include "system/host.h"

#include <elf.h>
#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <cstring>

#include "model/nodes.h"
#include "model/text.h"
#include "model/units.h"
#include "system/system_files.h"
#include "system/topology.h"

namespace addrtop {
namespace {

u64 nominal_khz(std::string_view cpuinfo, std::string_view model) {
  if (const u64 khz = khz_in_model_name(model); khz != 0) return khz;
  for (const char* name : {"base_frequency", "cpuinfo_max_freq"}) {
    const auto khz =
        parse_integer(read_setting(fmt::format("/sys/devices/system/cpu/cpu0/cpufreq/{}", name)));
    if (khz) return *khz;
  }
  const std::string mhz = value_of_key(cpuinfo, "cpu MHz");
  return parse_integer(mhz.substr(0, mhz.find('.'))).value_or(0) * 1000;
}

std::string kernel_build_id() {
  const std::string notes = read_text_file("/sys/kernel/notes").value_or("");
  const auto padded = [](std::size_t size) { return (size + 3) & ~std::size_t{3}; };
  for (std::size_t offset = 0; offset + sizeof(Elf64_Nhdr) <= notes.size();) {
    Elf64_Nhdr note;
    std::memcpy(&note, &notes[offset], sizeof note);
    const std::size_t name = offset + sizeof note;
    const std::size_t value = name + padded(note.n_namesz);
    offset = value + padded(note.n_descsz);
    if (offset <= notes.size() && note.n_type == NT_GNU_BUILD_ID &&
        notes.compare(name, 3, "GNU") == 0) {
      return to_hex(notes.substr(value, note.n_descsz));
    }
  }
  return {};
}

// The setting lists its choices, with the present one in brackets.
std::string huge_page_mode() {
  const std::string choices = read_setting("/sys/kernel/mm/transparent_hugepage/enabled");
  const std::size_t start = choices.find('[') + 1;
  return choices.substr(start, choices.find(']') - start);
}

void describe_memory(HostFacts& host) {
  for (const NodeFacts& node : list_nodes())
    host.node_cpus.push_back({node.number, fmt::to_string(fmt::join(node.cpus, ","))});
  if (host.node_cpus.size() == 1) host.nodes = {all_memory_on(host.node_cpus[0].node)};
  for (const CacheFacts& cache : list_caches(0)) {
    if (cache.holds_data && cache.bytes != 0) host.caches.push_back({cache.level, cache.bytes});
  }
  host.huge_page_mode = huge_page_mode();
}

}  // namespace

std::vector<NodeRange> describe_nodes(const std::string& root) {
  const std::string system = root + "/sys/devices/system/";
  const auto number_after = [](std::string_view prefix, std::string_view name) {
    return name.starts_with(prefix) ? parse_integer(name.substr(prefix.size())) : std::nullopt;
  };
  const u64 block_size =
      parse_integer("0x" + read_setting(system + "memory/block_size_bytes")).value_or(0);
  std::vector<NodeRange> blocks;
  std::vector<u64> nodes;
  for (const std::string& folder : list_folder(system + "node")) {
    const auto node = number_after("node", folder);
    if (!node) continue;
    nodes.push_back(*node);
    for (const std::string& name : list_folder(fmt::format("{}node/{}", system, folder))) {
      if (const auto block = number_after("memory", name))
        blocks.push_back({*block * block_size, (*block + 1) * block_size, *node});
    }
  }
  // That holds also without memory hotplug, whose blocks these are.
  if (nodes.size() == 1) return {all_memory_on(nodes[0])};
  return joined_ranges(std::move(blocks));
}

HostFacts describe_host() {
  utsname system{};
  ::uname(&system);
  const std::string cpuinfo = cpu_description();
  const std::string model = value_of_key(cpuinfo, "model name");
  HostFacts host{
      .name = system.nodename,
      .kernel = system.release,
      .kernel_build_id = kernel_build_id(),
      .arch = system.machine,
      .cpu_model = model,
      .cpus = online_cpus().size(),
      .cpu_khz = nominal_khz(cpuinfo, model),
      .page_size = static_cast<u64>(::sysconf(_SC_PAGESIZE)),
      .line_size = static_cast<u64>(std::max(::sysconf(_SC_LEVEL1_DCACHE_LINESIZE), 0L))};
  describe_memory(host);
  return host;
}

// The first CPU's part only: reading on would ask every CPU for its speed.
std::string cpu_description(const std::string& root) {
  std::string text(4096, '\0');
  if (FILE* file = std::fopen((root + "/proc/cpuinfo").c_str(), "re")) {
    text.resize(std::fread(text.data(), 1, text.size(), file));
    static_cast<void>(std::fclose(file));
  }
  return text;
}

}  // namespace addrtop
