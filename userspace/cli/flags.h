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
  bool takes_many = false;  // as in -i A B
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
FlagGroup filter_flags();
Flag keys_flag(std::string help);
Flag bucket_flag();
Flag budget_flag(std::string_view usual);
Flag interval_flag(std::string help);
Flag input_flag(std::string help);
Flag format_flag(bool offers_pages = false);

// Joins the choices for a help text, as in "a, b or c".
std::string one_of(std::span<const std::string> choices);

}  // namespace addrtop::cli
