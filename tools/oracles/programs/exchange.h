// The data of a small stock exchange. exchange.cc works on it, and exchange_census.cc lists it.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <unordered_map>
#include <vector>

namespace market {

enum class Side : std::uint8_t { buy, sell };

struct Limits {
  long max_quantity = 0;
  double max_exposure = 0;
};

struct Position {
  long shares = 0;
  double cost = 0;
};

struct Desk {
  std::string name;
  std::atomic<long> fills{0};
  double fees = 0;
};

struct Account {
  std::string name;
  int tier = 0;
  double cash = 0;
  double exposure = 0;
  Limits limits;
  std::shared_ptr<Desk> desk;
  absl::flat_hash_map<int, Position> positions;
  absl::InlinedVector<long, 4> recent_orders;
};

struct Order {
  long id = 0;
  Account* account = nullptr;
  int instrument = 0;
  Side side = Side::buy;
  long price = 0;
  long quantity = 0;
  std::optional<long> expiry;
};

struct Level {
  long volume = 0;
  std::list<Order> orders;
};

struct Trade {
  long time = 0;
  long price = 0;
  long quantity = 0;
};

struct Candle {
  long low = 0;
  long high = 0;
  long volume = 0;
};

struct Book {
  std::string symbol;
  int number = 0;
  long last_price = 0;
  std::map<long, Level> bids;
  std::map<long, Level> asks;
  std::deque<Trade> tape;
  std::array<Candle, 8> candles{};
  std::vector<double> returns;
  absl::btree_map<long, long> volume_at_price;
};

class Rule {
 public:
  virtual ~Rule() = default;
  virtual bool allows(const Order& order, const Book& book) = 0;

  long checked = 0;
  long refused = 0;
};

struct SizeRule : Rule {
  bool allows(const Order& order, const Book& book) override;
  long lot = 1;
};

struct ExposureRule : Rule {
  bool allows(const Order& order, const Book& book) override;
  std::vector<double> margin_of_tier{1.0, 0.8, 0.5, 0.25};
};

struct CollarRule : Rule {
  bool allows(const Order& order, const Book& book) override;
  long width = 150;
  absl::flat_hash_set<int> halted;
};

class Exchange {
 public:
  Exchange();
  void step();

  std::vector<std::unique_ptr<Account>> accounts;
  std::vector<Book> books;
  std::vector<std::string> symbols;
  absl::flat_hash_map<std::string, Book*> book_of_symbol;
  std::unordered_map<std::string, Account*> account_of_name;
  std::unordered_map<long, std::list<Order>::iterator> resting;
  std::vector<std::unique_ptr<Rule>> rules;
  std::vector<std::shared_ptr<Desk>> desks;
  std::mt19937_64 random{1};
  long clock = 0;
  double value_at_risk = 0;

 private:
  void submit(const std::string& account_name, const std::string& symbol);
  void match(Order& order, Book& book);
  void settle(const Order& order, long price, long quantity);
  void print(Book& book, long price, long quantity);
  void cancel(long id);
  void assess(const Account& account);
};

void take_census(const Exchange& exchange, std::FILE* file);

}  // namespace market
