// Reads a few members of large objects. The arguments are the objects' layout, their number, which
// is a power of two, and the number of visits.
#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string_view>
#include <vector>

using Text = std::array<char, 72>;

struct Account {
  long balance;
  Text name;
  long limit;
  Text street;
  long rate;
  Text town;
};

struct OrderedAccount {
  long balance;
  long limit;
  long rate;
  Text name;
  Text street;
  Text town;
};

struct Sale {
  long price;
  Text article;
  std::array<long, 6> references;
};

struct HotSale {
  long price;
};

struct ColdSale {
  Text article;
  std::array<long, 6> references;
};

template <typename Object>
[[gnu::noinline]] long look_up(const std::vector<Object>& objects, long visits) {
  long sum = 0;
  std::uint64_t random = 1;
  for (long visit = 0; visit < visits; ++visit) {
    random = random * 6364136223846793005 + 1442695040888963407;
    const Object& object = objects[(random >> 33) & (objects.size() - 1)];
    sum += object.balance + object.limit + object.rate;
  }
  return sum;
}

template <typename Object>
[[gnu::noinline]] long add_up(const std::vector<Object>& objects) {
  long sum = 0;
  for (const Object& object : objects) sum += object.price;
  asm volatile("");  // so that each call is made
  return sum;
}

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const std::string_view layout = argv[1];
  const std::size_t count = std::strtoul(argv[2], nullptr, 10);
  const long visits = std::strtol(argv[3], nullptr, 10);
  long sum = 0;
  const auto walk = [&](const auto& objects) {
    for (long done = 0; done < visits; done += std::ssize(objects)) sum += add_up(objects);
  };
  if (layout == "scattered") {
    sum = look_up(std::vector<Account>(count), visits);
  } else if (layout == "together") {
    sum = look_up(std::vector<OrderedAccount>(count), visits);
  } else if (layout == "whole") {
    walk(std::vector<Sale>(count));
  } else if (layout == "hot") {
    const std::vector<ColdSale> cold(count);
    asm volatile("" : : "r"(cold.data()) : "memory");  // so that the cold part is paid for
    walk(std::vector<HotSale>(count));
  } else {
    return 2;
  }
  std::printf("%ld\n", sum);
}
