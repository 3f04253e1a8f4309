#include "events/event_syntax.h"

#include <fmt/format.h>
#include <linux/perf_event.h>

#include <algorithm>
#include <set>

#include "events/event_names.h"
#include "model/error.h"
#include "model/text.h"
#include "model/units.h"
#include "model/vocabulary.h"

namespace addrtop {
namespace {

constexpr std::size_t nowhere = std::string_view::npos;
constexpr std::string_view modifier_letters = "ukhpPDGH";
constexpr std::string_view breakpoint_prefix = "mem:";
constexpr u8 highest_precision = 3;
constexpr std::size_t longest_event_list = std::size_t{128} << 10;

Error malformed(std::string_view text, std::string_view why) {
  return usage_error(
      fmt::format("the event '{}' {}", text, why),
      "write NAME:MODIFIERS, PMU/TERM=VALUE,.../MODIFIERS or {EVENT,EVENT}:MODIFIERS");
}

std::vector<std::string_view> split_events(std::string_view list) {
  auto [items, missing, has_nested_group] = split_event_list(list);
  if (has_nested_group) throw malformed(list, "has a group inside a group");
  if (missing != 0) throw malformed(list, missing == '}' ? "lacks its }" : "lacks its last /");
  return std::move(items);
}

bool are_modifiers(std::string_view text) {
  return text.find_first_not_of(modifier_letters) == nowhere;
}

Error unknown_modifier(std::string_view text) {
  return usage_error(fmt::format("unknown modifier in the event '{}'", text),
                     "use u (user), k (kernel), h (hypervisor), G (guest), H (host), D (pinned), "
                     "p to ppp (precise) or P (as precise as can be)");
}

void apply_modifiers(std::string_view modifiers, EventSpec& event) {
  const auto has = [modifiers](char letter) { return modifiers.find(letter) != nowhere; };
  perf_event_attr& attr = event.attr;
  if (has('u') || has('k') || has('h')) {
    attr.exclude_user = !has('u');
    attr.exclude_kernel = !has('k');
    attr.exclude_hv = !has('h');
  }
  if (has('G') || has('H')) {
    attr.exclude_guest = !has('G');
    attr.exclude_host = !has('H');
  }
  if (has('D')) attr.pinned = 1;
  const auto precision = std::ranges::count(modifiers, 'p');
  if (precision > highest_precision) throw malformed(event.name, "is more precise than ppp");
  if (precision != 0) attr.precise_ip = static_cast<u8>(precision) & highest_precision;
  event.least_precision = static_cast<u8>(attr.precise_ip);
  if (has('P') && attr.type != PERF_TYPE_SOFTWARE && attr.type != PERF_TYPE_BREAKPOINT) {
    attr.precise_ip = highest_precision;
  }
}

// Moves each :MODIFIERS at the end of `text` into the result.
std::string cut_modifiers(std::string_view& text) {
  std::string modifiers;
  for (std::size_t colon = text.rfind(':');
       colon != nowhere && are_modifiers(text.substr(colon + 1)); colon = text.rfind(':')) {
    modifiers.insert(0, text.substr(colon + 1));
    text = text.substr(0, colon);
  }
  return modifiers;
}

std::optional<std::string_view> given_name(std::string_view terms) {
  for (const std::string_view term : split_at(terms, ",")) {
    if (trim(term).starts_with("name=")) return trim(term.substr(term.find('=') + 1));
  }
  return {};
}

struct Unmodified {
  std::vector<EventSpec> events;
  std::string modifiers;
  std::optional<std::string_view> name{};
};

Unmodified read_with_terms(std::string_view text, const HardwareSupport& hardware) {
  const std::size_t first = text.find('/');
  const std::size_t last = text.rfind('/');
  const std::string_view terms = text.substr(first + 1, last - first - 1);
  std::string modifiers(text.substr(last + 1));
  std::erase(modifiers, ':');
  if (!are_modifiers(modifiers)) throw unknown_modifier(text);
  const std::string_view head = text.substr(0, first);
  if (!is_event_name(head, hardware)) {
    return {events_of_pmu(head, terms, hardware), modifiers, given_name(terms)};
  }
  return {events_named_with(head, terms, hardware), modifiers, given_name(terms)};
}

Unmodified read_event(std::string_view text, const HardwareSupport& hardware) {
  if (text.find_first_of("{}") != nowhere) throw malformed(text, "has a stray brace");
  const bool is_breakpoint = text.starts_with(breakpoint_prefix);
  if (!is_breakpoint && text.find('/') != nowhere) return read_with_terms(text, hardware);
  std::string_view name = text;
  const std::string modifiers = cut_modifiers(name);
  if (is_breakpoint) {
    EventSpec event = watch_event(name.substr(std::min(breakpoint_prefix.size(), name.size())));
    event.name = name;
    return {{event}, modifiers};
  }
  // Only libpfm4's names have colons of their own.
  const std::size_t colon = name.find(':');
  if (colon != nowhere && is_event_name(name.substr(0, colon), hardware)) {
    throw unknown_modifier(text);
  }
  return {events_named(name, hardware), modifiers};
}

std::vector<EventSpec> parse_event(std::string_view text, std::string_view group_modifiers,
                                   const HardwareSupport& hardware) {
  auto [events, modifiers, name] = read_event(text, hardware);
  modifiers += group_modifiers;
  for (EventSpec& event : events) {
    if (!modifiers.empty()) event.name += (event.name.ends_with('/') ? "" : ":") + modifiers;
    if (name) event.name = *name;
    apply_modifiers(modifiers, event);
    recognise_driver(event, hardware);
  }
  return std::move(events);
}

std::vector<EventSpec> parse_members(std::string_view item, const HardwareSupport& hardware) {
  if (!item.starts_with('{')) return parse_event(item, "", hardware);
  const std::size_t end = item.rfind('}');
  std::string_view tail = item.substr(end + 1);
  const std::string modifiers = cut_modifiers(tail);
  if (!tail.empty()) throw unknown_modifier(item);
  std::vector<EventSpec> members;
  for (const std::string_view text : split_events(item.substr(1, end - 1))) {
    std::ranges::move(parse_event(text, modifiers, hardware), std::back_inserter(members));
  }
  if (members.empty()) throw malformed(item, "is an empty group");
  return members;
}

// A group cannot span kinds of core, so each kind gets a group of its own.
void add_groups(const std::vector<EventSpec>& members, const HardwareSupport& hardware,
                std::vector<EventSpec>& events) {
  std::set<std::vector<u32>> cpu_sets;
  for (const EventSpec& member : members) cpu_sets.insert(member.cpus);
  if (cpu_sets.size() > 1) cpu_sets.erase(std::vector<u32>{});
  for (const std::vector<u32>& cpus : cpu_sets) {
    std::vector<EventSpec> group;
    for (const EventSpec& member : members) {
      if (member.cpus.empty() || member.cpus == cpus) group.emplace_back(member).cpus = cpus;
    }
    add_group(std::move(group), hardware, events);
  }
}

constexpr auto branch_words = std::to_array<Word>({
    {"any", PERF_SAMPLE_BRANCH_ANY},
    {"any_call", PERF_SAMPLE_BRANCH_ANY_CALL},
    {"any_ret", PERF_SAMPLE_BRANCH_ANY_RETURN},
    {"call", PERF_SAMPLE_BRANCH_CALL},
    {"ind_call", PERF_SAMPLE_BRANCH_IND_CALL},
    {"ind_jmp", PERF_SAMPLE_BRANCH_IND_JUMP},
    {"cond", PERF_SAMPLE_BRANCH_COND},
    {"stack", PERF_SAMPLE_BRANCH_CALL_STACK},
    {"abort_tx", PERF_SAMPLE_BRANCH_ABORT_TX},
    {"in_tx", PERF_SAMPLE_BRANCH_IN_TX},
    {"no_tx", PERF_SAMPLE_BRANCH_NO_TX},
    {"u", PERF_SAMPLE_BRANCH_USER},
    {"k", PERF_SAMPLE_BRANCH_KERNEL},
    {"hv", PERF_SAMPLE_BRANCH_HV},
    {"no_flags", PERF_SAMPLE_BRANCH_NO_FLAGS},
    {"no_cycles", PERF_SAMPLE_BRANCH_NO_CYCLES},
    {"save_type", PERF_SAMPLE_BRANCH_TYPE_SAVE},
    {"priv", PERF_SAMPLE_BRANCH_PRIV_SAVE},
});

constexpr u64 kinds =
    PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_ANY_CALL | PERF_SAMPLE_BRANCH_ANY_RETURN |
    PERF_SAMPLE_BRANCH_CALL | PERF_SAMPLE_BRANCH_IND_CALL | PERF_SAMPLE_BRANCH_IND_JUMP |
    PERF_SAMPLE_BRANCH_COND | PERF_SAMPLE_BRANCH_CALL_STACK | PERF_SAMPLE_BRANCH_ABORT_TX;

}  // namespace

EventList split_event_list(std::string_view list) {
  if (list.size() > longest_event_list) {
    throw usage_error(
        fmt::format("the list of events is longer than {}", format_size(longest_event_list)),
        "name fewer events, or check that it is the text that you meant");
  }
  EventList split;
  std::size_t start = 0;
  bool in_terms = false;
  bool in_group = false;
  for (std::size_t i = 0; i <= list.size(); ++i) {
    const char letter = i < list.size() ? list[i] : ',';
    if (letter == '{' && in_group) split.has_nested_group = true;
    if (letter == '{' || letter == '}') in_group = letter == '{';
    if (in_group) continue;
    if (letter == '/' && !list.substr(start).starts_with(breakpoint_prefix)) in_terms = !in_terms;
    if (in_terms || (letter != ',' && letter != ' ')) continue;
    if (i > start) split.items.push_back(list.substr(start, i - start));
    start = i + 1;
  }
  if (in_group || in_terms) split.missing = in_group ? '}' : '/';
  return split;
}

std::vector<EventSpec> parse_events(const std::vector<std::string>& lists,
                                    const HardwareSupport& hardware) {
  std::vector<EventSpec> events;
  for (const std::string& list : lists) {
    const std::vector<std::string_view> items = split_events(trim(list));
    if (items.empty()) throw usage_error("-e names no event", "name one, as in -e page-faults");
    for (const std::string_view item : items) {
      const std::vector<EventSpec> members = parse_members(item, hardware);
      if (item.starts_with('{')) {
        add_groups(members, hardware, events);
      } else {
        for (const EventSpec& member : members) add_group({member}, hardware, events);
      }
    }
  }
  return events;
}

EventSpec watch_event(std::string_view text) {
  const Watch watch = parse_watch(text);
  EventSpec event{.name = std::string(text), .watch = watch};
  event.attr.type = PERF_TYPE_BREAKPOINT;
  if (watch.symbol.empty()) aim_breakpoint(event.attr, watch, 0, 0);
  return event;
}

u64 parse_branch_filter(std::string_view list) {
  u64 bits = 0;
  for (const std::string_view text : split_list(list)) {
    const auto* word = std::ranges::find(branch_words, lower_case(text), &Word::text);
    if (word == branch_words.end()) {
      std::string fix = "choose from:";
      for (const Word& known : branch_words) fix.append(" ").append(known.text);
      throw usage_error(fmt::format("unknown kind of branch '{}'", text), fix);
    }
    bits |= word->bits;
  }
  return (bits & kinds) == 0 ? bits | PERF_SAMPLE_BRANCH_ANY : bits;
}

}  // namespace addrtop
