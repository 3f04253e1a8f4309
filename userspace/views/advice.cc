#include "views/advice.h"

#include <fmt/format.h>

#include "views/topic.h"
#include "views/wording.h"

namespace addrtop {

std::string_view name_of(AdviceKind kind) {
  constexpr std::array names{"pad", "shard", "reorder", "split", "huge-pages", "numa", "prefault"};
  return names.at(static_cast<std::size_t>(kind));
}

std::vector<Advice> list_advice(const Report& report) {
  std::vector<Advice> advice;
  for (const Topic* topic : topics) {
    if (topic->advise != nullptr) topic->advise(report, advice);
  }
  std::erase_if(advice, [](const Advice& one) { return one.share < least_share_for_advice; });
  std::ranges::stable_sort(advice, std::greater(), &Advice::share);
  return advice;
}

std::string describe_advice(const Advice& advice) {
  return fmt::format("{} {}: {}", whole_percent(advice.share), name_of(advice.kind), advice.text);
}

void append_advice(std::string& out, std::span<const Advice> advice) {
  constexpr std::size_t most_printed = 4;
  if (advice.empty()) return;
  out += "\nAdvice, with the share that is at stake\n";
  for (const Advice& one : advice.first(std::min(advice.size(), most_printed)))
    append_paragraph(out, describe_advice(one));
  if (advice.size() > most_printed)
    out += fmt::format("({} more with --format json)\n", advice.size() - most_printed);
}

void add_advice(JsonWriter& json, std::span<const Advice> advice, std::string_view key) {
  json.add_objects(key, advice, [&](const Advice& one) {
    json.add_text("kind", name_of(one.kind));
    json.add_text("subject", one.subject);
    json.add_fraction("share", one.share);
    json.add_text("text", one.text);
  });
}

}  // namespace addrtop
