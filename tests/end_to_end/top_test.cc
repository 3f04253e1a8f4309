// top as a user sees it, in tmux, and its frames for programs.
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <regex>

#include "support/addrtop.h"
#include "support/made_up_run.h"
#include "support/pages.h"
#include "support/shop.h"
#include "support/visited_items.h"

using namespace test;

namespace {

const std::string top_program = paths::addrtop;
const std::string phases_program = std::string(paths::workloads_folder) + "/top/phases";

// A shell on a terminal of its own.
class Tmux {
 public:
  Tmux() {
    command({"-f", "/dev/null", "-u", "new-session", "-d", "-x", "80", "-y", "24",
             "env -u NO_COLOR LC_ALL=C.UTF-8 TMPDIR=. HISTFILE= PS1='ready> ' bash --norc"});
    await("ready>");
  }
  Tmux(const Tmux&) = delete;
  Tmux& operator=(const Tmux&) = delete;
  ~Tmux() { run({"tmux", "-S", "socket", "kill-server"}); }

  static std::string command(const Arguments& arguments) {
    const Finished finished = run(Arguments{"tmux", "-S", "socket"} + arguments);
    if (finished.status != 0) throw std::runtime_error("tmux: " + finished.err);
    return finished.out;
  }
  static std::string screen() { return command({"capture-pane", "-p"}); }
  static std::string tell(const std::string& format) { return command({"display", "-p", format}); }
  static void press(const Arguments& keys) { command(Arguments{"send-keys"} + keys); }
  static void enter(const std::string& line) { press({line, "Enter"}); }

  // Until `pattern` is on the screen, or in that `line` of it.
  static std::string await(const std::string& pattern, std::optional<std::size_t> line = {}) {
    const std::regex wanted(pattern);
    std::string seen;
    try {
      wait_until(
          [&] {
            seen = screen();
            return std::regex_search(line ? split(seen, '\n').at(*line) : seen, wanted);
          },
          pattern);
    } catch (const std::runtime_error& error) {
      FAIL(error.what() << " in\n" << seen);
    }
    return seen;
  }
  static std::string await_first(const std::string& pattern) { return await(pattern, 4); }

  // The shell's line editor would hide wrong modes, so a script looks at them.
  static void start(const std::string& line) {
    write_file("start.sh", "stty -g >before; trap : INT\n" + line +
                               "\nstatus=$?; stty -g >after; echo \"status $status\"");
    enter("clear; sh start.sh");
  }
  static void check_restored(int status) {
    await("status " + std::to_string(status) + "\n");
    CHECK(tell("#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}") == "0 1 0\n");
    CHECK(read_file("after") == read_file("before"));
  }
};

std::vector<json> frames_of(const Arguments& flags) {
  std::vector<json> frames;
  for (const std::string& line : split(succeed(test::addrtop_cli + flags).out, '\n'))
    frames.push_back(json::parse(line));
  return frames;
}

// 3 s in /early; then 3 s with a tenth of the samples, in /late and a hostile name.
void save_two_phases() {
  MadeUpRun made_up;
  made_up.info.start_time = millisecond;
  made_up.info.start_wall_time = 1'000'000'000'000'000'000;  // 2001-09-09 01:46:40 UTC
  made_up.event({.kind = ProcessEvent::Kind::exec, .pid = 100, .tid = 100, .name = "\033[2J\377"});
  made_up.mapping(100, 0x10000, 0x1000, "/early").mapping(100, 0x7000000, 0x1000, "/late");
  made_up.mapping(100, 0x9000000, 0x1000, "/日本語\033]2;owned\007");
  made_up.tick({.addr = 0x10008, .op = AT_OP_LOAD}, 2999);
  for (int i = 0; i < 100; ++i) {
    made_up.tick({.addr = 0x7000000, .op = AT_OP_LOAD}, 2).tick({.addr = 0x9000000});
    made_up.pause(27 * millisecond);
  }
  made_up.save();
}

}  // namespace

TEST_CASE("top follows a program's phases, and marks false sharing", "[top]") {
  NEEDS_ROOT();
  const bool aggregates = GENERATE(false, true);
  const ScratchFolder folder;
  Process phases({phases_program, "\033[31mred"});
  phases.wait_for("morning");
  const Tmux tmux;
  Tmux::start(top_program + " --source timer --interval 200ms -p " + phases.pid_text() +
              (aggregates ? " -F 5000" : ""));
  const std::string first = Tmux::await_first("morning_count +count_up .*0/100");
  CHECK_THAT(first, contains(aggregates ? "path bpf (aggregating)" : "source timer, path bpf,"));
  Tmux::await(R"([1-9]\d* samples/s  0 lost  own CPU \d)");
  phases.signal(SIGUSR1);
  Tmux::await_first("F evening_pair +count_up");
  Tmux::press({"Enter"});
  const std::string detail = Tmux::await(R"(\+8 +0x\w+ +evening_pair.right)");
  for (const std::string& part : Arguments{"falsely shared with evening_pair.",
                                           "phases.cc:", phases.pid_text() + " \\x1b[31mred"}) {
    CHECK_THAT(detail, contains(part));
  }
  Tmux::press({"Escape"});
  Tmux::await("SHARE");
  for (const auto& [key, pattern] :
       std::map<std::string, std::string>{{"1", "LINE.*\n.*F 0x\\w+[048c]0 +evening_pair"},
                                          {"2", "PAGE.*\n.*0x\\w+000 "},
                                          {"3", "OBJECT +PROCESS.*\n.*evening_pair"},
                                          {"4", "MAPPING.*\n.*phases"},
                                          {"5", "TREND +FUNCTION.*\n.*count_up"},
                                          {"6", "TREND +PROCESS.*\n100.0%.* " + phases.pid_text()},
                                          {"7", "CGROUP.*\n100.0%"},
                                          {"8", "TYPE.*\n.*std::atomic"},
                                          {"9", "MEMBER.*\n.*counter"},
                                          {"g", "OBJECT +FUNCTION"}}) {
    Tmux::press({key});
    Tmux::await(pattern);
  }
  Tmux::press({"+"});
  Tmux::await("timer has no latency");
  phases.signal(SIGKILL);
  Tmux::check_restored(0);
  CHECK_THAT(Tmux::screen(), contains("evening_pair"));
}

TEST_CASE("top shows the members of the heap, and groups by them", "[top][members]") {
  NEEDS_ROOT();
  const bool aggregates = GENERATE(false, true);
  const ScratchFolder folder;
  Service meter({"meter"}, {}, shop::program);
  const Tmux tmux;
  Tmux::start(top_program + " --source timer --interval 200ms -p " + meter.pid_text() +
              (aggregates ? " -F 5000" : ""));
  Tmux::await(R"(F \[heap\] Meter.sent +count_sent)");
  Tmux::press({"9"});
  Tmux::await("TREND +MEMBER[^]* Meter.received");
  Tmux::press({"8"});
  Tmux::await_first(" Meter ");
  Tmux::press({"Enter"});
  Tmux::await("MEMBERS.*\n.*Meter.(sent|received).*\n.*Meter.(sent|received)");
  Tmux::press({"q"});
  Tmux::check_restored(0);
}

TEST_CASE("top gives advice, and leads to a row's layout and code", "[top][threads]") {
  NEEDS_ROOT();
  const bool is_live = GENERATE(true, false);
  const ScratchFolder folder;
  visited_items::build("gcc", visited_items::scattered);
  std::optional<Process> app;
  if (is_live) {
    app.emplace(Arguments{"./app", std::to_string(visited_items::many), "forever"});
  } else {
    visited_items::record();
  }
  const Tmux tmux;
  Tmux::command({"resize-window", "-x", "130", "-y", "33"});
  Tmux::start(top_program + (is_live ? " --source timer -p " + app->pid_text()
                                     : " --interval 1m -i addrtop.data"));
  Tmux::await(R"(FOOTPRINT.*\n.*Item\.\w+ +visit_items .* ~?[1-9]\d+ MiB[^]*\nADVICE \d+% )");
  Tmux::press({"a"});
  Tmux::await(R"(From [\d,]+ samples[^]*reorder: Put id, price and stock of Item)");
  // The recorded program has given its memory back by its end.
  if (is_live && gives_huge_pages_on_request()) Tmux::await("huge-pages: Accesses to");
  Tmux::press({"l"});
  Tmux::await(R"(Item \(item.h:1\): 248 bytes[^]*112 +8 +long price)");
  Tmux::press({"u"});
  Tmux::await(R"(RESIDENT +HUGE\n.* app .* \d+ MiB +\d+%\n)");
  Tmux::press({"Escape"});
  Tmux::await("TREND");
  Tmux::press({"Enter"});
  Tmux::await("footprint about[^]*OFFSETS");
  Tmux::press({"Enter"});
  Tmux::await("visit_items in app");
  Tmux::press({"End"});
  Tmux::await(R"(sum \+= VISIT[^]*\] +Item\.price)");
  Tmux::press({"Escape"});
  Tmux::await("OFFSETS");
  Tmux::press({"q"});
  Tmux::check_restored(0);
}

TEST_CASE("top changes the threshold of a running capture, and pauses", "[top][threads]") {
  NEEDS_ROOT();
  const std::string path = GENERATE("bpf", "mmap");
  const ScratchFolder folder;
  Process phases({phases_program});
  phases.wait_for("morning");
  phases.signal(SIGUSR1);
  phases.wait_for("evening");
  phases.signal(SIGUSR1);
  const Tmux tmux;
  Tmux::start(top_program + " top --source faults --interval 100ms --by function --path " + path +
              " -p " + phases.pid_text());
  Tmux::await_first(R"(touch_fresh_page.* [\d.]+[num]s +[\d.]+[num]s minor)");
  Tmux::press({"s", "Enter"});
  Tmux::await("by latency[^]*HISTOGRAM of latency: p50.*\n.*% +>= ");
  Tmux::press(Arguments(22, "+"));
  Tmux::await(R"(^0 samples/s of [1-9].*latency >= 5\.0)", 1);
  Tmux::press(Arguments(22, "-"));
  Tmux::await(R"(^[1-9]\S* samples/s  0 lost)", 1);

  Tmux::press({"Escape"});
  Tmux::await("SHARE");
  // On a busy host the workload can miss an interval, and such a frame would prove nothing.
  const auto shown_rate = [] { return split(split(Tmux::screen(), '\n').at(1), ' ').at(0); };
  for (;;) {
    Tmux::press({"Space"});
    Tmux::await("PAUSED");
    if (shown_rate() != "0") break;
    Tmux::press({"Space"});
    Tmux::await(R"(^[1-9]\S* samples/s)", 1);
  }
  const std::string paused_rate = shown_rate();
  // A stopped workload would empty the next frames, if they were shown.
  phases.pause();
  run({"sleep", "0.6"});
  CHECK(shown_rate() == paused_rate);
  Tmux::press({"p"});
  Tmux::await("^0 samples/s", 1);
  Tmux::press({"q"});
  Tmux::check_restored(0);
}

TEST_CASE("top switches to faults and back, while its command runs on", "[top][threads]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Tmux tmux;
  write_file("command.sh",
             "while [ -e command.sh ] && [ ! -e end ]; do ls >/dev/null; done; echo noise; exit 3");
  Tmux::start(top_program + " --source timer --interval 100ms -- sh command.sh");
  Tmux::await("source timer[^]*SHARE");
  Tmux::press({"6", "f"});
  Tmux::await("source faults[^]*TREND +PROCESS.* P99[^]* ls");
  Tmux::press({"f"});
  Tmux::await(R"(source timer.*\n[1-9]\S* samples/s)");
  write_file("end", "");
  Tmux::check_restored(3);
  CHECK_THAT(Tmux::command({"capture-pane", "-p", "-S", "-100"}), contains("noise"));
}

TEST_CASE("top keeps its source if the other one cannot serve", "[top]") {
  NEEDS_ROOT();
  SKIP_UNLESS(!std::filesystem::exists("/sys/bus/event_source/devices/cpu"), "a PMU may serve");
  const ScratchFolder folder;
  const Process idle({"sleep", "1000"});
  const Tmux tmux;
  Tmux::start(top_program + " --filter 'latency > 1us' --interval 100ms -p " + idle.pid_text());
  Tmux::await("source faults[^]*SHARE");
  Tmux::press({"f"});
  Tmux::await("source faults[^]*Not switched: ");
  Tmux::press({"q"});
  Tmux::check_restored(0);
}

TEST_CASE("top hides rows without data, and opens the kernel's to their callers", "[top]") {
  const ScratchFolder folder;
  MadeUpRun made_up;
  made_up.mapping(100, 0x10000, 0x1000, "/table");
  made_up.event({.pid = 100,
                 .tid = 100,
                 .start = 0x500000,
                 .length = 0x1000,
                 .protection = PROT_EXEC,
                 .name = "/nowhere/write_log"});
  made_up.tick({.ip = 0xffffffff81000000, .recovery = AT_KERNEL_MODE, .callers = {0x500010}}, 60);
  made_up.tick({.op = 0, .recovery = AT_NO_MEMORY_OPERAND}, 30).tick({.addr = 0x10008}, 10).save();
  const Tmux tmux;
  Tmux::start(top_program + " -i addrtop.data --by mapping");
  Tmux::await_first(R"(60.0%.*\(in the kernel\))");
  Tmux::press({"Enter"});
  CHECK_THAT(Tmux::await("CALLERS.*\n100.0%.*write_log"), !contains("OFFSETS"));
  Tmux::press({"d"});
  CHECK_THAT(Tmux::await_first("10.0%.*/table"), !contains("kernel") && !contains("no address"));
  Tmux::press({"d", "Home"});
  Tmux::await_first("in the kernel");
}

TEST_CASE("top steps through a file, and each key does what the help says", "[top][threads]") {
  const ScratchFolder folder;
  save_two_phases();
  const Tmux tmux;
  Tmux::start("TZ=UTC " + top_program + " -i addrtop.data --by mapping");
  Tmux::await_first("^100.0% ██████.* /early .* 100/0");
  Tmux::press({"Right", "Right"});
  Tmux::await(R"(PAUSED \+3 s 01:46:43\n1000 samples/s.*\n.*\n.*\n.*/early)");
  Tmux::press({"Right"});
  // One interval of the new phase is enough, although it has far fewer samples.
  const std::string shown = Tmux::await(R"(\+4 s.*\n.*\n.*\n.*\n.*/late )");
  CHECK_THAT(shown, contains("/日本語\\x1b]2;owned\\x07"));
  CHECK_THAT(shown, contains("\\x1b[2J\\xff"));
  CHECK(Tmux::tell("#{pane_title}") != "owned\n");
  for (const std::string& line : split(shown, '\n')) {
    // A wide character takes two columns, and the line still ends in the last.
    const auto points =
        std::ranges::count_if(line, [](char byte) { return (byte & 0xc0) != 0x80; });
    if (line.ends_with("0/100")) CHECK(points == 77);
    if (line.ends_with("100/0")) CHECK(points == 80);
  }
  Tmux::press({"Left"});
  Tmux::await_first("/early");
  Tmux::press({"Space"});
  Tmux::await_first("/late");
  Tmux::press({">"});
  Tmux::await("END");

  Tmux::press({"s"});
  Tmux::await("by writes\n.*\n.*\n100.0%.*日本語");
  Tmux::press({"s"});
  Tmux::await("by name\n.*\n.*\n.*/early");
  Tmux::press({"s", "Down", "Enter"});
  Tmux::await("mapping /日本語[^]*OFFSETS.*\n.*\\+0 +0x9000000");
  Tmux::press({"Enter", "/", "EARX", "BSpace", "Enter"});
  Tmux::await("/EAR .*\n.*\n.*\n.*/early.*\n\n");
  Tmux::press({"Escape"});
  Tmux::await_first("/late");
  Tmux::press({"h"});
  Tmux::await("HEAT MAP.*\nearly +10000 \\| +███\nlate +7000000 \\| +(▒|▓){3}\n");

  Tmux::press({"w", "w"});
  Tmux::await("Wrote addrtop-");
  int saved = 0;
  for (const auto& file : std::filesystem::directory_iterator(".")) {
    if (file.path().extension() != ".txt") continue;
    ++saved;
    CHECK(static_cast<int>(file.status().permissions()) == 0600);
    CHECK_THAT(read_file(file.path()),
               contains("/late") && contains("HEAT MAP") && !contains("\033"));
  }
  CHECK(saved == 2);

  Tmux::command({"resize-window", "-x", "7", "-y", "3"});
  Tmux::command({"resize-window", "-x", "120", "-y", "40"});
  Tmux::await("RATE", 3);
  Tmux::await("Wrote", 39);
  Tmux::press({"<", "m"});
  Tmux::await(R"(\+1 s[^]*3,299 kept)");
  Tmux::press({"?"});
  Tmux::await("q +Quit");
  Tmux::press({"q"});
  Tmux::check_restored(0);
}

TEST_CASE("top honours NO_COLOR and the locale", "[top]") {
  const ScratchFolder folder;
  save_two_phases();
  const Tmux tmux;
  const bool is_plain = GENERATE(false, true);
  Tmux::start((is_plain ? "NO_COLOR=1 LC_ALL=C " : "") + top_program + " -i - <addrtop.data");
  Tmux::await_first("early");
  Tmux::press({">", "h"});
  const std::string shown = Tmux::await("END[^]*HEAT MAP");
  CHECK(std::ranges::none_of(shown, [](char byte) { return (byte & 0x80) != 0; }) == is_plain);
  CHECK(std::regex_search(Tmux::command({"capture-pane", "-pe"}), std::regex("\033\\[3[0-8]")) !=
        is_plain);
}

TEST_CASE("top gives the terminal back however it ends, and a command's output too", "[top]") {
  NEEDS_ROOT();
  const ScratchFolder folder;
  const Tmux tmux;
  write_file(
      "command.sh",
      "trap '' TERM; echo noise; echo $PPID >pid\n"
      "while [ -e command.sh ] && [ ! -e end ]; do sleep 0.05; done; echo later >&2; exit 3");
  const std::string line = top_program + " --source timer --interval 100ms -- sh command.sh";
  const auto await_screen = [] {
    wait_until([] { return read_file("pid").ends_with('\n'); }, "the command");
    CHECK_THAT(Tmux::await("SHARE"), !contains("noise"));
    return std::stoi(read_file("pid"));
  };
  SECTION("by a key, after Ctrl-Z") {
    Tmux::enter(line);
    await_screen();
    Tmux::press({"C-z"});
    Tmux::await("Stopped");
    CHECK(Tmux::tell("#{alternate_on} #{cursor_flag}") == "0 1\n");
    Tmux::enter("fg; echo status $?");
    await_screen();
    Tmux::press({"q"});
    Tmux::await("noise[^]*waiting for sh");
    write_file("end", "");
    Tmux::await("later\nstatus 3");
    CHECK(shell("ls addrtop-output-*").status != 0);
  }
  SECTION("by signals") {
    const auto [number, status] =
        GENERATE(std::pair{SIGINT, 130}, std::pair{SIGTERM, 143}, std::pair{SIGUSR2, 140});
    Tmux::start(line);
    const int pid = await_screen();
    // The command ignores SIGTERM, so that one must come again.
    if (number == SIGTERM) wait_until([pid] { return ::kill(pid, SIGTERM) != 0; }, "the end");
    if (number == SIGINT) Tmux::press({"C-c"});
    if (number == SIGUSR2) ::kill(pid, number);
    Tmux::check_restored(status);
    write_file("end", "");
    CHECK_THAT(Tmux::screen() + shell("cat addrtop-output-*").out, contains("noise"));
  }
}

TEST_CASE("batch frames have the exact counts of their interval", "[top]") {
  const ScratchFolder folder;
  save_two_phases();
  const auto frames = frames_of({"-i", "addrtop.data", "--format", "json", "--by", "mapping",
                                 "--interval", "3s", "--filter", "addr < 0x9000000"});
  REQUIRE(frames.size() == 2);
  CHECK(frames[0]["totals"] == json{{"seen", 2999}, {"filtered", 0}, {"kept", 2999}, {"lost", 0}});
  CHECK(frames[1]["totals"] == json{{"seen", 300}, {"filtered", 100}, {"kept", 200}, {"lost", 0}});
  CHECK(frames[1]["wall_time"] == "2001-09-09T01:46:43.000000000Z");
  REQUIRE(frames[1]["rows"].size() == 1);
  CHECK(frames[1]["rows"][0]["mapping"] == "/late");

  const Arguments of_file =
      test::addrtop_cli + Arguments{"top", "-i", "addrtop.data", "--top", "1"};
  CHECK(parse_table(succeed(of_file + Arguments{"--format", "csv"}).out, ',').size() == 6);
  CHECK_THAT(succeed(of_file).out,
             contains("up to +4.00 s") && contains("late") && !contains("\033"));
  CHECK(run(of_file + Arguments{"--sort", "latency"}).status == 2);
}

TEST_CASE("live batch frames count every fault in the kernel", "[top][threads]") {
  NEEDS_ROOT();
  const auto frames =
      frames_of({"--source", "faults", "--format", "json", "--interval", "100ms", "--top", "0",
                 "--by", "page", "--", "sh", "-c", "ls; sleep 0.3; ls"});
  CHECK(frames.size() >= 3);
  std::uint64_t all = 0;
  for (const json& frame : frames) {
    std::uint64_t samples = 0;
    for (const json& row : frame["rows"]) samples += row["samples"].get<std::uint64_t>();
    CHECK(frame["totals"]["kept"] == samples);
    CHECK(frame["counted_in_kernel"] == true);
    all += samples;
  }
  CHECK(all > 100);
  CHECK(frames_of({"--format", "json", "--interval", "100ms", "--duration", "300ms", "-p",
                   std::to_string(::getpid())})
            .size() == 3);
  SKIP_UNLESS(std::stoi(read_file("/proc/sys/kernel/perf_event_paranoid")) > 0,
              "anyone may watch all CPUs");
  const Finished refused = run(test::addrtop_cli, become_nobody);
  CHECK(refused.status == 1);
  CHECK_THAT(refused.err, contains("whole system") && contains("sudo"));
}

TEST_CASE("top prints a frame for each interval, even if it is held up until its end", "[top]") {
  NEEDS_ROOT();
  const Process idle({"sleep", "1000"});
  Process top(addrtop_cli + Arguments{"--format", "json", "--interval", "100ms", "--duration",
                                      "300ms", "-p", idle.pid_text()});
  top.wait_for(", path ");
  run({"sleep", "0.05"});
  top.pause();
  run({"sleep", "0.3"});
  top.signal(SIGCONT);
  CHECK(split(top.finish().out, '\n').size() == 3);
}

TEST_CASE("trace tells the time of day, and notices a closed pipe while idle", "[top]") {
  const ScratchFolder folder;
  save_two_phases();
  CHECK_THAT(
      shell("TZ=EST5 " + top_program + " trace -i addrtop.data --wall-clock --fields addr").out,
      contains("\n2001-09-08 20:46:40.001000 0x10008\n"));
  CHECK(trace("addr", {"-i", "addrtop.data", "--wall-clock"}).at(0).at("wall_time") ==
        "2001-09-09T01:46:40.001000004Z");
  NEEDS_ROOT();
  const Process idle({"sleep", "1000"});
  const Finished piped = run(
      {"bash", "-o", "pipefail", "-c", top_program + " trace -p " + idle.pid_text() + " | true"});
  CHECK(piped.status == 0);
  CHECK_THAT(piped.err, !contains("fix:"));
}
