#pragma once

#include <unordered_map>

#include "model/untyped.h"
#include "types/paths.h"
#include "types/record_place.h"
#include "types/type_store.h"
#include "types/value.h"

namespace addrtop::types {

// What an instruction accesses, such as "shop::Order" and "shop::Order.customer.tier".
struct TypedAccess {
  std::string type{};
  std::string member{};
  std::optional<Untyped> why_not{};
  RecordPlace place{};

  auto operator<=>(const TypedAccess&) const = default;
};

// Puts types, and the ways through them, into the user's words.
class MemberNames {
 public:
  explicit MemberNames(TypeStore& types) : types_(types) {}
  MemberNames(const MemberNames&) = delete;
  MemberNames& operator=(const MemberNames&) = delete;
  virtual ~MemberNames() = default;

  // `paths` are those of the pointer.
  TypedAccess of(const Value& pointer, const std::vector<Path>& paths);
  // Empty for a library's private type.
  const std::string& of(const Type& type);

 protected:
  // These two get only types with names of their own. In C, those are all there is to say.
  virtual std::string record_name(const Type& type) { return std::string(type.own_name); }
  virtual std::string scalar_name(const Type& type);

 private:
  // A name in parts, so that the common start of several can be told.
  struct Spelling {
    std::string type;
    std::vector<std::string> steps;
    std::string_view origin{};
    bool operator==(const Spelling&) const = default;
  };

  Spelling spell(const Value& pointer, const Path& path);
  std::string make_name(const Type& type);

  TypeStore& types_;
  std::unordered_map<const Type*, std::string> names_;
};

}  // namespace addrtop::types
