#include "agent/member_labels.h"

#include "agent/labels.h"
#include "agent/relatives.h"
#include "model/ip_role.h"

namespace addrtop::agent {
namespace {

constexpr std::size_t most_member_labels = 8192;
constexpr std::size_t most_typed_binaries = 1024;

}  // namespace

const std::string& MemberLabels::of(const Sample& sample) {
  static const std::string none;
  const ProcessTable& table = roster_.table();
  const Mapping* mapping =
      obstacle_to_type(sample) ? nullptr : table.mapping_at(sample.pid, sample.ip);
  if (mapping == nullptr || !mapping->build_id) return none;
  const auto id = id_and_path_of(*mapping, table.names());
  auto found = binaries_.find(id);
  if (found == binaries_.end()) {
    if (binaries_.size() == most_typed_binaries) return none;
    found = binaries_.try_emplace(BinaryMap<Known>::key_type(id)).first;
  }
  Known& binary = found->second;
  binary.idle_reviews = 0;
  const at_ip_role role = ip_role(sample);
  const u64 key = (sample.ip - mapping->start + mapping->file_offset) << 16 | role;
  if (const auto known = binary.labels.find(key); known != binary.labels.end())
    return *known->second;

  if (binary.not_before == end_of_time || now() < binary.not_before) return none;
  const MemberFinder::Answer answer = finder_.find(living_relative_of(sample.pid, roster_),
                                                   *mapping, table.names(), sample.ip, role);
  binary.not_before = answer.not_before.value_or(0);
  return answer.not_before ? none : remember(binary, key, answer.member);
}

const std::string& MemberLabels::remember(Known& binary, u64 key, std::string_view member) {
  if (++labels_ > most_member_labels) {
    for (auto& entry : binaries_) entry.second.labels.clear();
    texts_.clear();
    labels_ = 1;
  }
  return *(binary.labels[key] = &*texts_.insert(name_label(member)).first);
}

void MemberLabels::review() {
  finder_.review();
  const u64 earlier_revision = std::exchange(revision_, finder_.revision());
  for (auto& [id, binary] : binaries_) {
    ++binary.idle_reviews;
    if (revision_ != earlier_revision)
      labels_ -=
          std::erase_if(binary.labels, [](const auto& label) { return label.second->empty(); });
  }
  // Labels are dear to make again, and the knowledge that a binary has none is not.
  std::erase_if(binaries_, [](const auto& entry) {
    return entry.second.idle_reviews > (entry.second.labels.empty() ? 6U : 60U);
  });
}

}  // namespace addrtop::agent
