#pragma once

#include "analysis/diff.h"
#include "views/advice.h"
#include "views/format.h"

// How a comparison is shown. None of the sentences is escaped yet.
namespace addrtop {

struct AdviceChanges {
  std::vector<Advice> gone;
  std::vector<Advice> added;
  std::vector<Advice> kept;  // as the new side has it
};

// Takes the advice of each run. A side has the advice that most of its runs have.
AdviceChanges compare_advice(std::span<const std::vector<Advice>> before,
                             std::span<const std::vector<Advice>> after);

// For every format but a page.
void print_diff(const Diff& diff, const AdviceChanges& advice, const Format& format,
                Output& output);

// A measure with its unit, and without a sign.
std::string format_amount(const Diff& diff, double measure);
// As in "-810 ms", or "~ -5.00 ms" where that is not significant.
std::string format_change(const Diff& diff, const DiffRow& row);
// The headings of a row's figures, and the figures. The change is the first.
std::vector<std::string_view> figure_headings(const Diff& diff);
std::vector<std::string> figures_of(const Diff& diff, const DiffRow& row);

// A line on what one side is, then those on its samples and its findings.
std::vector<std::string> describe_side(const Diff& diff, bool is_new);
// What has changed in all, and whether that can be trusted.
std::vector<std::string> describe_whole(const Diff& diff);
// Which rows are shown, and how they were judged.
std::string describe_method(const Diff& diff);
// A sentence on each piece of advice that is gone, new or still there.
std::vector<std::string> describe_advice_changes(const AdviceChanges& advice);
// A sentence on one of the diff's `grown` rows.
std::string describe_growth(const Diff& diff, const DiffRow& row);

}  // namespace addrtop
