#pragma once

#include <algorithm>
#include <memory>
#include <unordered_set>
#include <vector>

#include "model/integers.h"

namespace addrtop {

// Ranges of addresses, ordered by their member `start`. A copy shares all its memory with the
// original, and a change then copies only the few nodes on its way through the B+ tree. So a forked
// process costs what it changes. The copies of one map belong to one thread.
//
// Pointers to ranges are valid until the map's next change.
template <typename Range, std::size_t NodeSize = 32>
class RangeMap {
 public:
  // The nodes that walks over several maps have passed.
  using Visited = std::unordered_set<const void*>;

  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }

  // The last range that starts at or before the address; null if there is none.
  [[nodiscard]] const Range* at_or_before(u64 address) const {
    if (empty() || address < root_->starts.front()) return nullptr;
    const Node* node = root_.get();
    while (!node->is_leaf()) node = node->children[node->place_of(address)].get();
    return &node->ranges[node->place_of(address)];
  }

  // The first range that starts at or after the address; null if there is none.
  [[nodiscard]] const Range* at_or_after(u64 address) const {
    return empty() ? nullptr : first_from(*root_, address);
  }

  // The range that holds the address, in a map whose ranges have an `end` and do not overlap.
  [[nodiscard]] const Range* covering(u64 address) const {
    const Range* range = at_or_before(address);
    return range != nullptr && address < range->end ? range : nullptr;
  }

  // Adds a range, in the place of one with the same start.
  void put(Range range) {
    if (empty()) root_ = std::make_shared<Node>();
    put_below(root_, std::move(range));
    if (root_->starts.size() <= NodeSize) return;
    auto above = std::make_shared<Node>();
    above->starts = {root_->starts.front()};
    above->children.push_back(std::move(root_));
    split_child(*above, 0);
    root_ = std::move(above);
  }

  // Removes the ranges that start from `first` up to and including `last`.
  void erase(u64 first, u64 last) {
    for (const Range* range = at_or_before(last); range != nullptr && range->start >= first;
         range = at_or_before(last)) {
      erase_below(root_, range->start);
      --size_;
      while (root_->children.size() == 1) root_ = NodePointer(root_->children.front());
    }
  }

  // Calls `visit` for each range, from the lowest.
  template <typename Visit>
  void for_each(const Visit& visit) const {
    walk(
        root_, [](const NodePointer& /*node*/) { return false; }, visit);
  }

  // Calls `visit` for each range but those shared with a map that was walked with `visited` before.
  template <typename Visit>
  void for_each_once(Visited& visited, const Visit& visit) const {
    const auto was_visited = [&visited](const NodePointer& node) {
      return node.use_count() > 1 && !visited.insert(node.get()).second;
    };
    walk(root_, was_visited, visit);
  }

  // Calls `visit` for each range that `other` has no equal of. What the two share takes no time.
  template <typename Visit>
  void for_each_not_in(const RangeMap& other, const Visit& visit) const {
    const auto is_shared = [&other](const NodePointer& node) { return other.holds(*node); };
    walk(root_, is_shared, [&](const Range& range) {
      const Range* same = other.at_or_before(range.start);
      if (same == nullptr || *same != range) visit(range);
    });
  }

 private:
  struct Node;
  using NodePointer = std::shared_ptr<Node>;

  // A leaf has a range for each start, and any other node a child, whose lowest start that is.
  struct Node {
    std::vector<u64> starts;
    std::vector<NodePointer> children;
    std::vector<Range> ranges;

    [[nodiscard]] bool is_leaf() const { return children.empty(); }
    // The place of the last start at or before the address, else the first place. The search has no
    // branches, since sampled addresses would defeat their prediction.
    [[nodiscard]] std::size_t place_of(u64 address) const {
      std::size_t place = 0;
      for (std::size_t count = starts.size(); count > 1; count -= count / 2)
        place += starts[place + count / 2] <= address ? count / 2 : 0;
      return place;
    }
  };

  template <typename Items>
  static auto iterator_at(Items& items, std::size_t place) {
    return items.begin() + static_cast<std::ptrdiff_t>(place);
  }

  static Node& unshared(NodePointer& node) {
    if (node.use_count() > 1) node = std::make_shared<Node>(*node);
    return *node;
  }

  static const Range* first_from(const Node& node, u64 address) {
    for (std::size_t place = node.place_of(address); place < node.starts.size(); ++place) {
      const Range* range =
          node.is_leaf() ? &node.ranges[place] : first_from(*node.children[place], address);
      if (range != nullptr && range->start >= address) return range;
    }
    return nullptr;
  }

  void put_below(NodePointer& pointer, Range&& range) {
    Node& node = unshared(pointer);
    std::size_t place = node.place_of(range.start);
    if (!node.is_leaf()) {
      node.starts[place] = std::min(node.starts[place], range.start);
      put_below(node.children[place], std::move(range));
      if (node.children[place]->starts.size() > NodeSize) split_child(node, place);
    } else if (!node.starts.empty() && node.starts[place] == range.start) {
      node.ranges[place] = std::move(range);
    } else {
      if (!node.starts.empty() && node.starts[place] < range.start) ++place;
      node.starts.insert(iterator_at(node.starts, place), range.start);
      node.ranges.insert(iterator_at(node.ranges, place), std::move(range));
      ++size_;
    }
  }

  template <typename Item>
  static std::vector<Item> take_upper_half(std::vector<Item>& items) {
    const auto middle = iterator_at(items, items.size() / 2);
    std::vector<Item> upper(std::make_move_iterator(middle), std::make_move_iterator(items.end()));
    items.erase(middle, items.end());
    items.shrink_to_fit();
    return upper;
  }

  static void split_child(Node& parent, std::size_t place) {
    Node& lower = *parent.children[place];
    auto upper =
        std::make_shared<Node>(Node{take_upper_half(lower.starts), take_upper_half(lower.children),
                                    take_upper_half(lower.ranges)});
    parent.starts.insert(iterator_at(parent.starts, place + 1), upper->starts.front());
    parent.children.insert(iterator_at(parent.children, place + 1), std::move(upper));
  }

  // Nodes are not merged, only removed once empty: the tree gets no deeper by that.
  static void erase_below(NodePointer& pointer, u64 start) {
    Node& node = unshared(pointer);
    const std::size_t place = node.place_of(start);
    if (node.is_leaf()) {
      node.ranges.erase(iterator_at(node.ranges, place));
    } else {
      erase_below(node.children[place], start);
      if (const Node& child = *node.children[place]; !child.starts.empty()) {
        node.starts[place] = child.starts.front();
        return;
      }
      node.children.erase(iterator_at(node.children, place));
    }
    node.starts.erase(iterator_at(node.starts, place));
  }

  [[nodiscard]] bool holds(const Node& wanted) const {
    const Node* node = root_.get();
    while (node != nullptr && node != &wanted && !node->is_leaf())
      node = node->children[node->place_of(wanted.starts.front())].get();
    return node == &wanted;
  }

  template <typename Skip, typename Visit>
  static void walk(const NodePointer& node, const Skip& skip, const Visit& visit) {
    if (!node || node->starts.empty() || skip(node)) return;
    for (const NodePointer& child : node->children) walk(child, skip, visit);
    for (const Range& range : node->ranges) visit(range);
  }

  NodePointer root_;
  std::size_t size_ = 0;
};

}  // namespace addrtop
