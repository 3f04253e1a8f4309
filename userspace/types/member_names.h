#pragma once

#include <unordered_map>

#include "model/untyped.h"
#include "types/containers.h"
#include "types/value.h"

namespace addrtop::types {

// What an instruction accesses, such as "shop::Order" and "shop::Order.customer.tier".
struct TypedAccess {
  std::string type{};
  std::string member{};
  std::optional<Untyped> why_not{};

  auto operator<=>(const TypedAccess&) const = default;
};

// Puts types, and the ways through them, into the user's words.
class MemberNames {
 public:
  MemberNames(DwarfIndex& index, TypeReader& reader, Containers& containers)
      : index_(index), reader_(reader), containers_(containers) {}

  // `paths` are those of the pointer.
  TypedAccess of(const Value& pointer, const std::vector<Path>& paths);
  // Empty for a library's private type.
  const std::string& of(const Type& type);

 private:
  // A name in parts, so that the common start of several can be told.
  struct Spelling {
    std::string type;
    std::vector<std::string> steps;
    bool operator==(const Spelling&) const = default;
  };

  Spelling spell(const Value& pointer, const Path& path);
  std::string make_name(const Type& type);
  std::string make_record_name(const Type& type);

  DwarfIndex& index_;
  TypeReader& reader_;
  Containers& containers_;
  std::unordered_map<const Type*, std::string> names_;
};

}  // namespace addrtop::types
