#include "analysis/call_tree.h"

#include <numeric>

namespace addrtop {
namespace {

constexpr std::size_t max_call_nodes = std::size_t{1} << 18;
constexpr std::size_t max_call_depth = 256;
constexpr u32 no_frame_name = ~u32{0};

u64 call_label(CallNode::Kind kind, std::optional<u32> name) {
  return static_cast<u64>(kind) << 32 | name.value_or(no_frame_name);
}

}  // namespace

void CallTree::add_frames(const Sample& sample, u64 ip) {
  const auto kind = is_kernel_address(ip) ? CallNode::Kind::kernel : CallNode::Kind::user;
  const std::size_t before = labels_.size();
  for (const Frame& frame : processes_.frames(sample.pid, ip)) {
    if (frame.function) labels_.push_back(call_label(kind, frame.function));
  }
  if (labels_.size() != before) return;
  const Mapping* mapping = processes_.mapping_at(sample.pid, ip);
  labels_.push_back(
      call_label(kind, mapping != nullptr ? std::optional(mapping->name) : std::nullopt));
}

void CallTree::list_labels(const Sample& sample) {
  labels_.clear();
  const AccessName access = processes_.access_of(sample);
  if (access.type && !has_named_object(sample, processes_))
    labels_.push_back(call_label(CallNode::Kind::object, access.member));
  if (const auto object = processes_.name(Field::object, sample))
    labels_.push_back(call_label(CallNode::Kind::object, object));
  // A chain begins where the interrupt came, which the sample's own ip tells more exactly.
  const bool skips_first = has(sample, AT_HAS_IP);
  if (skips_first) add_frames(sample, sample.ip);
  bool is_broken = has(sample, AT_CHAIN_BROKEN) || has(sample, AT_CHAIN_CUT);
  for (const at_extra_kind side : {AT_EXTRA_KERNEL_CHAIN, AT_EXTRA_USER_CHAIN}) {
    const bool is_user = side == AT_EXTRA_USER_CHAIN;
    const auto chain = extra_block(sample, side);
    saw_chains_ = saw_chains_ || !chain.empty();
    const bool is_own_side = is_user != has(sample, AT_IN_KERNEL);
    for (std::size_t frame = skips_first && is_own_side ? 1 : 0; frame < chain.size(); ++frame) {
      // Code without frame pointers sends the walk off to numbers that are no addresses.
      if (is_user && chain[frame] != unsure_frame &&
          processes_.mapping_at(sample.pid, chain[frame]) == nullptr) {
        is_broken = true;
        break;
      }
      add_frames(sample, frame == 0 ? chain[frame] : chain[frame] - 1);
    }
  }
  if (is_broken || labels_.size() > max_call_depth) {
    labels_.resize(std::min(labels_.size(), max_call_depth));
    labels_.push_back(call_label(CallNode::Kind::broken, {}));
  }
}

void CallTree::on_samples(SampleBatch batch) {
  for (const Sample* sample : batch) {
    whole_.add(*sample);
    list_labels(*sample);
    u64 parent = 0;
    for (auto label = labels_.rbegin(); label != labels_.rend(); ++label) {
      const std::array key{parent, *label};
      const auto node =
          index_.size() < max_call_nodes ? index_.index_of(key.data()) : index_.find(key.data());
      if (!node) {
        ++shortened_;
        break;
      }
      if (*node == tallies_.size()) tallies_.emplace_back();
      tallies_[*node].add(*sample);
      parent = *node + 1;
    }
  }
}

CallPicture CallTree::picture(SortBy sort, std::size_t most) const {
  if (!saw_chains_) return {};
  // A parent is at least as heavy as its child and is older, so it is kept if the child is.
  std::vector<u32> kept(tallies_.size());
  std::iota(kept.begin(), kept.end(), 0);
  std::ranges::stable_sort(kept, std::greater(),
                           [&](u32 node) { return tallies_[node].measure(sort); });
  keep_first(kept, most);
  const auto parent_of = [this](u32 node) { return index_.key(node)[0]; };
  std::ranges::stable_sort(kept, {}, parent_of);

  CallPicture picture{{}, tallies_.size() - kept.size(), shortened_};
  std::vector<std::pair<u32, u32>> open;  // a node and its depth
  const auto open_children = [&](u64 parent, u32 depth) {
    const auto first = std::ranges::lower_bound(kept, parent, {}, parent_of);
    for (auto child = std::ranges::upper_bound(kept, parent, {}, parent_of); child != first;)
      open.emplace_back(*--child, depth);
  };
  for (open_children(0, 0); !open.empty();) {
    const auto [node, depth] = open.back();
    open.pop_back();
    const Label label = index_.key(node)[1];
    const auto name = static_cast<u32>(label);
    picture.nodes.push_back({name != no_frame_name ? processes_.names().text(name) : "",
                             static_cast<CallNode::Kind>(label >> 32), depth,
                             tallies_[node].samples,
                             share_of(tallies_[node].measure(sort), whole_.measure(sort))});
    open_children(u64{node} + 1, depth + 1);
  }
  return picture;
}

}  // namespace addrtop
