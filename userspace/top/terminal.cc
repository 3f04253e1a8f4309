#include "top/terminal.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>

#include "model/clock.h"
#include "model/error.h"
#include "rings/io_loop.h"

// Its macros would take over names such as move and erase.
#define NCURSES_NOMACROS
#include <curses.h>

// From <term.h>, which defines `lines`, `columns` and hundreds more.
extern "C" int setupterm(const char* name, int fd, int* status);
extern "C" struct term* set_curterm(struct term* description);
extern "C" int del_curterm(struct term* description);

namespace addrtop::top {
namespace {

constexpr std::array stopping_signals{SIGINT, SIGTERM, SIGHUP};
constexpr std::array other_signals{SIGWINCH, SIGTSTP, SIGCONT, SIGQUIT, SIGILL,  SIGABRT, SIGFPE,
                                   SIGSEGV,  SIGBUS,  SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU};

// All that the signal handler may touch.
struct HandlerState {
  rings::Doorbell doorbell;
  std::array<struct sigaction, NSIG> previous{};
  termios modes{};
  std::string farewell;  // what undoes the escape sequences of ncurses
  std::atomic<bool> is_drawing = false;
  std::atomic<bool> was_asked_to_stop = false;
  std::atomic<bool> must_suspend = false;
  std::atomic<bool> must_repaint = false;
};

// Never destroyed, since a signal can come while the program exits.
HandlerState& handler_state() {
  static auto* const state = new HandlerState;
  return *state;
}

void restore_at_once(HandlerState& state) {
  if (!state.is_drawing.exchange(false)) return;
  ::tcsetattr(STDOUT_FILENO, TCSANOW, &state.modes);
  // A terminal that takes no output must not keep the program from ending.
  pollfd output{STDOUT_FILENO, POLLOUT, 0};
  if (::poll(&output, 1, 100) != 1) return;
  [[maybe_unused]] const ssize_t written =
      ::write(STDOUT_FILENO, state.farewell.data(), state.farewell.size());
}

void on_terminal_signal(int number, siginfo_t* origin, void* context) {
  const int saved_errno = errno;
  HandlerState& state = handler_state();
  const struct sigaction& previous = state.previous[static_cast<std::size_t>(number)];
  if (number == SIGTSTP) {
    state.must_suspend = true;
  } else if (number == SIGWINCH || number == SIGCONT) {
    state.must_repaint = true;
  } else if (std::ranges::count(stopping_signals, number) != 0 &&
             (previous.sa_flags & SA_SIGINFO) != 0) {
    // The second one may not return.
    if (state.was_asked_to_stop.exchange(true)) restore_at_once(state);
    previous.sa_sigaction(number, origin, context);
  } else {
    restore_at_once(state);
    ::sigaction(number, &previous, nullptr);
    static_cast<void>(::raise(number));
  }
  state.doorbell.ring();
  errno = saved_errno;
}

void take_signal(int number) {
  struct sigaction& previous = handler_state().previous.at(static_cast<std::size_t>(number));
  ::sigaction(number, nullptr, &previous);
  if (previous.sa_handler == SIG_IGN) return;
  struct sigaction action {};
  action.sa_sigaction = on_terminal_signal;
  action.sa_flags = SA_SIGINFO | SA_RESTART;
  ::sigaction(number, &action, nullptr);
}

void give_back_signal(int number) {
  ::sigaction(number, &handler_state().previous.at(static_cast<std::size_t>(number)), nullptr);
}

using Stream = std::unique_ptr<FILE, int (*)(FILE*)>;

// Standard input may be a recording, or the command's.
Stream open_keyboard() {
  return {::isatty(STDIN_FILENO) != 0 ? ::fdopen(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3), "r")
                                      : std::fopen("/dev/tty", "re"),
          std::fclose};
}

std::string capability(const char* name) {
  const char* text = ::tigetstr(name);
  return text != nullptr ? text : "";
}

// 0 for a key without a meaning here.
int key_for(int code) {
  switch (code) {
    case '\n':
    case '\r':
    case KEY_ENTER: return Key::enter;
    case '\033': return Key::escape;
    case '\b':
    case '\177':
    case KEY_BACKSPACE: return Key::erase_back;
    case KEY_UP: return Key::up;
    case KEY_DOWN: return Key::down;
    case KEY_LEFT: return Key::left;
    case KEY_RIGHT: return Key::right;
    case KEY_PPAGE: return Key::page_up;
    case KEY_NPAGE: return Key::page_down;
    case KEY_HOME: return Key::home;
    case KEY_END: return Key::end;
    case KEY_F(1): return '?';
    default: return code >= ' ' && code <= 0xff ? code : 0;
  }
}

}  // namespace

struct Terminal::Curses {
  Stream keyboard = open_keyboard();
  std::unique_ptr<SCREEN, void (*)(SCREEN*)> screen{nullptr, ::delscreen};
  std::array<attr_t, static_cast<std::size_t>(Style::hot) + 1> styles{};
};

std::string Terminal::obstacle() {
  int status = 0;
  const bool can_move_cursor =
      ::setupterm(nullptr, STDOUT_FILENO, &status) == OK && !capability("cup").empty();
  ::del_curterm(::set_curterm(nullptr));
  if (!can_move_cursor) return "TERM names no terminal that can be drawn on";
  return open_keyboard() ? "" : "there is no terminal to read keys from";
}

void Terminal::wake() { handler_state().doorbell.ring(); }

Terminal::Terminal() : curses_(std::make_unique<Curses>()) {
  HandlerState& state = handler_state();
  ::tcgetattr(STDOUT_FILENO, &state.modes);
  // First, since ncurses would put handlers of its own on those that have none.
  for (const int number : stopping_signals) take_signal(number);
  for (const int number : other_signals) take_signal(number);
  if (curses_->keyboard) curses_->screen.reset(::newterm(nullptr, stdout, curses_->keyboard.get()));
  if (!curses_->screen) throw failure("cannot set up the terminal", "use --batch");
  for (const char* name : {"sgr0", "cnorm", "rmkx", "rmcup"}) state.farewell += capability(name);
  state.is_drawing = true;
  ::cbreak();
  ::noecho();
  ::curs_set(0);
  ::keypad(stdscr, true);
  ::nodelay(stdscr, true);
  ::set_escdelay(50);
  choose_styles();
  measure();
}

Terminal::~Terminal() {
  if (handler_state().is_drawing) ::endwin();
  handler_state().is_drawing = false;
  for (const int number : stopping_signals) give_back_signal(number);
  for (const int number : other_signals) give_back_signal(number);
}

void Terminal::choose_styles() {
  const char* no_color = ::secure_getenv("NO_COLOR");
  const bool has_color = (no_color == nullptr || *no_color == '\0') && ::has_colors() &&
                         ::start_color() == OK && ::use_default_colors() == OK;
  const auto set = [&](Style style, attr_t attributes, short color = -1, short fine_color = -1) {
    const auto pair = static_cast<short>(style);
    if (has_color && color >= 0) {
      ::init_pair(pair, COLORS >= 256 && fine_color >= 0 ? fine_color : color, -1);
      attributes |= static_cast<attr_t>(COLOR_PAIR(pair));
    }
    curses_->styles.at(static_cast<std::size_t>(style)) = attributes;
  };
  set(Style::faint, A_DIM);
  set(Style::strong, A_BOLD);
  set(Style::heading, A_REVERSE, COLOR_GREEN);
  set(Style::selected, A_REVERSE, COLOR_CYAN);
  set(Style::bar, A_NORMAL, COLOR_GREEN);
  set(Style::trend, has_color ? A_NORMAL : A_BOLD, COLOR_CYAN);
  set(Style::alarm, A_BOLD, COLOR_RED);
  set(Style::cold, A_NORMAL, COLOR_BLUE, 33);
  set(Style::mild, A_NORMAL, COLOR_CYAN, 37);
  set(Style::warm, A_NORMAL, COLOR_YELLOW, 214);
  set(Style::hot, A_NORMAL, COLOR_RED, 202);
}

void Terminal::measure() {
  winsize window{};
  if (::ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_row != 0 && window.ws_col != 0)
    ::resize_term(window.ws_row, window.ws_col);
  size_ = {static_cast<std::size_t>(COLS), static_cast<std::size_t>(LINES)};
  ::clearok(curscr, true);
}

void Terminal::draw(const Lines& lines) {
  if (!handler_state().is_drawing) return;
  ::werase(stdscr);
  for (std::size_t row = 0; row < lines.size(); ++row) {
    ::wmove(stdscr, static_cast<int>(row), 0);
    for (const Line::Span& span : lines[row].spans()) {
      ::wattrset(stdscr,
                 static_cast<int>(curses_->styles.at(static_cast<std::size_t>(span.style))));
      ::waddstr(stdscr, span.text.c_str());
    }
  }
  ::wrefresh(stdscr);
}

void Terminal::suspend() {
  ::endwin();
  handler_state().is_drawing = false;
  give_back_signal(SIGTSTP);
  static_cast<void>(::raise(SIGTSTP));
  take_signal(SIGTSTP);
  // In the background, this stops us again until the terminal is ours.
  ::reset_prog_mode();
  handler_state().is_drawing = true;
  handler_state().must_repaint = true;
}

std::optional<std::vector<int>> Terminal::wait(std::optional<u64> until) {
  HandlerState& state = handler_state();
  std::array<pollfd, 2> inputs{
      {{::fileno(curses_->keyboard.get()), POLLIN, 0}, {state.doorbell.fd(), POLLIN, 0}}};
  const u64 time = now();
  ::poll(inputs.data(), inputs.size(),
         until ? static_cast<int>((std::max(*until, time) - time) / 1'000'000 + 1) : -1);
  eventfd_t rings = 0;
  ::eventfd_read(state.doorbell.fd(), &rings);
  if ((inputs[0].revents & (POLLHUP | POLLERR | POLLNVAL)) != 0 || !state.is_drawing) return {};

  std::vector<int> keys;
  for (int code = 0; inputs[0].revents != 0 && (code = ::wgetch(stdscr)) != ERR;) {
    if (code == '\f') state.must_repaint = true;
    if (const int key = key_for(code); key != 0) keys.push_back(key);
  }
  if (state.must_suspend.exchange(false)) suspend();
  if (state.must_repaint.exchange(false)) measure();
  return keys;
}

}  // namespace addrtop::top
