#include "capture/delivery/member_endings.h"

#include "support/catch.h"

using namespace addrtop;

namespace {

at_member_news news_of_life(u64 birth, at_member_step step, u64 faults) {
  at_member_news news{};
  news.id = 7;
  news.step = step;
  news.birth = birth;
  news.faults = faults;
  return news;
}

std::vector<u64> counts_taken(MemberEndings& endings, u64 time) {
  std::vector<u64> counts;
  for (const at_member_news& ending : endings.take(time)) counts.push_back(ending.faults);
  return counts;
}

}  // namespace

TEST_CASE("a member's last count replaces that at its exit, if it comes in time") {
  MemberEndings endings;
  endings.add_exit(news_of_life(1, AT_MEMBER_EXITING, 90), 10);
  CHECK(counts_taken(endings, 9).empty());
  endings.add_last(news_of_life(1, AT_MEMBER_LEFT, 91));
  CHECK(counts_taken(endings, 20) == std::vector<u64>{91});
}

TEST_CASE("a member that is reaped late ends once, with the count at its exit") {
  MemberEndings endings;
  endings.add_exit(news_of_life(1, AT_MEMBER_EXITING, 90), 10);
  CHECK(!endings.has_ended(7));
  CHECK(counts_taken(endings, 10) == std::vector<u64>{90});
  CHECK(endings.has_ended(7));
  CHECK(!endings.has_ended(8));
  const u64 a_day = 86'400'000'000'000;
  CHECK(counts_taken(endings, a_day).empty());
  endings.add_last(news_of_life(1, AT_MEMBER_LEFT, 91));
  CHECK(counts_taken(endings, a_day).empty());
}

TEST_CASE("two members with one id end once each, though the first's last count comes late") {
  MemberEndings endings;
  endings.add_exit(news_of_life(1, AT_MEMBER_EXITING, 90), 10);
  endings.release_id(7);
  endings.add_exit(news_of_life(2, AT_MEMBER_EXITING, 40), 11);
  CHECK(endings.is_of_earlier_life(news_of_life(1, AT_MEMBER_LEFT, 91)));
  CHECK(!endings.is_of_earlier_life(news_of_life(2, AT_MEMBER_LEFT, 41)));
  endings.add_last(news_of_life(1, AT_MEMBER_LEFT, 91));
  CHECK(counts_taken(endings, 20) == std::vector<u64>{91, 40});
}
