#include "cli/flags.h"

#include <fmt/format.h>

#include "cli/flag_values.h"
#include "events/event_syntax.h"
#include "sources/source.h"

namespace addrtop::cli {
namespace {

void add_ids(std::vector<u32>& ids, Text list) {
  const auto items = split_list(list);
  if (items.empty())
    throw usage_error("the list is empty", "give one or more ids, such as 4242,4243");
  for (const std::string_view item : items) {
    ids.push_back(static_cast<u32>(require(within(parse_integer(item), 1, 0x7fffffff),
                                           std::string(item), "a process or thread id",
                                           "give numbers, as ps or pgrep prints them")));
  }
}

Flag extra_switch(std::string names, std::string help, bool ExtraState::*member) {
  return {std::move(names), "", std::move(help),
          [member](Options& options, Text) { options.source.extra.*member = true; }};
}

void set_branches(Options& options, u64 branches) {
  u64& asked = options.source.extra.branches;
  if (asked != 0 && asked != branches) {
    throw usage_error("the CPU has one branch stack, and an earlier flag asks for other branches",
                      "keep one of -b, -j and --call-graph lbr");
  }
  asked = branches;
}

void set_call_graph(Options& options, Text text) {
  enum class Kind { automatic, fp, dwarf, lbr };
  const Kind kind = choice<Kind>(
      text,
      {{"auto", Kind::automatic}, {"fp", Kind::fp}, {"dwarf", Kind::dwarf}, {"lbr", Kind::lbr}});
  ExtraState& extra = options.source.extra;
  // Any other kind wins over auto, before or after it.
  if (kind == Kind::automatic && !extra.has_call_chains())
    extra.user_stack = extra.rations_user_stack = true;
  if (kind != Kind::automatic && extra.rations_user_stack)
    extra.user_stack = extra.rations_user_stack = false;
  if (kind == Kind::lbr) {
    set_branches(options, parse_branch_filter("stack,u,no_flags,no_cycles"));
  } else {
    extra.call_chains = true;
  }
  if (kind == Kind::dwarf) extra.user_stack = true;
  if (extra.user_stack && extra.branches_are_calls())
    throw usage_error("dwarf and lbr both give the user's call chain", "keep one of them");
}

// Each setting of the allocation probes implies --allocs.
AllocationOptions& allocations(Options& options) {
  auto& asked = options.capture.allocations;
  return asked ? *asked : asked.emplace();
}

void add_wrappers(Options& options, Text list) {
  const auto names = split_list(list);
  if (names.empty())
    throw usage_error("the list is empty", "name functions, such as xmalloc,zmalloc");
  for (const std::string_view name : names) allocations(options).wrappers.emplace_back(name);
}

void set_cost_limit(Options& options, Text text) {
  std::string_view number = trim(text);
  if (number.ends_with('%')) number.remove_suffix(1);
  allocations(options).cost_limit = require(within(parse_integer(number), 1, 100), text,
                                            "a percentage", "give 1 to 100; 100 is no limit");
}

// Where --filter is given twice, both expressions must hold.
void add_filter(Options& options, Text text) {
  filter::parse(text);
  auto& expression = options.filter.expression;
  expression = expression ? fmt::format("({}) && ({})", *expression, text) : text;
}

}  // namespace

FlagGroup target_flags() {
  return {"Target (or -- COMMAND)",
          {{"-p,--pid", "PID,...", "These processes, with their threads and children",
            [](Options& options, Text text) { add_ids(options.target.pids, text); }},
           {"-t,--tid", "TID,...", "These threads, and those they start",
            [](Options& options, Text text) { add_ids(options.target.tids, text); }},
           {"-u,--uid", "USER", "Every process of this user",
            [](Options& options, Text text) { options.target.user = trim(text); }},
           {"-G,--cgroup", "CGROUP", "This cgroup and those below it",
            [](Options& options, Text text) { options.target.cgroup = trim(text); }},
           {"-C,--cpu", "CPUS", "Only on these CPUs, as in 0,2-3",
            [](Options& options, Text text) {
              options.target.cpus =
                  require(parse_cpu_list(text), text, "a list of CPUs", "write it as 0,2-3");
            }},
           {"-a,--all-cpus", "", "The whole system",
            [](Options& options, Text) { options.target.all = true; }},
           {"--duration", "TIME", "Stop sampling after this long, as in 10s",
            [](Options& options, Text text) { options.duration = duration(text); }}},
          true};
}

FlagGroup source_flags() {
  std::vector<std::string> sources;
  for (const std::string_view name : source_names()) sources.emplace_back(name);
  sources.front() += " (the default)";
  return {"Source",
          {{"--source", "NAME", one_of(sources),
            [](Options& options, Text text) {
              options.source.source = parse_source(lower_case(trim(text)));
            }},
           {"-e,--event", "EVENT,...", "Sample these perf events, as in page-faults:u",
            [](Options& options, Text text) { options.source.events.push_back(text); }},
           {"--watch", "WHERE[/LEN][:w]", "Sample each access to an address or a variable",
            [](Options& options, Text text) { options.source.watches.push_back(text); }},
           {"-c,--count", "PERIOD", "Take one sample in this many events",
            [](Options& options, Text text) { options.source.period = count(text); }},
           {"-F,--freq", "HZ", "Take about this many samples a second",
            [](Options& options, Text text) { options.source.frequency = rate(text); }},

           {"--replay", "FILE", "Push a recording or perf.data through the BPF programs",
            [](Options& options, Text text) { options.replay = text; }},
           {"--repeat", "N", "Replay it this many times",
            [](Options& options, Text text) { options.repeat = count(text); }},
           {"--path", "PATH", "auto, bpf (filter in the kernel) or mmap (needs no CAP_BPF)",
            [](Options& options, Text text) {
              options.source.path = choice<Path>(
                  text, {{"auto", Path::automatic}, {"bpf", Path::bpf}, {"mmap", Path::mmap}});
            }},
           {"--io", "KIND", "auto, uring or epoll",
            [](Options& options, Text text) {
              options.io = choice<IoChoice>(text, {{"auto", IoChoice::automatic},
                                                   {"uring", IoChoice::uring},
                                                   {"epoll", IoChoice::epoll}});
            }},
           {"--ring-size", "BYTES", "Of each CPU's ring; rounded up to a power of two",
            [](Options& options, Text text) {
              options.capture.ring_size = require(within(parse_size(text), 1, u64{1} << 30), text,
                                                  "a size up to 1G", "give one such as 256K or 8M");
            }}},
          true};
}

FlagGroup extra_flags() {
  return {"Extra state",
          {{"-g", "", "Call chains, with or without frame pointers",
            [](Options& options, Text) { set_call_graph(options, "auto"); }},
           {"--call-graph", "KIND",
            "auto (as -g), fp (frame pointers), dwarf (all stacks) or lbr (the CPU's own)",
            set_call_graph},
           {"-b,--branch-any", "", "Branch stacks",
            [](Options& options, Text) { set_branches(options, parse_branch_filter("any")); }},
           {"-j,--branch-filter", "KIND,...", "Branch stacks of these kinds, as in any_call,u",
            [](Options& options, Text text) { set_branches(options, parse_branch_filter(text)); }},
           extra_switch("-I,--intr-regs", "The general registers", &ExtraState::registers),
           extra_switch("--phys-data", "The physical address", &ExtraState::physical_address),
           extra_switch("--data-page-size", "The size of the data's page", &ExtraState::page_size),
           extra_switch("--latencies", "Instruction, issue and translation latencies",
                        &ExtraState::latencies),
           extra_switch("--transaction", "Transaction flags", &ExtraState::transaction),
           {"--allocs", "", "Name heap blocks by their allocation site; slows the target",
            [](Options& options, Text) { allocations(options); }},
           {"--allocs-min", "SIZE", "Name only blocks of this size or more (1K)",
            [](Options& options, Text text) {
              allocations(options).min_size =
                  require(parse_size(text), text, "a size", "give one such as 64 or 4K");
            }},
           {"--allocs-skip", "NAME,...", "Wrappers of malloc, whose callers are the sites",
            add_wrappers},
           {"--allocs-limit", "PERCENT",
            "Stop probing above this share of the target's CPU time (20)", set_cost_limit},
           {"-d,--data", "", "Data addresses; always on", [](Options&, Text) {}},
           {"-W,--weight", "", "Latencies; always on", [](Options&, Text) {}}},
          true};
}

FlagGroup filter_flags() {
  return {
      "Filter",
      {{"--min-latency", "N", "Keep latencies of N or more: cycles, or a time with ns, us or ms",
        [](Options& options, Text text) {
          options.filter.min_latency = require(parse_latency(text), text, "a latency",
                                               "give cycles, such as 200, or a time, such as 50us");
        }},
       {"--filter", "EXPR", "Keep samples that match, as in 'pid == 42 && latency > 1ms'",
        add_filter}}};
}

Flag keys_flag(std::string help) {
  return {"--by", "KEY,...", std::move(help),
          [](Options& options, Text text) { add_fields(options.keys, parse_keys(text)); }};
}

Flag lead_up_flag() {
  return {"--lead-up", "N", "The last N branches before each sample, from Intel PT or LBR",
          [](Options& options, Text text) {
            options.source.extra.lead_up = require(
                within(parse_integer(text), 1, ExtraState::longest_lead_up), text,
                "a number of branches", fmt::format("give 1 to {}", ExtraState::longest_lead_up));
          }};
}

Flag bucket_flag() {
  return {"--bucket", "SIZE", "The size of the key 'bucket' (2M)", [](Options& options, Text text) {
            options.bucket_size =
                require(within(parse_size(text), 1), text, "a size", "give one such as 64K or 2M");
          }};
}

Flag budget_flag(std::string_view usual) {
  return {
      "--budget", "PERCENT",
      fmt::format("Sample less, to cost at most this much of the target's CPU time ({})", usual),
      [](Options& options, Text text) {
        options.budget = require(parse_percentage(text), text, "a percentage",
                                 "give one from 0.01% to 100%, such as 1% or 0.5%");
      }};
}

Flag interval_flag(std::string help) {
  return {"--interval", "TIME", std::move(help),
          [](Options& options, Text text) { options.interval = duration(text); }};
}

Flag input_flag(std::string help) {
  return {"-i,--input", "FILE", std::move(help),
          [](Options& options, Text text) { options.inputs.push_back(text); }, true};
}

std::string one_of(std::span<const std::string> choices) {
  return fmt::format("{} or {}", fmt::join(choices.first(choices.size() - 1), ", "),
                     choices.back());
}

Grouping grouping_for(const Options& options, Fields keys, const RunInfo& info) {
  Grouping grouping = info.aggregated.value_or(Grouping{});
  if (!info.aggregated && std::has_single_bit(info.host.line_size))
    grouping.line_size = info.host.line_size;
  grouping.keys = std::move(keys);
  grouping.bucket_size = options.bucket_size.value_or(grouping.bucket_size);
  grouping.interval = options.interval.value_or(grouping.interval);
  return grouping;
}

}  // namespace addrtop::cli
