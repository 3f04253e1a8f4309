#include "views/branch_text.h"

#include <fmt/format.h>

#include "model/text.h"

namespace addrtop {
namespace {

void append_branch_end(std::string& out, const BranchEnd& end) {
  if (!end.address) {
    out += '?';
  } else if (end.function.empty()) {
    fmt::format_to(std::back_inserter(out), "{:#x}", *end.address);
  } else {
    append_printable(out, end.function);
  }
  if (end.srcline.empty() || end.srcline == end.function) return;
  out += " (";
  append_printable(out, end.srcline);
  out += ')';
}

}  // namespace

void append_named_branch(std::string& out, const BranchEnd& from, const BranchEnd& to) {
  append_branch_end(out, from);
  out += " -> ";
  append_branch_end(out, to);
}

void append_named_branches(std::string& out, const Sample& sample, const ProcessTable& processes) {
  for_each_branch(sample, [&, start = out.size()](const Branch& branch) {
    if (out.size() != start) out += "; ";
    const auto [from, to] = name_ends(branch, sample, processes);
    append_named_branch(out, from, to);
  });
}

void append_lead_up(std::string& out, const Sample& sample, const ProcessTable& processes) {
  Branch last{};
  unsigned rounds = 0;
  const auto append_last = [&] {
    if (rounds == 0) return;
    out += "    after ";
    const auto [from, to] = name_ends(last, sample, processes);
    append_named_branch(out, from, to);
    if (rounds > 1) fmt::format_to(std::back_inserter(out), ", {} times", rounds);
    out += '\n';
  };
  for_each_branch(sample, [&](const Branch& branch) {
    if (branch.from != last.from || branch.to != last.to) {
      append_last();
      rounds = 0;
    }
    last = branch;
    ++rounds;
  });
  append_last();
}

}  // namespace addrtop
