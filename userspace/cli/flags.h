#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "cli/options.h"

// What each flag means, apart from the library that parses them.
namespace addrtop::cli {

using Text = const std::string&;

struct Flag {
  std::string names;       // as in "-p,--pid"
  std::string value_name;  // empty for a switch
  std::string help;
  // `apply` is called for each occurrence. The cause of its usage error lacks the flag's name.
  std::function<void(Options&, const std::string&)> apply;
  bool takes_many = false;      // as in -i A B
  bool may_omit_value = false;  // `apply` then gets an empty text
};

struct FlagGroup {
  std::string title;
  std::vector<Flag> flags;
  bool steers_capture = false;
};

struct Subcommand {
  std::string name;
  std::string purpose;
  std::string examples;
  std::vector<FlagGroup> groups;
  std::function<int(const Options&)> run;  // returns the exit status
  bool takes_command = false;
};

// The flags that several subcommands share. They fill Options; a subcommand keeps its other flags
// in a struct of its own, which its functions capture.
FlagGroup target_flags();
FlagGroup source_flags();
FlagGroup extra_flags();
Flag lead_up_flag();
FlagGroup filter_flags();
Flag keys_flag(std::string help);
Flag bucket_flag();
Flag budget_flag(std::string_view usual);
Flag interval_flag(std::string help);
Flag input_flag(std::string help);
Flag format_flag(bool offers_pages = false);

// Joins the choices for a help text, as in "a, b or c".
std::string one_of(std::span<const std::string> choices);

// Each subcommand is defined in the file of its name.
Subcommand top_subcommand();
Subcommand record_subcommand();
Subcommand trace_subcommand();
Subcommand report_subcommand();
Subcommand export_subcommand();
Subcommand agent_subcommand();
Subcommand stat_subcommand();
Subcommand list_subcommand();
Subcommand doctor_subcommand();

inline std::vector<Subcommand> subcommands() {
  return {top_subcommand(),    record_subcommand(), trace_subcommand(),
          report_subcommand(), export_subcommand(), agent_subcommand(),
          stat_subcommand(),   list_subcommand(),   doctor_subcommand()};
}

// addrtop(1) in roff, from the definitions that --help shows too.
std::string man_page(std::span<const Subcommand> subcommands, std::string_view version);

}  // namespace addrtop::cli
