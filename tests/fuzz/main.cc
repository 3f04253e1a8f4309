// All targets share one program. Beside libFuzzer's own flags, it takes:
//   --list          print the targets' names
//   --target=NAME
//   --seeds=FOLDER  first write the target's seeds there
//   --briefly       stop after the target's own number of inputs
#include <fmt/format.h>

#include <clocale>
#include <map>

#include "fuzz/target.h"
#include "support/process.h"

namespace {

const std::map<std::string, fuzz::Target> all_targets{
    {"code_file", fuzz::code_file_target()},
    {"config", fuzz::config_target()},
    {"events", fuzz::events_target()},
    {"filter", fuzz::filter_target()},
    {"marks", fuzz::marks_target()},
    {"names", fuzz::names_target()},
    {"perf_data", fuzz::perf_data_target()},
    {"perf_map", fuzz::perf_map_target()},
    {"recipes", fuzz::recipes_target()},
    {"recording", fuzz::recording_target()},
    {"spe", fuzz::spe_target()},
    {"values", fuzz::values_target()},
};

const fuzz::Target* chosen_target = nullptr;

std::optional<std::string> value_of(std::string_view flag, const test::Arguments& arguments) {
  for (const std::string& argument : arguments) {
    if (argument.starts_with(flag)) return argument.substr(flag.size());
  }
  return {};
}

void write_seeds(const std::string& folder) {
  int number = 0;
  for (const std::string& seed : chosen_target->make_seeds())
    test::write_file(fmt::format("{}/seed-{}", folder, ++number), seed);
}

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  static test::Arguments arguments(*argv, *argv + *argc);
  const auto found = all_targets.find(value_of("--target=", arguments).value_or(""));
  if (found == all_targets.end()) {
    const bool lists = value_of("--list", arguments).has_value();
    if (!lists) fmt::print("give --target one of these:\n");
    for (const auto& entry : all_targets) fmt::print("{}\n", entry.first);
    std::exit(lists ? 0 : 2);
  }
  chosen_target = &found->second;
  // Made-up build ids must not reach a server.
  ::unsetenv("DEBUGINFOD_URLS");
  fuzz::require(std::setlocale(LC_CTYPE, "C.UTF-8") != nullptr, "there is a locale for UTF-8");
  if (const auto folder = value_of("--seeds=", arguments)) write_seeds(*folder);

  // Later flags win, so these are defaults.
  test::Arguments defaults{fmt::format("-max_len={}", chosen_target->longest_input), "-timeout=25",
                           "-malloc_limit_mb=1024", "-close_fd_mask=3", "-print_funcs=0"};
  if (value_of("--briefly", arguments))
    defaults.push_back(fmt::format("-runs={}", chosen_target->brief_runs));
  arguments.insert(arguments.begin() + 1, defaults.begin(), defaults.end());
  static std::vector<char*> pointers;
  for (std::string& argument : arguments) pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  *argc = static_cast<int>(arguments.size());
  *argv = pointers.data();
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  chosen_target->run({data, size});
  return 0;
}
