#include "agent/agent.h"

#include "agent/http_server.h"
#include "cli/agent_config.h"
#include "cli/flag_values.h"
#include "cli/messages.h"
#include "views/summary.h"

namespace addrtop::cli {
namespace {

using agent::Settings;

struct AgentFlags {
  Settings settings;
  std::vector<Setting> given;
  std::optional<std::string> config;
  bool only_checks = false;
};

u64 size_between(Text text, u64 least, u64 most) {
  return require(within(parse_size(text), least, most), text,
                 fmt::format("a size from {} to {}", format_size(least), format_size(most)),
                 "give one such as 64M or 2G");
}

u64 long_duration(Text text) {
  constexpr u64 day = 86'400 * ns_per_second;
  return require(within(duration(text), ns_per_second / 10, 3650 * day), text,
                 "a time from 100ms to ten years", "give one such as 30s, 10m or 7d");
}

void add_sources(Settings& settings, Text list) {
  const auto names = split_list(list);
  if (names.empty()) throw usage_error("the list is empty", "name sources, such as timer,faults");
  for (const std::string_view name : names)
    settings.sources.push_back(parse_source(lower_case(name)));
}

std::string not_empty(Text text) {
  if (text.empty()) throw usage_error("the name is empty", "give one, or drop the flag");
  return text;
}

// `settings` must outlive the flags.
std::vector<FlagGroup> agent_groups(Settings& settings) {
  const auto own = [&settings](std::string names, std::string value_name, std::string help,
                               void (*apply)(Settings&, Text)) {
    return Flag{std::move(names), std::move(value_name), std::move(help),
                [&settings, apply](Options&, Text text) { apply(settings, text); }};
  };
  FlagGroup target = target_flags();
  target.title = "Target (-a unless given)";
  FlagGroup source = source_flags();
  std::erase_if(source.flags, [](const Flag& flag) {
    return flag.names == "--source" || flag.names == "--replay" || flag.names == "--repeat";
  });
  source.flags.insert(
      source.flags.begin(),
      own("--source", "NAME,...", "As for record, but several; auto adds faults to its choice",
          add_sources));
  source.flags.push_back(budget_flag("1%"));

  const FlagGroup service{
      "Service",
      {own("--listen", "HOST:PORT", "Serve /metrics and /healthz here (127.0.0.1:9747)",
           [](Settings& to, Text text) {
             to.listen = require(agent::parse_endpoint(text), text, "an address",
                                 "write it as 127.0.0.1:9747, [::1]:9747, or :9747 for all");
           }),
       own("--user", "NAME", "Become this user after the set-up",
           [](Settings& to, Text text) { to.user = not_empty(text); }),
       own("--max-series", "N", "Label sets for each metric and source; the rest is 'other' (100)",
           [](Settings& to, Text text) {
             to.series.most = require(within(parse_integer(text), 1, 100'000), text,
                                      "a number of series", "give 1 to 100000");
           }),
       own("--series-ttl", "TIME",
           "Drop a series this long after its last sample, if its process is gone (5m)",
           [](Settings& to, Text text) { to.series.ttl = long_duration(text); })}};
  FlagGroup spool{
      "Recordings",
      {own("--spool", "DIR", "Keep recordings in this folder",
           [](Settings& to, Text text) { to.spool.folder = not_empty(text); }),
       own("--spool-size", "SIZE", "Stay below this, with the copies of binaries (1G)",
           [](Settings& to, Text text) {
             to.spool.size = size_between(text, 1 << 20, u64{1} << 50);
           }),
       own("--spool-age", "TIME", "Delete those older than this (1d)",
           [](Settings& to, Text text) { to.spool.age = long_duration(text); }),
       own("--spool-rotate", "TIME", "Start a new one at least this often (10m)",
           [](Settings& to, Text text) { to.spool.rotation = long_duration(text); }),
       own("--flight-only", "", "Write only what the flight recorder is told to",
           [](Settings& to, Text) { to.spool.is_flight_only = true; }),
       own("--flight-window", "TIME", "How far back the flight recorder reaches (10s)",
           [](Settings& to, Text text) { to.flight.window = long_duration(text); }),
       own("--flight-size", "SIZE", "The memory that it may use (8M)",
           [](Settings& to, Text text) {
             to.flight.size = size_between(text, 1 << 20, u64{1} << 32);
           }),
       own("--flight-trigger", "LATENCY", "Write it after a sample this slow, as on SIGUSR2",
           [](Settings& to, Text text) {
             to.flight.trigger = require(parse_latency(text), text, "a latency",
                                         "give a time, such as 10ms, or cycles, such as 2000");
           }),
       own("--flight-pause", "TIME", "Ignore the trigger for this long after it fired (1m)",
           [](Settings& to, Text text) { to.flight.pause = long_duration(text); })}};
  for (const Flag& flag : extra_flags().flags) {
    if (flag.names != "--call-graph") continue;
    const auto apply = [set = flag.apply](Options& options, Text text) {
      choice<bool>(text, {{"auto", true}, {"fp", true}, {"dwarf", true}});
      set(options, text);
    };
    spool.flags.push_back({flag.names, flag.value_name,
                           "Call chains: auto, fp (frame pointers) or dwarf (all stacks)", apply});
  }
  return {target, source, filter_flags(), service, spool};
}

int run_agent(AgentFlags& flags, Options options) {
  if (flags.config) {
    Settings dropped;
    apply_config(*flags.config, agent_groups(flags.settings), agent_groups(dropped), options,
                 flags.given);
  }
  std::ranges::stable_sort(flags.given, {}, &Setting::first);
  for (const auto& [key, value] : flags.given) {
    if (flags.settings.spool.folder.empty() &&
        (key.starts_with("spool-") || key.starts_with("flight-") || key == "call-graph"))
      throw usage_error(fmt::format("--{} needs a folder for recordings", key), "add --spool DIR");
  }
  if (flags.only_checks) {
    for (const auto& [key, value] : flags.given) fmt::print("{} = {}\n", key, printable(value));
    return 0;
  }
  const agent::Listener listener{
      say,
      [](const RunInfo& info, Text reason) {
        say(describe_source(info) + (reason.empty() ? "" : " (auto: " + reason + ")"));
      },
      [](const RunInfo& info, const Outcome& outcome) {
        say(info.source + ": " + describe_totals(outcome.totals));
        for (Text warning : list_warnings(outcome)) say(as_warning(warning));
      }};
  agent::run({flags.settings, options.target, options.source, options.filter, options.capture,
              options.io, options.budget.value_or(Budget{}.share), options.duration},
             listener);
  return 0;
}

}  // namespace

Subcommand agent_subcommand() {
  const auto flags = std::make_shared<AgentFlags>();
  std::vector<FlagGroup> groups = agent_groups(flags->settings);
  for (FlagGroup& group : groups) {
    for (Flag& flag : group.flags) {
      flag.apply = [flags, key = key_of(flag), apply = flag.apply](Options& options, Text text) {
        apply(options, text);
        flags->given.emplace_back(key, text.empty() ? "true" : text);
      };
    }
  }
  // A short flag alone has no key of its own, so this one goes through that of the long form.
  std::vector<Flag>& recordings = groups.back().flags;
  const auto set_call_graph = recordings.back().apply;
  recordings.push_back({"-g", "", "As --call-graph auto", [set_call_graph](Options& options, Text) {
                          set_call_graph(options, "auto");
                        }});
  groups.push_back(
      {"Settings",
       {{"--config", "FILE", "Lines of key = value, named as the long flags; flags win",
         [flags](Options&, Text text) { flags->config = text; }},
        {"--check", "", "Check the form of the settings, print them, and exit",
         [flags](Options&, Text) { flags->only_checks = true; }}}});
  return {"agent", "Sample all the time, and serve metrics to Prometheus",
          "  sudo addrtop agent\n"
          "  sudo addrtop agent --listen :9747 --user nobody --spool /var/lib/addrtop\n"
          "  sudo addrtop agent --config /etc/addrtop/agent.conf",
          groups, [flags](const Options& options) { return run_agent(*flags, options); }};
}

}  // namespace addrtop::cli
