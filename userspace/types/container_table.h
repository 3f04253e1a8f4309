#pragma once

#include <array>
#include <string_view>

#include "model/integers.h"

// The containers of libstdc++, abseil and Rust, and the library classes that tell what they hold.
namespace addrtop::types {

// How a container keeps its elements.
enum class Shape : u8 {
  array,
  deque,
  list,
  forward_list,
  tree,
  chains,
  counted,      // beside the counts of std::shared_ptr
  slots,        // in an open hash table
  boxed_slots,  // behind the pointers in one
  b_tree,
  rust_array,  // behind a pointer to bytes
  rust_counted,
  rust_table,  // below the control bytes
  rust_b_tree,
};

struct ContainerKind {
  Shape shape;
  std::string_view name;
  std::string_view name_as_map{};
  std::string_view erased{};  // what its pointers to nodes are declared to lead to
};

namespace kinds {
inline constexpr ContainerKind vector{Shape::array, "std::vector"};
inline constexpr ContainerKind deque{Shape::deque, "std::deque"};
inline constexpr ContainerKind list{Shape::list, "std::list", "", "_List_node_base"};
inline constexpr ContainerKind forward_list{Shape::forward_list, "std::forward_list", "",
                                            "_Fwd_list_node_base"};
inline constexpr ContainerKind tree{Shape::tree, "std::set", "std::map", "_Rb_tree_node_base"};
inline constexpr ContainerKind chains{Shape::chains, "std::unordered_set", "std::unordered_map",
                                      "_Hash_node_base"};
inline constexpr ContainerKind shared{Shape::counted, "std::shared_ptr", "", "_Sp_counted_base<"};
inline constexpr ContainerKind flat_hash{Shape::slots, "absl::flat_hash_set", "absl::flat_hash_map",
                                         "map_slot_type<"};
inline constexpr ContainerKind node_hash{Shape::boxed_slots, "absl::node_hash_set",
                                         "absl::node_hash_map"};
inline constexpr ContainerKind b_tree{Shape::b_tree, "absl::btree_set", "absl::btree_map"};
inline constexpr ContainerKind vec{Shape::rust_array, "Vec"};
inline constexpr ContainerKind arc{Shape::rust_counted, "Arc"};
inline constexpr ContainerKind rc{Shape::rust_counted, "Rc"};
inline constexpr ContainerKind hash_map{Shape::rust_table, "HashSet", "HashMap"};
inline constexpr ContainerKind b_tree_map{Shape::rust_b_tree, "BTreeSet", "BTreeMap"};
}  // namespace kinds

// A class template that belongs to a container, with the classes within it.
struct Holder {
  enum class Arguments : u8 {
    first,  // is the element, which for a map is a pair
    second,
    key_and_value,
    in_first,  // which is a holder itself
  };
  enum class Role : u8 { part, whole, node };

  std::string_view start_of_name;
  const ContainerKind* kind;
  Role role = Role::part;
  Arguments arguments = Arguments::first;
};

inline constexpr auto holders = [] {
  using enum Holder::Arguments;
  using enum Holder::Role;
  using namespace kinds;
  return std::to_array<Holder>({
      {"_Vector_base<", &vector, whole},
      {"_Deque_base<", &deque, whole},
      {"_Deque_iterator<", &deque},
      {"_List_base<", &list, whole},
      {"list<", &list},
      {"_List_iterator<", &list},
      {"_List_const_iterator<", &list},
      {"_List_node<", &list, node},
      {"_Fwd_list_base<", &forward_list, whole},
      {"_Fwd_list_iterator<", &forward_list},
      {"_Fwd_list_const_iterator<", &forward_list},
      {"_Fwd_list_node<", &forward_list, node},
      {"_Rb_tree<", &tree, whole, second},
      {"_Rb_tree_iterator<", &tree},
      {"_Rb_tree_const_iterator<", &tree},
      {"_Rb_tree_node<", &tree, node},
      {"_Hashtable<", &chains, whole, second},
      {"_Map_base<", &chains, part, second},
      {"_Node_iterator_base<", &chains},
      {"_Hash_node<", &chains, node},
      {"__shared_ptr<", &shared, whole},
      {"__weak_ptr<", &shared},
      {"_Sp_counted_ptr_inplace<", &shared, node},

      {"raw_hash_set<", nullptr, whole, in_first},
      {"raw_hash_map<", nullptr, whole, in_first},
      {"FlatHashSetPolicy<", &flat_hash},
      {"FlatHashMapPolicy<", &flat_hash, part, key_and_value},
      {"NodeHashSetPolicy<", &node_hash},
      {"NodeHashMapPolicy<", &node_hash, part, key_and_value},
      {"btree<", nullptr, whole, in_first},
      {"btree_node<", nullptr, node, in_first},
      {"set_params<", &b_tree},
      {"map_params<", &b_tree, part, key_and_value},

      {"RawVec<", &vec, whole},
      {"ArcInner<", &arc, node},
      {"RcInner<", &rc, node},
      {"RcBox<", &rc, node},
      {"RawTable<", &hash_map, whole},
      {"RawIterRange<", &hash_map},
      {"Bucket<", &hash_map},
      {"LeafNode<", &b_tree_map, node, key_and_value},
      {"InternalNode<", &b_tree_map, node, key_and_value},
  });
}();

}  // namespace addrtop::types
