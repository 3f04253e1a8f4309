#include "agent/member_labels.h"

#include <algorithm>

#include "agent/labels.h"
#include "agent/relatives.h"
#include "model/ip_role.h"

namespace addrtop::agent {
namespace {

constexpr std::size_t most_member_labels = 8192;
constexpr std::size_t most_waiting_instructions = 4096;
constexpr std::size_t most_typed_binaries = 1024;
constexpr int role_bits = 16;

}  // namespace

std::string_view MemberLabels::of(const Sample& sample) {
  const ProcessTable& table = roster_.table();
  const Mapping* mapping =
      obstacle_to_type(sample) ? nullptr : table.mapping_at(sample.pid, sample.ip);
  if (mapping == nullptr || !mapping->build_id) return "";
  const auto id = id_and_path_of(*mapping, table.names());
  auto found = binaries_.find(id);
  if (found == binaries_.end()) {
    if (binaries_.size() == most_typed_binaries) return MemberFinder::skipped;
    found = binaries_.try_emplace(BinaryMap<Known>::key_type(id)).first;
  }
  Known& binary = found->second;
  binary.idle_reviews = 0;
  const u64 key =
      (sample.ip - mapping->start + mapping->file_offset) << role_bits | ip_role(sample);
  if (const auto known = binary.labels.find(key); known != binary.labels.end())
    return *known->second;
  if (binary.delay.not_before == end_of_time) return binary.delay.member;

  ++binary.unanswered_samples;
  const bool may_ask = now() >= binary.delay.not_before;
  if (may_ask || waiting_ < most_waiting_instructions || binary.waiting.contains(key)) {
    const auto [entry, is_new] = binary.waiting.try_emplace(key);
    entry->second += sample.period;
    waiting_ += is_new ? 1 : 0;
  }
  if (may_ask) ask(binary, sample.pid, *mapping);
  const auto known = binary.labels.find(key);
  return known != binary.labels.end() ? std::string_view(*known->second) : binary.delay.member;
}

// The hottest instructions come first, so that little of the time stays pending for long.
void MemberLabels::ask(Known& binary, u32 pid, const Mapping& mapping) {
  std::vector<std::pair<u64, u64>> keys(binary.waiting.begin(), binary.waiting.end());
  std::ranges::sort(keys, std::greater{}, &std::pair<u64, u64>::second);
  std::vector<MemberFinder::Question> questions;
  for (const auto& [key, weight] : keys)
    questions.push_back({key >> role_bits, static_cast<at_ip_role>(key % (1 << role_bits))});
  binary.delay = finder_.find(living_relative_of(pid, roster_), mapping, roster_.table().names(),
                              questions, binary.unanswered_samples);

  if (labels_ + keys.size() > most_member_labels) {
    for (auto& entry : binaries_) entry.second.labels.clear();
    texts_.clear();
    labels_ = 0;
  }
  for (std::size_t index = 0; index < keys.size(); ++index) {
    if (!questions[index].member) continue;
    binary.labels[keys[index].first] = &*texts_.insert(name_label(*questions[index].member)).first;
    ++labels_;
    waiting_ -= binary.waiting.erase(keys[index].first);
  }
}

void MemberLabels::review() {
  finder_.review();
  const u64 earlier_revision = std::exchange(revision_, finder_.revision());
  for (auto& [id, binary] : binaries_) {
    ++binary.idle_reviews;
    if (revision_ != earlier_revision) {
      labels_ -= std::erase_if(
          binary.labels, [](const auto& label) { return *label.second == MemberFinder::pending; });
    }
    // Instructions that have cooled make room for others.
    u64 weight = 0;
    for (auto& entry : binary.waiting) weight += entry.second /= 2;
    const u64 least = binary.idle_reviews > 1 ? weight : weight / most_waiting_instructions;
    waiting_ -=
        std::erase_if(binary.waiting, [least](const auto& entry) { return entry.second <= least; });
  }
  // Labels are dear to make again, and the knowledge that a binary has none is not.
  std::erase_if(binaries_, [](const auto& entry) {
    return entry.second.idle_reviews > (entry.second.labels.empty() ? 6U : 60U);
  });
}

}  // namespace addrtop::agent
