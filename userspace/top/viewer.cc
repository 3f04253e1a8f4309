#include "top/viewer.h"

#include <fcntl.h>

#include "model/error.h"
#include "rings/unique_fd.h"
#include "sources/source.h"
#include "system/output.h"
#include "top/pages.h"

namespace addrtop::top {
namespace {

constexpr u64 newest = ~u64{0};
constexpr long far_away = 1L << 30;
constexpr std::size_t longest_search = 200;
constexpr std::size_t least_saved_width = 200;

// In steps of 1, 2, 5, 10. Below the first there is no threshold.
u64 next_threshold(u64 threshold, bool raises, LatencyUnit unit) {
  const u64 lowest = unit == LatencyUnit::ns ? 1000 : 10;
  u64 below = 0;
  for (u64 decade = lowest; decade <= lowest * 1'000'000; decade *= 10) {
    for (const u64 step : {decade, 2 * decade, 5 * decade}) {
      if (raises && step > threshold) return step;
      if (step < threshold) below = step;
    }
  }
  return raises ? threshold : below;
}

// Returns the name of the file, which is new and private.
std::string write_new_file(const std::string& text) {
  std::string stamp(Calendar().local_second(now(CLOCK_REALTIME)));
  std::erase_if(stamp, [](char letter) { return letter == '-' || letter == ':'; });
  std::ranges::replace(stamp, ' ', '-');
  for (int copy = 1;; ++copy) {
    std::string name =
        fmt::format("addrtop-{}{}.txt", stamp, copy == 1 ? "" : fmt::format("-{}", copy));
    const rings::UniqueFd file(::open(name.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (file.get() < 0 && errno == EEXIST) continue;
    if (file.get() < 0)
      throw failure("cannot create a file here: " + errno_text(errno), "start in another folder");
    Output output(file.get());
    output.text() = text;
    output.flush();
    return name;
  }
}

}  // namespace

Viewer::Viewer(const Setup& setup, Feed& feed, ViewState& state, Surroundings surroundings)
    : setup_(setup),
      is_file_(setup.origin == Setup::Origin::file),
      feed_(feed),
      surroundings_(std::move(surroundings)),
      state_(state),
      wanted_(is_file_ ? 0 : newest) {
  state_.order = setup.sort == SortBy::latency ? Order::latency : Order::samples;
  state_.is_paused = is_file_;
  state_.switches_source = false;
  state_.threshold = feed.threshold;
}

std::string Viewer::run(Terminal& terminal, const std::atomic<bool>& has_failed) {
  while (!is_done_ && !has_failed && !surroundings_.stop_was_asked()) {
    size_ = terminal.size();
    take_news();
    take_answer();
    if (history_.has_ended && setup_.origin == Setup::Origin::live) {
      state_.page = ViewState::Page::ranking;
      state_.shows_heat = false;
      constexpr std::size_t final_rows = 16;
      return screen_as_text(scene(), state_, {size_.columns, final_rows});
    }
    terminal.draw(draw_screen(scene(), state_, size_));
    const bool is_playing = is_file_ && !state_.is_paused;
    const auto keys = terminal.wait(is_playing ? std::optional(next_play_) : std::nullopt);
    if (!keys) break;
    for (const int key : *keys) {
      state_.notice.clear();
      state_.is_typing ? type(key) : press(key);
    }
  }
  return {};
}

// A capture's history stands still during a pause, so that what is shown cannot be forgotten.
void Viewer::take_news() {
  if (is_file_ || !state_.is_paused || history_.moments.empty()) feed_.update(history_);
  state_.messages = surroundings_.messages();
  if (history_.moments.empty()) return;
  if (is_file_ && !state_.is_paused && now() >= next_play_) {
    next_play_ = now() + std::clamp(setup_.grouping.interval, ns_per_second / 10, ns_per_second);
    if (wanted_ != newest) ++wanted_;
  }
  const u64 last = history_.moments.back().number;
  state_.is_at_end = history_.has_ended && wanted_ >= last;
  if (state_.is_at_end) {
    wanted_ = last;
    state_.is_paused = true;
  }
  feed_.look_at(wanted_);
}

Scene Viewer::scene() const {
  const std::span<const Moment> all = history_.moments;
  const auto has_snapshot = [](const Moment& moment) { return moment.snapshot != nullptr; };
  auto end = std::ranges::upper_bound(all, wanted_, {}, &Moment::number);
  if (!all.empty()) end = std::max(end, std::ranges::find_if(all, has_snapshot) + 1);
  return {setup_, {all.begin(), end}};
}

void Viewer::press(int key) {
  using Page = ViewState::Page;
  using Subject = ReportRequest::Subject;
  const auto screenful = std::max(1L, static_cast<long>(size_.rows) - 6);
  if (key >= '0' && key <= '9') return group(static_cast<std::size_t>(key - '0'));
  switch (key) {
    case 'q':
      is_done_ = true;
      state_.switches_source = false;
      break;
    case '?': toggle(Page::help); break;
    case 'm': toggle(Page::messages); break;
    case Key::escape:
    case Key::erase_back: go_back(); break;
    case Key::enter: enter(); break;
    case Key::up: move(-1); break;
    case Key::down: move(1); break;
    case Key::page_up: move(-screenful); break;
    case Key::page_down: move(screenful); break;
    case Key::home: move(-far_away); break;
    case Key::end: move(far_away); break;
    case Key::left: step(-1); break;
    case Key::right: step(1); break;
    case '<': step(-far_away); break;
    case '>': step(far_away); break;
    case ' ':
    case 'p': toggle_pause(); break;
    case 's': sort_next(); break;
    case '=':
    case '+': change_threshold(true); break;
    case '-': change_threshold(false); break;
    case 'a': ask({Subject::keys}); break;
    case 'l': ask({Subject::layouts, name_in_row(Field::type).value_or("")}); break;
    case 'u': ask({Subject::working_set}); break;
    case 'n': ask({Subject::numa}); break;
    case 'f': switch_source(); break;
    case 'w': save(); break;
    case 'g': {
      std::size_t next = state_.grouping + 1;
      while (next <= numbered_keys.size() && !setup_.can_tell(numbered_keys.at(next - 1))) ++next;
      group(next % (numbered_keys.size() + 1));
      break;
    }
    case 'd':
      state_.page = Page::ranking;
      state_.hides_rows_without_data = !state_.hides_rows_without_data;
      break;
    case 'h':
      state_.page = Page::ranking;
      state_.shows_heat = !state_.has_heat(size_);
      break;
    case '/':
      state_.page = Page::ranking;
      state_.search.clear();
      state_.is_typing = true;
      break;
    default: state_.notice = "That key does nothing; ? lists those that do.";
  }
}

void Viewer::type(int key) {
  std::string& search = state_.search;
  if (key == Key::escape) search.clear();
  if (key == Key::escape || key == Key::enter) state_.is_typing = false;
  if (key >= ' ' && key <= 0xff && search.size() < longest_search) search += static_cast<char>(key);
  if (key != Key::erase_back) return;
  while (!search.empty() && (search.back() & 0xc0) == 0x80) search.pop_back();
  if (!search.empty()) search.pop_back();
}

void Viewer::go_back() {
  if (state_.page == ViewState::Page::ranking) {
    state_.search.clear();
    state_.selected.reset();
  }
  const bool is_answer = state_.page == ViewState::Page::answer;
  state_.page = is_answer ? state_.page_before_answer : ViewState::Page::ranking;
  state_.first_line = 0;
}

void Viewer::toggle(ViewState::Page page) {
  state_.page = state_.page == page ? ViewState::Page::ranking : page;
  state_.first_line = 0;
}

void Viewer::open_row() {
  const Standings standings = standings_for(scene(), state_);
  if (standings.rows().empty()) return;
  if (!state_.selected) state_.selected = standings.key_of(standings.rows().front());
  toggle(ViewState::Page::detail);
}

void Viewer::enter() {
  if (state_.page == ViewState::Page::ranking) return open_row();
  if (state_.page != ViewState::Page::detail) return go_back();
  if (const auto function = name_in_row(Field::function))
    return ask({ReportRequest::Subject::annotation, *function});
  state_.notice = "This row has no function to annotate.";
}

// The name that has most of the chosen row.
std::optional<std::string> Viewer::name_in_row(Field key) const {
  if (scene().moments.empty()) return {};
  const Standings standings = standings_for(scene(), state_);
  if (standings.rows().empty()) return {};
  const Row* row = state_.selected ? standings.find(*state_.selected) : standings.rows().data();
  if (row == nullptr) return {};
  const Standings parts(standings, *row, {key});
  for (const Row& part : parts.rows()) {
    if (!is_blank(parts.value(part, key))) return parts.text(part, key);
  }
  return {};
}

// The key that opened a page closes it again.
void Viewer::ask(Question question) {
  using Page = ViewState::Page;
  if (state_.page == Page::answer && state_.question.subject == question.subject) return go_back();
  if (state_.page != Page::answer)
    state_.page_before_answer = state_.page == Page::detail ? Page::detail : Page::ranking;
  state_.page = Page::answer;
  state_.first_line = 0;
  state_.question = std::move(question);
  state_.answer.reset();
  asked_at_ = history_.moments.empty() ? 0 : history_.moments.back().number + 1;
  feed_.ask(state_.question);
}

// An open page follows the run, but at most once a second, since each answer is a whole report.
void Viewer::take_answer() {
  if (auto answer = feed_.take_answer(); answer && answer->question == state_.question)
    state_.answer = std::move(answer);
  if (state_.page != ViewState::Page::answer || history_.moments.empty()) return;
  const std::size_t moments = history_.moments.back().number + 1;
  if (moments == asked_at_ || (!is_file_ && now() < next_question_)) return;
  asked_at_ = moments;
  next_question_ = now() + ns_per_second * 9 / 10;
  feed_.ask(state_.question);
}

void Viewer::move(long rows) {
  if (state_.page != ViewState::Page::ranking) {
    state_.first_line =
        static_cast<std::size_t>(std::max(0L, static_cast<long>(state_.first_line) + rows));
    return;
  }
  const Standings standings = standings_for(scene(), state_);
  std::span<const Row> all = standings.rows();
  if (all.empty()) return;
  if (setup_.top.value_or(0) != 0) all = all.first(std::min(all.size(), *setup_.top));
  const Row* from = state_.selected ? standings.find(*state_.selected) : nullptr;
  const long to =
      std::clamp((from != nullptr ? from - all.data() : 0) + rows, 0L, std::ssize(all) - 1);
  state_.selected = standings.key_of(all[static_cast<std::size_t>(to)]);
}

void Viewer::step(long snapshots) {
  const std::span<const Moment> shown = scene().moments;
  if (shown.empty()) return;
  state_.is_paused = true;
  // A file may still be catching up with earlier steps.
  const u64 from = snapshots > 0 && wanted_ != newest ? std::max(wanted_, shown.back().number)
                                                      : shown.back().number;
  wanted_ = static_cast<u64>(std::max(0L, static_cast<long>(from) + snapshots));
  if (!is_file_) wanted_ = std::min(wanted_, history_.moments.back().number);
  if (snapshots < 0 && scene().moments.back().number > wanted_)
    state_.notice = "Earlier intervals are no longer in memory.";
}

void Viewer::toggle_pause() {
  const std::span<const Moment> shown = scene().moments;
  state_.is_paused = !state_.is_paused;
  next_play_ = 0;
  if (!is_file_ && !state_.is_paused) {
    wanted_ = newest;
  } else if (!shown.empty()) {
    wanted_ = shown.back().number;
  }
}

void Viewer::group(std::size_t number) {
  if (number != 0 && !setup_.can_tell(numbered_keys.at(number - 1))) {
    state_.notice =
        fmt::format("This file holds only counts by {}.", join_names(setup_.info.aggregated->keys));
    return;
  }
  state_.grouping = number;
  state_.page = ViewState::Page::ranking;
  state_.selected.reset();
}

void Viewer::sort_next() {
  Order& order = state_.order;
  order = order == Order::name ? Order::samples : static_cast<Order>(static_cast<int>(order) + 1);
  if (order == Order::latency && !setup_.has_latency()) order = Order::writes;
  const bool of_faults = source_of(setup_.info).measure == Measure::faults;
  if (order == Order::writes && (of_faults || !setup_.can_tell(Field::op))) order = Order::name;
}

void Viewer::change_threshold(bool raises) {
  const RunInfo& info = setup_.info;
  if (is_file_) {
    state_.notice = "The threshold is for a running capture; give a file --min-latency.";
  } else if (!setup_.has_latency()) {
    state_.notice = fmt::format("Source {} has no latency; f switches to faults.", info.source);
  } else {
    feed_.threshold = state_.threshold =
        next_threshold(state_.threshold, raises, info.latency_unit);
    if (!raises && !info.hardware_filter.empty())
      state_.notice = "The hardware still counts only " + info.hardware_filter;
  }
}

void Viewer::switch_source() {
  if (setup_.origin != Setup::Origin::live) {
    state_.notice = "Only a live run can switch; record faults with --source faults.";
    return;
  }
  if (!std::exchange(is_done_, true)) state_.switches_source = true;
  state_.page = ViewState::Page::ranking;
  state_.selected.reset();
}

void Viewer::save() {
  ViewState state = state_;
  state.shows_heat = state.has_heat(size_);
  try {
    const Size size{std::max(size_.columns, least_saved_width), size_.rows};
    state_.notice = "Wrote " + write_new_file(screen_as_text(scene(), state, size));
  } catch (const Error& error) {
    state_.notice = fmt::format("Not saved: {}", error.what());
  }
}

}  // namespace addrtop::top
