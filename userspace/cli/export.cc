#include <fmt/format.h>
#include <sys/stat.h>

#include <csignal>

#include "cli/file_run.h"
#include "cli/flag_values.h"
#include "cli/messages.h"
#include "cli/report_inputs.h"
#include "export/exporters.h"
#include "formats/output_file.h"
#include "rings/file_writer.h"
#include "symbols/named_processes.h"
#include "views/summary.h"

namespace addrtop::cli {
namespace {

struct ExportFlags {
  std::optional<ExportFormat> format;
  std::optional<std::string> output;
  std::optional<Weighing> weighing;
};

void check_export_input(const ExportFlags& flags, const FileRun& file) {
  const ExportFormat& format = *flags.format;
  const RunInfo& info = file.info();
  if (flags.weighing && !format.weighs_stacks) {
    throw usage_error(
        fmt::format("--weigh-by is for stacks, and --format {} holds the samples", format.name),
        "drop --weigh-by");
  }
  if (flags.weighing == Weighing::latency && info.latency_unit == LatencyUnit::none) {
    throw usage_error("--weigh-by latency needs latencies, and these samples have none",
                      "drop --weigh-by, or record with a source that has them");
  }
  if (!info.aggregated) return;
  file.require(*info.aggregated);
  if (format.check_counts == nullptr) return;
  format.check_counts(
      info, fmt::format("{} holds counts by {}", file.name(), join_names(info.aggregated->keys)));
}

// Returns the size of what it wrote; 0 if that is unknown.
u64 export_to(int fd, const ExportFlags& flags, FileRun& file) {
  const ExportFormat& format = *flags.format;
  const RunInfo& info = file.info();
  Output output(fd, Output::Errors::plain);
  NamedProcesses named;
  named.begin(info, false);
  const auto exporter =
      format.make({info, named.table(), output, fd, flags.weighing.value_or(Weighing::period)});
  say(describe_source(info));
  Outcome outcome = file.read(*exporter, true, named.table(), true);
  std::ranges::move(named.take_warnings(), std::back_inserter(outcome.warnings));
  if (info.latency_unit == LatencyUnit::ns && !format.remark_on_ns.empty())
    say(format.remark_on_ns);
  say_outcome(info, outcome);
  struct stat status {};
  return ::fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? static_cast<u64>(status.st_size)
                                                              : output.size();
}

int run_export(const Options& options, const ExportFlags& flags) {
  if (!flags.format) {
    std::vector<std::string> names;
    for (const ExportFormat& format : export_formats()) names.emplace_back(format.name);
    throw usage_error("export needs a format", "add --format " + one_of(names));
  }
  const ExportFormat& format = *flags.format;
  if (options.inputs.size() > 1) throw usage_error("export reads one file", "run it once for each");
  FileRun file(options.inputs.empty() ? default_file : options.inputs[0], options.filter);
  check_export_input(flags, file);

  // As an error of the write, it leaves no half of a file behind.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  const std::string path = flags.output.value_or(std::string(format.usual_path));
  refuse_to_replace(std::array{file.name()}, path);
  try {
    // Text may go to a terminal.
    if (format.usual_path == "-" && is_standard_output(path)) {
      export_to(STDOUT_FILENO, flags, file);
      return 0;
    }
    OutputFile output(path);
    const u64 size = export_to(output.fd(), flags, file);
    output.publish();
    say(size != 0 ? fmt::format("wrote {} ({})", path, format_size(size)) : "wrote " + path);
  } catch (const rings::WriteError& error) {
    if (error.code().value() == EPIPE) return 0;
    throw failure(fmt::format("cannot write {}: {}", path, error.code().message()),
                  "make room, or give -o another place");
  }
  return 0;
}

}  // namespace

Subcommand export_subcommand() {
  const auto flags = std::make_shared<ExportFlags>();
  std::vector<std::string> choices;
  std::vector<std::string_view> paths;
  for (const ExportFormat& format : export_formats()) {
    choices.emplace_back(format.name);
    if (!format.help.empty()) choices.back() += fmt::format(" ({})", format.help);
    paths.push_back(format.usual_path == "-" ? "standard output" : format.usual_path);
  }
  const FlagGroup output{
      "Input and output",
      {input_flag("A recording or perf.data file (addrtop.data); - is a pipe"),
       {"--format", "FORMAT", one_of(choices),
        [flags](Options&, Text text) { flags->format = row_named(text, export_formats()); }},
       {"-o,--output", "FILE", fmt::format("Where to write ({})", fmt::join(paths, ", ")),
        [flags](Options&, Text text) { flags->output = text; }},
       {"--weigh-by", "WHAT", "A stack's size: period (as report ranks), samples or latency",
        [flags](Options&, Text text) {
          flags->weighing = choice<Weighing>(text, {{"period", Weighing::period},
                                                    {"samples", Weighing::samples},
                                                    {"latency", Weighing::latency}});
        }}}};
  return {"export",
          "Convert a recording for other tools, or for another machine",
          "  addrtop export --format pprof -o app.pb.gz\n"
          "  addrtop export --format folded --filter 'level >= RAM' | flamegraph.pl > ram.svg\n"
          "  addrtop export -i app.data --format perf -o perf.data\n"
          "  addrtop export -i app.data --format archive -o app.archive",
          {output, filter_flags()},
          [flags](const Options& options) { return run_export(options, *flags); }};
}

}  // namespace addrtop::cli
