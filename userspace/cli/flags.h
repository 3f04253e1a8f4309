#pragma once

#include <functional>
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
  // Called for each occurrence. Throws a usage error, whose cause lacks the flag's name.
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

// What several subcommands share.
FlagGroup target_flags();
FlagGroup source_flags();
FlagGroup extra_flags();
FlagGroup filter_flags();
Flag keys_flag(std::string help);
Flag bucket_flag();
Flag budget_flag(std::string_view usual);
Flag interval_flag(std::string help);
Flag input_flag(std::string help);
Flag format_flag();

}  // namespace addrtop::cli
