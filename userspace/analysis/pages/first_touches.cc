#include "analysis/pages/first_touches.h"

#include <map>
#include <set>

namespace addrtop {
namespace {

constexpr u64 nameless_toucher = ~u32{0};

// The node of the memory that has the most remote samples, or else the most.
std::optional<u64> home_node_of(const NumaRow& row, SortBy sort) {
  const bool is_remote = row.locality.remote_share(sort) >= 0.1;
  for (const NodePair& pair : row.pairs) {
    if (!is_remote || pair.cpu_node != pair.memory_node) return pair.memory_node;
  }
  return {};
}

}  // namespace

u64 FirstTouches::process_name_of(const Sample& sample) const {
  return table_.process_name(sample).value_or(nameless_toucher);
}

std::string_view FirstTouches::text(u64 name) const {
  return name != nameless_toucher ? table_.names().text(name) : "";
}

void FirstTouches::add_fault(const Sample& sample, u64 cpu_node, std::optional<u64> memory_node) {
  // By default, a new page comes from the node of the CPU.
  const std::array<u64, 6> key{process_name_of(sample),
                               table_.name(Field::object, sample).value_or(nameless_toucher),
                               memory_node.value_or(cpu_node),
                               table_.thread_name(sample).value_or(nameless_toucher),
                               table_.name(Field::function, sample).value_or(nameless_toucher),
                               cpu_node};
  const std::size_t index = fault_index_.index_of(key.data());
  fault_weights_.resize(fault_index_.size());
  // One fault on a huge page places as much memory as many on small ones.
  fault_weights_[index] += sample.period << (std::clamp<u32>(sample.page_shift, 12, 30) - 12);
}

void FirstTouches::add_kernel_time(const Sample& sample, u64 cpu_node) {
  const std::array key{process_name_of(sample), cpu_node};
  sites_.add(static_cast<u32>(site_groups_.index_of(key.data())), sample);
}

void FirstTouches::explain(std::span<NumaRow> objects, SortBy sort) const {
  // By process, object and node. What is inferred has no object.
  using Place = std::tuple<std::string_view, std::optional<std::string_view>, u64>;
  std::map<Place, std::pair<u64, FirstTouch>> heaviest;
  const auto offer = [&heaviest](const Place& place, u64 weight, const FirstTouch& touch) {
    auto& best = heaviest[place];
    if (weight >= best.first) best = {weight, touch};
  };
  for (std::size_t index = 0; index < fault_weights_.size(); ++index) {
    const std::span<const u64> key = fault_index_.key(index);
    offer({text(key[0]), text(key[1]), key[2]}, fault_weights_[index],
          {text(key[3]), text(key[4]), key[5]});
  }
  constexpr u64 least_site_samples = 5;
  for (const FaultSites::Site& site : sites_.sites()) {
    const std::span<const u64> key = site_groups_.key(site.group);
    if (site.tally.samples < least_site_samples) continue;
    offer({text(key[0]), std::nullopt, key[1]}, site.tally.weight,
          {site.thread, site.function, key[1], true});
  }
  // Which object the sampled time went to is unknown, so only a process's hottest gets the guess.
  std::set<std::string_view> processes;
  for (NumaRow& object : objects) {
    const bool is_hottest = processes.insert(object.process).second;
    const std::optional<u64> node = home_node_of(object, sort);
    if (!node) continue;
    auto found = heaviest.find({object.process, object.name, *node});
    if (found == heaviest.end() && is_hottest)
      found = heaviest.find({object.process, std::nullopt, *node});
    if (found != heaviest.end()) object.first_touch = found->second.second;
  }
}

}  // namespace addrtop
