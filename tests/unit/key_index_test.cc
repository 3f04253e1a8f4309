#include "analysis/key_index.h"

#include <map>
#include <random>

#include "support/catch.h"

TEST_CASE("ranking keys are numbered as they first appear, at any width") {
  using namespace addrtop;
  const std::size_t width = GENERATE(1U, 2U, 3U, 4U, 5U);
  std::mt19937_64 random(width);
  KeyIndex index(width);
  std::map<std::vector<u64>, u32> numbers;
  for (int batch = 0; batch < 40; ++batch) {
    std::vector<u64> words;
    std::vector<u32> expected(random() % 300);
    for (u32& number : expected) {
      std::vector<u64> key(width);
      key[random() % width] = random() % (1 + random() % 3000) << 40;
      number = numbers.try_emplace(key, static_cast<u32>(numbers.size())).first->second;
      words.insert(words.end(), key.begin(), key.end());
    }
    std::vector<u32> found(expected.size());
    index.index_all(words.data(), found);
    REQUIRE(found == expected);
  }
  CHECK(index.size() == numbers.size());
}
