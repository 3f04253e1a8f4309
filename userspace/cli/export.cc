#include <fmt/format.h>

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

void check_export_input(const std::string& format, const FileRun& file) {
  const RunInfo& info = file.info();
  if (!info.aggregated) return;
  file.require(*info.aggregated);
  const std::string holds =
      fmt::format("{} holds counts by {}", file.name(), join_names(info.aggregated->keys));
  if (format == "perf") {
    throw usage_error(holds + ", and perf.data needs single samples",
                      "use --format pprof, or record without --by");
  }
  if (format == "folded" && !tells(info, Field::ip) && !tells(info, Field::function)) {
    throw usage_error(holds + ", which tell no code to fold",
                      "record without --by, or with function or ip among its keys");
  }
}

std::string export_path(const Options& options) {
  if (options.output_is_given) return options.output;
  if (options.export_format == "folded") return "-";
  return options.export_format == "pprof" ? "addrtop.pb.gz" : "addrtop.perf.data";
}

// Returns the size of what it wrote.
u64 export_to(int fd, const std::string& format, FileRun& file) {
  const RunInfo& info = file.info();
  ByteOutput output(fd);
  if (format == "perf" && !output.can_seek())
    throw usage_error("perf.data is written out of order, so not to a pipe", "give -o a file");
  NamedProcesses named;
  named.begin(info, false);
  std::unique_ptr<Sink> exporter;
  if (format == "pprof") exporter = make_pprof_exporter(info, named.table(), output);
  if (format == "folded") exporter = make_folded_exporter(info, named.table(), output);
  if (format == "perf") exporter = make_perf_exporter(info, output);

  say(describe_source(info));
  Outcome outcome = file.read(*exporter, true, named.table(), true);
  std::ranges::move(named.take_warnings(), std::back_inserter(outcome.warnings));
  if (format == "perf" && info.latency_unit == LatencyUnit::ns)
    say("the weights in this file are ns; perf.data has no place for their unit");
  say_outcome(info, outcome);
  return output.size();
}

int run_export(const Options& options) {
  const std::string& format = options.export_format;
  if (format.empty())
    throw usage_error("export needs a format", "add --format pprof, folded or perf");
  if (options.inputs.size() > 1) throw usage_error("export reads one file", "run it once for each");
  FileRun file(options.inputs.empty() ? default_file : options.inputs[0], options.filter);
  check_export_input(format, file);

  // As an error of the write, it leaves no half of a file behind.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  const std::string path = export_path(options);
  refuse_to_replace(std::array{file.name()}, path);
  try {
    // Text may go to a terminal.
    if (format == "folded" && is_standard_output(path)) {
      export_to(STDOUT_FILENO, format, file);
      return 0;
    }
    OutputFile output(path);
    const u64 size = export_to(output.fd(), format, file);
    output.publish();
    say(fmt::format("wrote {} ({})", path, format_size(size)));
  } catch (const rings::WriteError& error) {
    if (error.code().value() == EPIPE) return 0;
    throw failure(fmt::format("cannot write {}: {}", path, error.code().message()),
                  "make room, or give -o another place");
  }
  return 0;
}

}  // namespace

Subcommand export_subcommand() {
  const FlagGroup output{
      "Input and output",
      {input_flag("A recording or perf.data file (addrtop.data); - is a pipe"),
       {"--format", "FORMAT", "pprof, folded (stacks for flame graphs) or perf",
        [](Options& options, Text text) {
          options.export_format = choice<std::string>(
              text, {{"pprof", "pprof"}, {"folded", "folded"}, {"perf", "perf"}});
        }},
       {"-o,--output", "FILE", "Where to write (addrtop.pb.gz, standard output, addrtop.perf.data)",
        [](Options& options, Text text) {
          options.output = text;
          options.output_is_given = true;
        }}}};
  return {"export",
          "Convert a recording for other tools",
          "  addrtop export --format pprof -o app.pb.gz\n"
          "  addrtop export --format folded --filter 'level >= RAM' | flamegraph.pl > ram.svg\n"
          "  addrtop export -i app.data --format perf -o perf.data",
          {output, filter_flags()},
          run_export};
}

}  // namespace addrtop::cli
