#include "symbols/access_names.h"

#include <sys/mman.h>

#include "model/ip_role.h"

namespace addrtop {

AccessName AccessNames::of(const Sample& sample) {
  constexpr std::size_t remembered_accesses = 4096;
  if (const auto obstacle = obstacle_to_type(sample)) return {.untyped = obstacle};
  const at_ip_role role = ip_role(sample);
  if (is_kernel_address(sample.ip)) return kernel_.access_at(sample.ip, role == AT_IP_FOLLOWS);
  if (places_.empty()) places_.resize(remembered_accesses);
  Place& place = places_[at_mix(sample.pid, sample.ip) % remembered_accesses];
  if (place.ip != sample.ip || place.pid != sample.pid || place.role != role ||
      place.generation != table_.generation()) {
    place = {sample.ip, table_.generation(), sample.pid, role};
    find(place);
  }
  warnings_.count(NameWarnings::Subject::access, place.account, place.access.lack);
  return place.access.name;
}

void AccessNames::find(Place& place) {
  const Mapping* mapping = table_.mapping_at(place.pid, place.ip);
  const bool is_code = mapping != nullptr && (mapping->protection & PROT_EXEC) != 0;
  BinaryNames* binary = is_code ? layouts_.binary_of(place.pid, *mapping) : nullptr;
  // A JIT may keep its code in a file, which then has no build id.
  if (binary == nullptr ||
      (!mapping->build_id && layouts_.of(place.pid).symbol_at(place.ip) != nullptr)) {
    place.access.name.untyped = Untyped::no_code;
    return;
  }
  binary->open(place.pid, *mapping);
  place.access = binary->access_at(place.ip - mapping->start + mapping->file_offset, place.role);
  place.account = &binary->account();
}

}  // namespace addrtop
