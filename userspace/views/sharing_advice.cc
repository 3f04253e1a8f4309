#include "views/sharing_advice.h"

#include <fmt/format.h>

#include <cctype>
#include <map>

#include "model/text.h"
#include "views/layout_wording.h"
#include "views/sharing_wording.h"

namespace addrtop {
namespace {

// How a language keeps data apart. The texts take the alignment in bytes.
struct SharingCures {
  std::string_view endings;  // of its source files, each followed by a colon
  std::string_view pad_members;
  std::string_view pad_elements;
  std::string_view copies;
};

constexpr auto sharing_cures = std::to_array<SharingCures>({
    {".cc:.cpp:.cxx:.hpp:.hh:", "declare each with alignas({0})",
     "make it a member of a struct that is declared alignas({0})",
     "a thread_local, or an alignas({0}) slot for each thread"},
    {".c:", "declare each with _Alignas({0}), and on the heap use aligned_alloc({0}, ...)",
     "make it an _Alignas({0}) member of a struct, and on the heap use aligned_alloc({0}, ...)",
     "a _Thread_local, or an _Alignas({0}) slot for each thread"},
    {".rs:", "wrap each in a #[repr(align({0}))] struct", "wrap it in a #[repr(align({0}))] struct",
     "a thread_local!, or a #[repr(align({0}))] slot for each thread"},
    {".go:", "put a field _ [{0}]byte before each", "put it in a struct with a field _ [{0}]byte",
     "a local variable, or a slot for each goroutine with a field _ [{0}]byte"},
    {"", "align each to {0} bytes", "align or pad it to {0} bytes",
     "a thread-local variable, or a slot of {0} bytes for each thread"},
});

// Headers and libraries do not tell the program's language, so all of the line's code is asked.
const SharingCures& cures_for(const SharingRow& row) {
  for (const SharedOffset& offset : row.offsets) {
    for (const SharingCode& code : offset.code) {
      const std::string_view place = code.place.srcline;
      const std::size_t colon = place.rfind(':');
      const std::size_t dot = place.rfind('.', colon);
      const bool is_in_libc = starts_with_any(code.place.function, {"pthread_", "lll_", "_"});
      if (is_in_libc || colon == std::string_view::npos || dot == std::string_view::npos) continue;
      for (const SharingCures& cures : sharing_cures) {
        if (cures.endings.find(place.substr(dot, colon + 1 - dot)) != std::string_view::npos)
          return cures;
      }
    }
  }
  return sharing_cures.back();
}

bool has_data_name(const SharedOffset& offset) {
  return offset.has_named_object || !offset.accessed.type.empty();
}

// All elements of an array are one subject, as in "slots[].count". Data without a name goes by
// the function that uses it.
std::string sharing_subject(const SharedOffset& offset) {
  const std::string_view name = data_name(offset);
  if (!has_data_name(offset)) {
    const std::string_view function = offset.code.empty() ? "" : offset.code[0].place.function;
    return fmt::format("{}{}{}", name.empty() ? "memory" : name, function.empty() ? "" : " in ",
                       function);
  }
  std::string subject;
  for (const char letter : name) {
    if (std::isdigit(static_cast<unsigned char>(letter)) == 0 || !subject.ends_with('['))
      subject += letter;
  }
  // Without DWARF, a place in a variable is its name and an offset.
  return subject.substr(0, subject.find("+0x"));
}

// Whether `word` begins a word of `name`, so that "lock" is in "LWLockAcquire" but not in "block".
bool begins_a_word(std::string_view name, std::string word) {
  for (std::size_t at = name.find(word); at != std::string_view::npos;
       at = name.find(word, at + 1)) {
    if (at == 0 || std::isalpha(static_cast<unsigned char>(name[at - 1])) == 0) return true;
  }
  word[0] = static_cast<char>(std::toupper(word[0]));
  return name.find(word) != std::string_view::npos;
}

// The subjects at which the line passes from some threads to others, without repeats.
std::vector<std::string> subjects_to_part(const SharingRow& row) {
  std::vector<std::string> subjects;
  const SharedOffset* previous = nullptr;
  for (const SharedOffset& offset : row.offsets) {
    if (!offset.verdict) continue;
    const bool has_other_users = previous == nullptr || changes_hands(*previous, offset);
    previous = &offset;
    std::string subject = sharing_subject(offset);
    if (has_other_users && std::ranges::find(subjects, subject) == subjects.end())
      subjects.push_back(std::move(subject));
  }
  return subjects;
}

std::string in_prose(std::span<const std::string> names) {
  std::string text;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (i != 0) text += i + 1 == names.size() ? " and " : ", ";
    text += shorten_name(names[i], name_width_in_prose);
  }
  return text;
}

// A standard library's types are not the program's to change.
std::string layout_hint(const SharingRow& row) {
  for (const SharedOffset& offset : row.offsets) {
    const auto [type, member, untyped] = offset.accessed;
    const bool is_standard = type.starts_with("std::") || type.starts_with("core::") ||
                             type.starts_with("alloc::") || type.starts_with("sync") ||
                             type.starts_with("pthread_");
    if (!offset.verdict || type.empty() || is_standard ||
        !member.substr(0, type.size() + 1).ends_with('.'))
      continue;
    return " " + point_to_layout(type);
  }
  return {};
}

Advice advise_padding(const SharingRow& row) {
  const SharingCures& cures = cures_for(row);
  const std::vector<std::string> subjects = subjects_to_part(row);
  const SharedOffset& hottest = hottest_offset(row);
  const std::string_view where =
      row.is_pair ? "one pair of cache lines, which Intel CPUs fetch together" : "one cache line";
  std::string text;
  if (!has_data_name(hottest)) {
    text = fmt::format(
        "Threads on different CPUs use different bytes of {} in {}{}. Put each thread's data {} "
        "bytes from the others'.",
        where, hottest.object.empty() ? "memory" : hottest.object,
        describe_writer(hottest, nullptr), row.padding);
  } else if (subjects.size() == 1) {
    text = fmt::format("Each thread has its own {}, but several lie in {}. Give each {} bytes: {}.",
                       in_prose(subjects), where, row.padding,
                       fmt::format(fmt::runtime(cures.pad_elements), row.padding));
  } else {
    text = fmt::format("Different threads use {}, which lie in {}. Move them {} bytes apart: {}.",
                       in_prose(subjects), where, row.padding,
                       fmt::format(fmt::runtime(cures.pad_members), row.padding));
  }
  // The hottest member may differ from line to line, but the one that has to move does not.
  return {AdviceKind::pad, subjects.at(subjects.size() > 1 ? 1 : 0), 0, text + layout_hint(row)};
}

Advice advise_sharding(const SharingRow& row) {
  const SharedOffset& hottest = hottest_offset(row);
  const std::string subject = sharing_subject(hottest);
  const std::string_view function = hottest.code.empty() ? "" : hottest.code[0].place.function;
  const auto mentions = [](std::string_view name, std::initializer_list<const char*> words) {
    return std::ranges::any_of(words, [&](const char* word) { return begins_a_word(name, word); });
  };
  std::string cure;
  if (mentions(subject, {"use_count", "refcount", "refcnt", "ref_count", "strong"})) {
    cure =
        "Pass the object by reference instead of copying the pointer that counts its users, or "
        "give each thread an object of its own";
  } else if (mentions(subject, {"lock", "mutex", "rwlock", "spinlock"}) ||
             mentions(function, {"lock", "unlock", "mutex", "rwlock", "spinlock"})) {
    cure =
        "Split the lock and the data that it guards into parts, chosen by thread or by key, or "
        "take it once for a batch of work";
    if (subject.starts_with("pthread_"))
      cure += ". To see whose lock it is, record with -g and report --by caller";
  } else {
    cure = fmt::format(
        "Give each thread a copy ({}) and combine the copies where the value is "
        "read, or update it once for a batch of work",
        fmt::format(fmt::runtime(cures_for(row).copies), row.padding));
  }
  return {AdviceKind::shard, subject, 0,
          fmt::format(
              "{} threads on different CPUs use the same bytes of {}{}, so padding will "
              "not help. {}.{}",
              row.threads.size(),
              shorten_name(has_data_name(hottest) ? subject : hottest.object, name_width_in_prose),
              describe_writer(hottest, nullptr), cure, layout_hint(row))};
}

// The lines of one subject.
struct SharingStake {
  Advice advice;  // worded after the costliest
  u64 clashes = 0;
  double clashes_by_chance = 0;  // if two threads were on the lines all the time

  // Data that moves with a task, or with a global lock, takes turns too, but has one user at a
  // time. A change of its layout would gain nothing.
  [[nodiscard]] bool is_used_at_once() const {
    return clashes > 1 && 5 * static_cast<double>(clashes) >= clashes_by_chance;
  }
};

}  // namespace

void advise_on_sharing(const Report& report, std::vector<Advice>& advice) {
  if (!report.sharing) return;
  std::map<std::pair<AdviceKind, std::string>, SharingStake> stakes;
  for (const SharingRow& row : report.sharing->lines) {
    if (!is_contended(row) || is_kernel_address(row.line)) continue;
    const Advice one =
        row.verdict == Verdict::false_sharing ? advise_padding(row) : advise_sharding(row);
    SharingStake& stake =
        stakes.try_emplace({one.kind, one.subject}, SharingStake{one}).first->second;
    const auto samples = static_cast<double>(row.tally.samples);
    stake.advice.share += row.share;
    stake.clashes += row.clashes;
    stake.clashes_by_chance +=
        samples * share_of(samples, static_cast<double>(report.whole.samples));
  }
  for (auto& [key, stake] : stakes) {
    if (stake.is_used_at_once()) advice.push_back(std::move(stake.advice));
  }
}

}  // namespace addrtop
