#include <fmt/format.h>

#include <cmath>

#include "cli/flag_values.h"
#include "cli/messages.h"
#include "cli/stat_meter.h"
#include "formats/output_file.h"
#include "model/text.h"
#include "model/units.h"
#include "run/stop_signals.h"
#include "system/launcher.h"
#include "system/privileges.h"
#include "views/text_table.h"

namespace addrtop::cli {
namespace {

std::string exact_value(const StatRow& row, std::string_view absent) {
  if (row.count) return std::to_string(*row.count);
  return row.value ? fmt::format("{}", *row.value) : std::string(absent);
}

std::string readable_number(double value) {
  if (value < 1000 || value >= 1e19) return fmt::format("{:.3f}", value);
  return format_count(static_cast<u64>(std::round(value)));
}

std::string remark_on(const StatRow& row) {
  if (!row.why_absent.empty()) return "not available";
  if (!row.value) return row.measured == 0 ? "never measured" : "";
  std::vector<std::string_view> remarks;
  if (row.measured < 1) remarks.emplace_back("estimated");
  if (row.is_user_only) remarks.emplace_back("user mode only");
  if (row.is_system_wide) remarks.emplace_back("whole system");
  return fmt::format("{}", fmt::join(remarks, ", "));
}

void append_stat_table(std::string& out, const StatSnapshot& snapshot, std::optional<u64> rank) {
  const double seconds = static_cast<double>(snapshot.length) / ns_per_second;
  TextTable table;
  if (rank) table.add_columns(Column::right, {"RANK"});
  table.add_columns(Column::left, {"EVENT"});
  table.add_columns(Column::right, {"VALUE"});
  table.add_columns(Column::left, {"UNIT"});
  table.add_columns(Column::right, {"PER SECOND", "MEASURED"});
  table.add_columns(Column::left, {""});
  for (const StatRow& row : snapshot.rows) {
    const bool has_rate = row.value && row.kind == StatRow::Kind::total && seconds > 0;
    const std::string value = row.value ? readable_number(*row.value) : "-";
    if (rank) table.add_cell(std::to_string(*rank));
    table.add_cell(printable(row.name));
    table.add_cell(row.count ? format_count(*row.count) : value);
    table.add_cell(printable(row.unit));
    table.add_cell(has_rate ? readable_number(*row.value / seconds) : "");
    // Rounded down, so that an estimate never shows 100%.
    table.add_cell(fmt::format("{:.1f}%", std::floor(row.measured * 1000) / 10));
    table.add_cell(remark_on(row));
  }
  const double end = static_cast<double>(snapshot.end) / ns_per_second;
  if (rank) out += fmt::format("rank {}: ", *rank);
  out += snapshot.end == snapshot.length
             ? fmt::format("{:.3f} s\n", end)
             : fmt::format("{:.3f} s to {:.3f} s\n", end - seconds, end);
  table.append_to(out);
}

std::string as_json_string(std::string_view text) {
  std::string quoted;
  append_json_string(quoted, text);
  return quoted;
}

// An object with a member for each row to which `value_of` gives some JSON.
template <typename ValueOf>
void append_by_name(std::string& out, std::string_view key, const StatSnapshot& snapshot,
                    const ValueOf& value_of) {
  std::vector<std::string> members;
  for (const StatRow& row : snapshot.rows) {
    const std::string value = value_of(row);
    if (!value.empty()) members.push_back(fmt::format("{}: {}", as_json_string(row.name), value));
  }
  out += fmt::format("\"{}\": {{{}}}, ", key, fmt::join(members, ", "));
}

void append_names_with(std::string& out, std::string_view key, const StatSnapshot& snapshot,
                       bool StatRow::*flag) {
  std::vector<std::string> names;
  for (const StatRow& row : snapshot.rows) {
    if (row.*flag) names.push_back(as_json_string(row.name));
  }
  out += fmt::format("\"{}\": [{}], ", key, fmt::join(names, ", "));
}

void append_stat_json(std::string& out, const StatSnapshot& snapshot, std::optional<u64> rank) {
  const auto text_of = [](std::string StatRow::*member) {
    return [member](const StatRow& row) {
      return (row.*member).empty() ? "" : as_json_string(row.*member);
    };
  };
  out += '{';
  if (rank) out += fmt::format("\"rank\": {}, ", *rank);
  append_by_name(out, "counts", snapshot,
                 [](const StatRow& row) { return row.is_asked ? exact_value(row, "null") : ""; });
  append_by_name(out, "metrics", snapshot, [](const StatRow& row) {
    return row.kind == StatRow::Kind::ratio ? exact_value(row, "null") : "";
  });
  append_by_name(out, "units", snapshot, text_of(&StatRow::unit));
  append_by_name(out, "measured", snapshot,
                 [](const StatRow& row) { return fmt::format("{}", row.measured); });
  append_by_name(out, "unavailable", snapshot, text_of(&StatRow::why_absent));
  append_names_with(out, "user_only", snapshot, &StatRow::is_user_only);
  append_names_with(out, "system_wide", snapshot, &StatRow::is_system_wide);
  out += fmt::format("\"may_miss_threads\": {}, \"time_ns\": {}, \"elapsed_ns\": {}}}\n",
                     snapshot.may_miss_threads, snapshot.end, snapshot.length);
}

void print_stat(const StatSnapshot& snapshot, std::optional<u64> rank, const Format& format,
                Output& output, bool is_first) {
  std::string& out = output.text();
  if (format.is_json()) return append_stat_json(out, snapshot, rank);
  if (format.is_text()) return append_stat_table(is_first ? out : out += '\n', snapshot, rank);
  const auto blank = is_first ? std::optional(StatRow{}) : std::nullopt;
  print_rows(format, output, snapshot.rows, blank, [&](MemberWriter& cells, const StatRow& row) {
    cells.add_text("event", row.name);
    cells.add_decimal("value", exact_value(row, ""));
    cells.add_text("unit", row.unit);
    cells.add_decimal("measured", fmt::to_string(row.measured));
    cells.add_number("time_ns", snapshot.end);
    cells.add_number("elapsed_ns", snapshot.length);
    if (rank) cells.add_number("rank", rank);
  });
}

constexpr u64 target_check_period = 50'000'000;

struct StatFlags {
  std::vector<std::string> events;
  std::optional<std::string> resctrl_group;
  std::string output = "-";
};

void count_until_end(const Options& options, const StatFlags& flags, const counting::Scope& scope,
                     Command* command, Session& session) {
  const JobPlace job = own_job_place();
  StatMeter meter(flags.events, scope, flags.resctrl_group);
  std::optional<OutputFile> file;
  if (!is_standard_output(flags.output))
    file.emplace(flags.output, job, options.format.is_text() ? "txt" : options.format.name);
  if (stop_signals::stop_was_asked()) throw failure("interrupted before the start", "run it again");
  meter.start();
  const u64 started = now();
  say("counting " + scope.target->description());
  if (command != nullptr) {
    stop_signals::forward_to(command->pid());
    command->start();
  }
  if (file) file->publish();

  const auto after = [](u64 time, std::optional<u64> length) {
    return length ? time + std::min(*length, ~time) : end_of_time;
  };
  const u64 deadline = after(started, options.duration);
  u64 next_snapshot = after(started, options.interval);
  Output output(file ? file->fd() : STDOUT_FILENO);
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
    print_stat(meter.take(), job.rank, options.format, output, std::exchange(is_first, false));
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
    command = &started.emplace(request.command,
                               !options.format.is_text() && is_standard_output(flags.output));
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
  const FlagGroup output{
      "Output",
      {interval_flag("Print the counts of each such interval"),
       format_flag(),
       {"-o,--output", "FILE", "Write here, for the owner only, not to standard output",
        [flags](Options&, Text text) { flags->output = text; }}}};
  return {"stat",
          "Count events",
          "  addrtop stat -- ./app\n"
          "  addrtop stat -e page-faults,PAPI_L2_DCM,ipc -p 4242 --interval 1s --format json\n"
          "  sudo addrtop stat -a -e imc/cas_count_read/,power/energy-pkg/ --duration 10s",
          {target_flags(), events, output},
          [flags](const Options& options) { return run_stat(options, *flags); },
          true};
}

}  // namespace addrtop::cli
