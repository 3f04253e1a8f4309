#include <fmt/format.h>

#include <map>

#include "cli/flags.h"
#include "model/field_table.h"
#include "model/text.h"

namespace addrtop::cli {
namespace {

constexpr std::string_view man_opening = R"(.nh
.ad l
.SH NAME
addrtop \- show which memory a program waits for, and which code touches it
.SH SYNOPSIS
.B addrtop
.RI [ SUBCOMMAND "] [" FLAG ...]
.RB [ \-\-
.IR COMMAND ...]
.SH DESCRIPTION
addrtop samples memory accesses with Intel PEBS, AMD IBS or Arm SPE where there is a PMU, and with
a timer where there is none.
It also times page faults and watches addresses.
eBPF filters and aggregates the samples in the kernel.
.PP
That needs root, or CAP_BPF and CAP_PERFMON.
Without them you can sample your own processes, if kernel.perf_event_paranoid is 2 or less.
Reading a file needs no privileges.
.PP
Data goes to standard output, and everything else to standard error.
Defaults are in parentheses below.
)";

constexpr std::string_view man_closing = R"(.SH EXIT STATUS
0 is success, 1 a failure, 2 wrong usage and 3 a regression that report \-\-fail\-above has found.
With a command and no failure of addrtop's, it is the command's own, or 128 + N after signal N.
.SH ENVIRONMENT
.TP
.B SUDO_UID
A command runs as this user; unset it to run the command as root.
.TP
.B DEBUGINFOD_URLS
Servers to ask for missing debug information.
.TP
.BR COLUMNS ", " NO_COLOR
The width of tables; no colours in top.
.TP
.B ADDRTOP_DEBUG
Set to 1, it adds libbpf's messages to an error.
.SH FILES
.TP
.I addrtop.data
The default recording.
.TP
.I \(ti/.cache/addrtop/binaries
Copies of sampled binaries that a build may replace, or that are not at their paths on the host.
.SH SEE ALSO
.BR perf (1),
.BR perf_event_open (2)
.PP
The manual begins at
.I share/doc/addrtop/README.md
under the prefix of the installation.
)";

// So that what is copied from the page can be typed.
std::string roff_text(std::string_view text) {
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char letter : text) {
    switch (letter) {
      case '\\': escaped += "\\e"; break;
      case '-': escaped += "\\-"; break;
      case '\'': escaped += "\\(aq"; break;
      default: escaped += letter;
    }
  }
  return escaped;
}

std::string roff_flags(const FlagGroup& group) {
  std::string text;
  for (const Flag& flag : group.flags) {
    const std::string names = fmt::format("{}", fmt::join(split_list(flag.names), ", "));
    text += ".TP\n";
    if (names.starts_with('-')) text += fmt::format("\\fB{}\\fR", roff_text(names));
    if (names.starts_with('-') && !flag.value_name.empty()) text += ' ';
    text += fmt::format("\\fI{}\\fR\n{}\n", roff_text(flag.value_name), roff_text(flag.help));
  }
  return text;
}

}  // namespace

std::string man_page(std::span<const Subcommand> subcommands, std::string_view version) {
  std::string page = fmt::format(".TH ADDRTOP 1 \"\" \"addrtop {}\"\n{}", version, man_opening);
  std::map<std::string, std::string> first_to_list;
  for (const Subcommand& subcommand : subcommands) {
    page += fmt::format(".SH addrtop {}\n{}.\n.PP\n.EX\n{}\n.EE\n", subcommand.name,
                        roff_text(subcommand.purpose), roff_text(subcommand.examples));
    for (const FlagGroup& group : subcommand.groups) {
      page += fmt::format(".SS {}\n", roff_text(group.title));
      const auto [first, is_new] = first_to_list.emplace(roff_flags(group), subcommand.name);
      page += is_new ? first->first : fmt::format("As for\n.BR {} .\n", first->second);
    }
  }
  page += ".SH KEYS\n";
  for (const Field key : all_keys())
    page += fmt::format(".TP\n.B {}\n{}\n", name_of(key), roff_text(info_of(key).help));
  return page.append(man_closing);
}

}  // namespace addrtop::cli
