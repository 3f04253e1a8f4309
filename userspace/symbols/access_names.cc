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

std::pair<BinaryNames*, u64> AccessNames::binary_at(u32 pid, u64 ip) {
  const Mapping* mapping = table_.mapping_at(pid, ip);
  const bool is_code = mapping != nullptr && (mapping->protection & PROT_EXEC) != 0;
  BinaryNames* binary = is_code ? layouts_.binary_of(pid, *mapping) : nullptr;
  // A JIT may keep its code in a file, which then has no build id.
  if (binary == nullptr || (!mapping->build_id && layouts_.of(pid).symbol_at(ip) != nullptr))
    return {};
  binary->open(pid, *mapping);
  return {binary, ip - mapping->start + mapping->file_offset};
}

void AccessNames::find(Place& place) {
  const auto [binary, file_offset] = binary_at(place.pid, place.ip);
  if (binary == nullptr) {
    place.access.name.untyped = Untyped::no_code;
    return;
  }
  place.access = binary->access_at(file_offset, place.role);
  place.account = &binary->account();
}

}  // namespace addrtop
