#pragma once

#include "model/message.h"
#include "top/canvas.h"
#include "top/inquiry.h"
#include "top/standings.h"

namespace addrtop::top {

// The groupings of the keys 1 to 9. The key 0 gives the one that top began with.
inline constexpr std::array numbered_keys{Field::line,    Field::page,     Field::object,
                                          Field::mapping, Field::function, Field::pid,
                                          Field::cgroup,  Field::type,     Field::member};

// What the user has chosen to see.
struct ViewState {
  enum class Page { ranking, detail, answer, help, messages };

  Page page = Page::ranking;
  Question question;             // of the page `answer`
  std::optional<Answer> answer;  // to that question
  Page page_before_answer = Page::ranking;
  std::size_t grouping = 0;
  Order order = Order::samples;
  std::string search;
  bool is_typing = false;
  bool hides_rows_without_data = false;
  bool is_paused = false;
  bool is_at_end = false;
  bool switches_source = false;    // the screen has closed for that
  std::optional<bool> shows_heat;  // until the user decides, the screen's height does
  std::optional<RowKey> selected;  // none keeps the cursor on the first row
  std::size_t first_row = 0;
  std::size_t first_line = 0;  // of the other pages
  u64 threshold = 0;
  std::string notice;  // until the next key
  std::vector<Message> messages;

  [[nodiscard]] bool has_heat(Size size) const { return shows_heat.value_or(size.rows >= 34); }
};

// The rows of the ranking as the state has it.
Standings standings_for(const Scene& scene, const ViewState& state);

// The whole screen. It also scrolls `state` to what can be shown.
Lines draw_screen(const Scene& scene, ViewState& state, Size size);
// The screen as text, without what is there only for the keys.
std::string screen_as_text(const Scene& scene, ViewState state, Size size);

}  // namespace addrtop::top
