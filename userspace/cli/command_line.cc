#include <fmt/format.h>

#include <CLI/CLI.hpp>

#include "cli/flags.h"

namespace addrtop::cli {
namespace {

void apply_flag(const Flag& flag, const FlagGroup& group, const std::string& value,
                Options& options) {
  const std::string name = flag.names.substr(0, flag.names.find(','));
  if (group.steers_capture && options.capture_flag.empty()) options.capture_flag = name;
  try {
    flag.apply(options, value);
  } catch (const Error& error) {
    if (!error.excerpt().empty()) throw;
    throw Error(error.kind(), fmt::format("{}: {}", name, error.what()), error.fix());
  }
}

void add_flag(CLI::App& parser, const Flag& flag, const FlagGroup& group, Options& options) {
  const auto apply_each = [&](const CLI::results_t& values) {
    for (const std::string& value : values) apply_flag(flag, group, value, options);
    return true;
  };
  CLI::Option* option = nullptr;
  if (flag.value_name.empty()) {
    option = parser.add_flag_callback(
        flag.names, [apply_each] { apply_each({""}); }, flag.help);
  } else {
    option = parser.add_option(flag.names, CLI::callback_t(apply_each), flag.help)
                 ->type_name(flag.value_name)
                 ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll)
                 ->allow_extra_args(flag.takes_many);
    if (flag.may_omit_value) option->type_size(0, 1)->option_text(flag.value_name);
  }
  option->group(group.title);
}

// Everything after "--" is the command's, however much it looks like our flags.
std::optional<std::vector<std::string>> cut_command(std::vector<std::string>& arguments) {
  const auto dashes = std::ranges::find(arguments, "--");
  if (dashes == arguments.end()) return {};
  std::vector<std::string> command(dashes + 1, arguments.end());
  arguments.erase(dashes, arguments.end());
  return command;
}

bool implies_top(const std::vector<std::string>& arguments) {
  if (arguments.empty()) return true;
  const std::string& first = arguments[0];
  return first.starts_with('-') && first != "-h" && first != "--help" && first != "--version" &&
         first != "--man-page";
}

Error unexpected(const std::string& argument, const Subcommand& subcommand) {
  const std::string help = fmt::format("'addrtop {} --help' lists the flags", subcommand.name);
  if (argument.starts_with('-')) {
    return usage_error(fmt::format("{} has no flag {}", subcommand.name, argument), help);
  }
  std::string fix = help;
  if (subcommand.takes_command)
    fix =
        fmt::format("put -- before a command, as in: addrtop {} -- {}", subcommand.name, argument);
  if (subcommand.name == "report")
    fix = "name a file with -i, as in: addrtop report -i " + argument;
  if (std::ranges::count(subcommands(), argument, &Subcommand::name) != 0)
    fix = fmt::format("put the subcommand first, as in: addrtop {} FLAGS", argument);
  return usage_error(fmt::format("unexpected argument '{}'", argument), fix);
}

}  // namespace

Invocation parse_command_line(std::vector<std::string> arguments) {
  const auto command = cut_command(arguments);
  if (implies_top(arguments)) arguments.insert(arguments.begin(), "top");
  const std::vector<Subcommand> known = subcommands();
  Invocation invocation;

  CLI::App parser("Shows which memory a program waits for, and which code touches it.", "addrtop");
  parser.set_version_flag("--version", "addrtop " ADDRTOP_VERSION);
  parser.add_flag_callback(
      "--man-page", [&] { throw CLI::CallForVersion(man_page(known, ADDRTOP_VERSION), 0); },
      "Print the man page, in roff, and exit");
  parser.get_formatter()->column_width(30);
  parser.allow_extras()->require_subcommand(0, 1);
  std::string names;
  for (const Subcommand& subcommand : known) {
    CLI::App* part = parser.add_subcommand(subcommand.name, subcommand.purpose);
    part->footer("Examples:\n" + subcommand.examples);
    names += " " + subcommand.name;
    // The flags of all subcommands would take the parser milliseconds to set up.
    if (std::ranges::count(arguments, subcommand.name) == 0) continue;
    for (const FlagGroup& group : subcommand.groups) {
      for (const Flag& flag : group.flags) add_flag(*part, flag, group, invocation.options);
    }
  }
  parser.footer(
      "Examples:\n"
      "  sudo addrtop\n"
      "  sudo addrtop record -- ./app\n"
      "  sudo addrtop report\n"
      "  sudo addrtop doctor\n"
      "  addrtop record --help");

  const auto chosen =
      std::ranges::find(known, arguments.empty() ? "" : arguments[0], &Subcommand::name);
  if (!arguments.empty() && arguments[0] == "help") {
    arguments.erase(arguments.begin());
    arguments.emplace_back("--help");
  }
  const std::string first = arguments.empty() ? "" : arguments[0];
  std::ranges::reverse(arguments);
  try {
    parser.parse(arguments);
  } catch (const CLI::Success& request) {
    parser.exit(request);
    return {};
  } catch (const CLI::ParseError& error) {
    throw usage_error(error.what(), fmt::format("'addrtop {} --help' lists the flags", first));
  }
  if (chosen == known.end()) {
    throw usage_error(first.starts_with('-') ? "a subcommand must come first"
                                             : fmt::format("unknown subcommand '{}'", first),
                      "choose from:" + names + "; 'addrtop --help' says what each does");
  }
  if (const auto extras = parser.remaining(true); !extras.empty())
    throw unexpected(extras[0], *chosen);
  if (command) {
    if (!chosen->takes_command)
      throw usage_error(chosen->name + " runs no command", "use top, record or trace");
    if (command->empty()) throw usage_error("no command follows --", "name one, as in: -- ./app");
    invocation.options.target.command = *command;
    invocation.options.capture_flag = "a command";
  }
  invocation.run = chosen->run;
  return invocation;
}

}  // namespace addrtop::cli
