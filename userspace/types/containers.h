#pragma once

#include <map>
#include <string>

#include "types/node_layouts.h"
#include "types/paths.h"

namespace addrtop::types {

// Whether a type stands for the nodes of some kind of container, whatever they hold.
bool is_erased(const Type& type);

// What the standard libraries and abseil keep behind pointers to bytes or to base classes. It makes
// up a type for each container's nodes, which is named as the container is.
class Containers {
 public:
  Containers(DwarfIndex& index, TypeReader& reader) : index_(index), reader_(reader) {}

  // What the pointer at the end of a path leads to.
  Target target_of(const Path& path);
  // The node that `erased` stands for in a method of a container or its iterator; else null.
  const Type* node_in(Dwarf_Die function, const Type& erased);
  // The container of which a library's private class is the whole, or a base; else empty.
  std::string_view container_name_of(const Type& type);

 private:
  // A library's class that tells which container it belongs to.
  struct Match {
    const Holder* holder = nullptr;  // null for any other class
    Holder::Role role = Holder::Role::part;
    Dwarf_Die entry{};
    const Type* node = nullptr;  // once it was made
    Payload payload{};
  };

  Match& match_of(Dwarf_Die entry, int depth = 0);
  const Type& node_of(Match& match);
  std::optional<Target> retarget(Match& match, std::string_view member, const Type& target);
  // An open array that is a part of a node's container, such as its buckets.
  const Type& companion(const Type& node, std::string_view member, const Type& element,
                        const Type* below = nullptr);
  const Type& vtable_of(const Type& record);
  std::string plurality_of(const Match& match, std::string_view name, std::string_view arguments);

  DwarfIndex& index_;
  TypeReader& reader_;
  std::unordered_map<const void*, Match> matches_;
  std::deque<std::string> node_names_;
  std::map<std::pair<const Type*, std::string_view>, const Type*> companions_;
};

}  // namespace addrtop::types
