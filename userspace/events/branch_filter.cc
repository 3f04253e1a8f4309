#include "events/branch_filter.h"

#include <fmt/format.h>
#include <linux/perf_event.h>

#include <algorithm>

#include "model/error.h"
#include "model/text.h"
#include "model/vocabulary.h"

namespace addrtop {
namespace {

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
