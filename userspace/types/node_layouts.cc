#include "types/node_layouts.h"

namespace addrtop::types {
namespace {

class NodeBuilder {
 public:
  NodeBuilder(Type& node, TypeReader& reader) : node_(node), reader_(reader) {}

  void add(std::string_view name, const Type& type, Member::Kind kind = Member::Kind::named) {
    add_at(round_up(node_.size, type.alignment), name, type, kind);
  }
  void add_at(u64 start, std::string_view name, const Type& type,
              Member::Kind kind = Member::Kind::named) {
    if (type.size == 0) return;
    node_.members.push_back({kind, name, start, start + type.size, &type});
    node_.size = std::max(node_.size, start + type.size);
    node_.alignment = std::max(node_.alignment, type.alignment);
  }
  void add_links(std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) add(name, reader_.pointer_to(node_));
  }
  void add_numbers(std::initializer_list<std::string_view> names, u64 size) {
    for (const std::string_view name : names) add(name, reader_.integer(size));
  }
  // `name` is for an element that is no map's.
  void add_payload(const Payload& payload, std::string_view name) {
    const u64 start = round_up(node_.size, payload.alignment);
    if (payload.value == nullptr) {
      add_at(start + payload.element_offset, name, *payload.element);
    } else {
      add_at(start + payload.element_offset, "key", *payload.element, Member::Kind::key);
      add_at(start + payload.value_offset, "value", *payload.value);
    }
    node_.size = start + payload.size;
  }

  // abseil fits as many slots into a node as its parameter of 256 bytes allows.
  void add_b_tree(const Payload& payload, const Type& parameters) {
    constexpr u64 target_size = 256;
    constexpr u64 fewest_slots = 4;
    add_links({"parent"});
    add_numbers({"position", "start", "finish", "max_count"}, 1);
    const u64 start = round_up(node_.size, payload.alignment);
    if (payload.size == 0 || start >= target_size ||
        parameters.own_name.find(", 256,") == std::string_view::npos)
      return;
    const u64 count = std::max((target_size - start) / payload.size, fewest_slots);
    Type slot{.kind = Type::Kind::record, .is_node = true};
    NodeBuilder(slot, reader_).add_payload(payload, "key");
    add_at(start, "", reader_.array_of(reader_.make(std::move(slot)), count),
           Member::Kind::anonymous);
    add("children", reader_.array_of(reader_.pointer_to(node_), count + 1));
  }

  // An inner node of Rust's tree is a leaf, and then its children.
  void add_rust_b_tree(const Payload& payload, const Type& holder) {
    const Member* within = holder.member("data");
    const Type& leaf = within != nullptr ? *within->type : holder;
    const Member* keys = leaf.member("keys");
    if (keys == nullptr || payload.element->size == 0) return;
    const u64 count = keys->type->size / payload.element->size;
    for (const Member& member : leaf.members) {
      if (&member == keys) {
        add_at(member.start, "keys", reader_.array_of(*payload.element, count), Member::Kind::key);
      } else if (member.name == "vals") {
        if (payload.value != nullptr)
          add_at(member.start, "values", reader_.array_of(*payload.value, count));
      } else {
        add_at(member.start, member.name,
               member.name == "parent" ? reader_.pointer_to(node_) : *member.type);
      }
    }
    add_at(leaf.size, "children", reader_.array_of(reader_.pointer_to(node_), count + 1));
  }

 private:
  Type& node_;
  TypeReader& reader_;
};

}  // namespace

Payload Payload::of_one(const Type& element) {
  return {.element = &element, .size = element.size, .alignment = element.alignment};
}

Payload Payload::of_two(const Type& key, const Type& value) {
  if (key.size == 0 || value.size == 0) return of_one(key);
  const u64 alignment = std::max(key.alignment, value.alignment);
  const u64 value_offset = round_up(key.size, value.alignment);
  return {&key, &value, 0, value_offset, round_up(value_offset + value.size, alignment), alignment};
}

Payload Payload::of_pair(const Type& pair) {
  const bool is_tuple = pair.language == Language::rust;
  const Member* key = pair.member(is_tuple ? "__0" : "first");
  const Member* value = pair.member(is_tuple ? "__1" : "second");
  if (key == nullptr) return of_one(pair);
  if (value == nullptr || value->type->size == 0)
    return {key->type, nullptr, key->start, 0, pair.size, pair.alignment};
  return {key->type, value->type, key->start, value->start, pair.size, pair.alignment};
}

void lay_out_node(Type& node, Shape shape, const Payload& payload, const Type& holder,
                  TypeReader& reader) {
  NodeBuilder builder(node, reader);
  switch (shape) {
    case Shape::array:
    case Shape::deque:
    case Shape::rust_array: return;
    case Shape::list:
      builder.add_links({"next", "prev"});
      return builder.add_payload(payload, "value");
    case Shape::forward_list:
      builder.add_links({"next"});
      return builder.add_payload(payload, "value");
    case Shape::tree:
      builder.add_numbers({"color"}, 4);
      builder.add_links({"parent", "left", "right"});
      return builder.add_payload(payload, "key");
    case Shape::chains:
      builder.add_links({"next"});
      builder.add_payload(payload, "key");
      if (payload.size != 0) builder.add_numbers({"hash"}, pointer_size);
      return;
    case Shape::counted:
      builder.add_numbers({"_vptr"}, pointer_size);
      builder.add_numbers({"use_count", "weak_count"}, 4);
      return builder.add_payload(payload, "value");
    case Shape::rust_counted:
      builder.add_numbers({"strong", "weak"}, pointer_size);
      return builder.add_payload(payload, "value");
    case Shape::slots:
    case Shape::boxed_slots:
    case Shape::rust_table: return builder.add_payload(payload, "key");
    case Shape::b_tree: return builder.add_b_tree(payload, holder);
    case Shape::rust_b_tree: return builder.add_rust_b_tree(payload, holder);
  }
}

}  // namespace addrtop::types
