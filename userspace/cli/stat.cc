#include <fmt/format.h>

#include "cli/flag_values.h"
#include "cli/messages.h"
#include "cli/stat_meter.h"
#include "run/stop_signals.h"
#include "system/privileges.h"

namespace addrtop::cli {
namespace {

constexpr u64 target_check_period = 50'000'000;

struct StatFlags {
  std::vector<std::string> events;
  std::optional<std::string> resctrl_group;
};

void count_until_end(const Options& options, const StatFlags& flags, const counting::Scope& scope,
                     Command* command, Session& session) {
  StatMeter meter(flags.events, scope, flags.resctrl_group);
  if (stop_signals::stop_was_asked()) throw failure("interrupted before the start", "run it again");
  meter.start();
  const u64 started = now();
  say("counting " + scope.target->description());
  if (command != nullptr) {
    stop_signals::forward_to(command->pid());
    command->start();
  }

  const auto after = [](u64 time, std::optional<u64> length) {
    return length ? time + std::min(*length, ~time) : end_of_time;
  };
  const u64 deadline = after(started, options.duration);
  u64 next_snapshot = after(started, options.interval);
  Output output(STDOUT_FILENO);
  for (bool is_first = true, has_ended = false; !has_ended;) {
    const u64 time = now();
    const bool command_has_ended = command != nullptr && command->exit_status();
    if (command_has_ended) stop_signals::forward_to(0);
    has_ended = command_has_ended || time >= deadline || stop_signals::stop_was_asked() ||
                scope.target->has_ended();
    if (!has_ended && time < next_snapshot) {
      // Signals end the wait, but nothing tells of the exit of a task that is not our child.
      const u64 longest = scope.target->ids().empty() ? ns_per_second : target_check_period;
      session.loop().wait(
          std::chrono::nanoseconds(std::min(std::min(next_snapshot, deadline) - time, longest)));
      session.loop().take_ready();
      continue;
    }
    print_stat(meter.take(), options.format, output, std::exchange(is_first, false));
    output.flush();
    // The snapshots keep to their grid, however late this one was.
    if (const auto length = options.interval) {
      next_snapshot = after(time - (time - started) % *length, length);
    }
  }
}

int run_stat(const Options& options, const StatFlags& flags) {
  TargetRequest request = options.target;
  if (request.empty() && !flags.resctrl_group) {
    throw usage_error(
        "nothing to count",
        "add a target: -- COMMAND, -p PID, -t TID, -u USER, -G CGROUP, -C CPUS or -a");
  }
  request.all = request.all || request.empty();
  counting::Scope scope{Target(request)};
  std::optional<Command> started;
  Command* command = nullptr;
  if (!request.command.empty()) {
    command = &started.emplace(request.command, !options.format.is_text());
    scope.command_pid = command->pid();
  }
  raise_descriptor_limit();
  Session session(IoChoice::epoll, command);

  std::optional<int> our_failure;
  try {
    count_until_end(options, flags, scope, command, session);
  } catch (const OutputClosed&) {
    return session.wait_for_command();
  } catch (const std::exception& exception) {
    our_failure = say_failure(exception);
  }
  if (command != nullptr && command->is_started() && !command->exit_status() &&
      !stop_signals::stop_was_asked()) {
    say(fmt::format("counting has ended; waiting for {} (pid {}) to exit", request.command[0],
                    command->pid()));
  }
  const int status = session.wait_for_command();
  return our_failure.value_or(status);
}

}  // namespace

Subcommand stat_subcommand() {
  const auto flags = std::make_shared<StatFlags>();
  const FlagGroup events{
      "Events",
      {{"-e,--event", "EVENT,...", "Events, presets and metrics to count; {A,B} is a group",
        [flags](Options&, Text text) { flags->events.push_back(text); }},
       {"--resctrl", "GROUP", "Read cache occupancy and bandwidth from this resctrl group",
        [flags](Options&, Text text) { flags->resctrl_group = text; }}}};
  return {"stat",
          "Count events",
          "  addrtop stat -- ./app\n"
          "  addrtop stat -e page-faults,PAPI_L2_DCM,ipc -p 4242 --interval 1s --format json\n"
          "  sudo addrtop stat -a -e imc/cas_count_read/,power/energy-pkg/ --duration 10s",
          {target_flags(),
           events,
           {"Output", {interval_flag("Print the counts of each such interval"), format_flag()}}},
          [flags](const Options& options) { return run_stat(options, *flags); },
          true};
}

}  // namespace addrtop::cli
