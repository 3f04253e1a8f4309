#pragma once

#include "types/containers.h"
#include "types/member_names.h"

namespace addrtop::types {

// Gives types their scopes, and a library's private classes the names of their containers.
class DwarfTypeNames final : public MemberNames {
 public:
  DwarfTypeNames(DwarfIndex& index, TypeReader& reader, Containers& containers)
      : MemberNames(reader), index_(index), containers_(containers) {}

 private:
  std::string record_name(const Type& type) override;
  std::string scalar_name(const Type& type) override;

  DwarfIndex& index_;
  Containers& containers_;
};

}  // namespace addrtop::types
