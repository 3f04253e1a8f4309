// A stock exchange: order books, accounts and risk rules. subjects.py has its commands.
#include "exchange.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <numeric>

namespace market {
namespace {

constexpr int account_count = 10'000;
constexpr int book_count = 200;
constexpr long order_life = 120'000;
constexpr std::size_t history = 128;

std::string account_name(std::size_t number) { return "clearing-member-" + std::to_string(number); }

double volatility(const Book& book) {
  const auto count = static_cast<double>(book.returns.size());
  const double mean = std::accumulate(book.returns.begin(), book.returns.end(), 0.0) / count;
  double squares = 0;
  for (const double change : book.returns) squares += (change - mean) * (change - mean);
  return std::sqrt(squares / count);
}

long depth(const std::map<long, Level>& side, int levels) {
  long volume = 0;
  for (const auto& [price, level] : side) {
    if (levels-- == 0) break;
    volume += level.volume;
  }
  return volume;
}

}  // namespace

bool SizeRule::allows(const Order& order, const Book& /*book*/) {
  return order.quantity >= lot && order.quantity <= order.account->limits.max_quantity;
}

bool ExposureRule::allows(const Order& order, const Book& /*book*/) {
  const Account& account = *order.account;
  const double added = static_cast<double>(order.price * order.quantity);
  return account.exposure + added * margin_of_tier[account.tier] < account.limits.max_exposure;
}

bool CollarRule::allows(const Order& order, const Book& book) {
  return !halted.contains(book.number) && std::abs(order.price - book.last_price) < width;
}

Exchange::Exchange() : books(book_count) {
  for (int number = 0; number < 500; ++number) {
    desks.push_back(std::make_shared<Desk>());
    desks.back()->name = "desk-" + std::to_string(number);
  }
  for (int number = 0; number < account_count; ++number) {
    auto account = std::make_unique<Account>();
    account->name = account_name(number);
    account->tier = number % 4;
    account->limits = {.max_quantity = 90 + number % 50, .max_exposure = 1e9};
    account->desk = desks[random() % desks.size()];
    account_of_name[account->name] = account.get();
    accounts.push_back(std::move(account));
  }
  for (int number = 0; number < book_count; ++number) {
    Book& book = books[number];
    book.symbol = "SYM" + std::to_string(number);
    book.number = number;
    book.last_price = 10'000;
    book.returns.resize(history);
    symbols.push_back(book.symbol);
    book_of_symbol[book.symbol] = &book;
  }
  auto collar = std::make_unique<CollarRule>();
  collar->halted = {13, 77};
  rules.push_back(std::make_unique<SizeRule>());
  rules.push_back(std::make_unique<ExposureRule>());
  rules.push_back(std::move(collar));
}

void Exchange::step() {
  ++clock;
  const std::size_t trader = random() % account_count;
  const std::size_t instrument = (trader + random() % 8 * 17) % symbols.size();
  submit(account_name(trader), symbols[instrument]);
  cancel(clock - order_life);
  if (clock % 16 == 0) assess(*accounts[random() % accounts.size()]);
}

void Exchange::submit(const std::string& account_name, const std::string& symbol) {
  Book& book = *book_of_symbol.at(symbol);
  Order order{.id = clock, .account = account_of_name.at(account_name), .instrument = book.number};
  order.side = random() % 2 == 0 ? Side::buy : Side::sell;
  const long distance = static_cast<long>(random() % 100) - 20;
  order.price = 10'000 + (order.side == Side::buy ? -distance : distance);
  order.quantity = 1 + static_cast<long>(random() % 100);
  if (order.id % 5 == 0) order.expiry = clock + order_life / 2;

  for (const auto& rule : rules) {
    ++rule->checked;
    if (!rule->allows(order, book)) {
      ++rule->refused;
      return;
    }
  }
  match(order, book);
  if (order.quantity == 0) return;

  // Bids are kept under the negative price, so that the best of each side comes first.
  Level& level = order.side == Side::buy ? book.bids[-order.price] : book.asks[order.price];
  level.volume += order.quantity;
  resting[order.id] = level.orders.insert(level.orders.end(), order);
  auto& recent = order.account->recent_orders;
  if (recent.size() == 4) recent.erase(recent.begin());
  recent.push_back(order.id);
}

void Exchange::match(Order& order, Book& book) {
  auto& other_side = order.side == Side::buy ? book.asks : book.bids;
  const long worst = order.side == Side::buy ? order.price : -order.price;
  while (order.quantity > 0 && !other_side.empty() && other_side.begin()->first <= worst) {
    Level& level = other_side.begin()->second;
    Order& maker = level.orders.front();
    const bool expired = maker.expiry && *maker.expiry < clock;
    const long quantity = expired ? maker.quantity : std::min(order.quantity, maker.quantity);
    if (!expired) {
      settle(order, maker.price, quantity);
      settle(maker, maker.price, quantity);
      print(book, maker.price, quantity);
      order.quantity -= quantity;
    }
    maker.quantity -= quantity;
    level.volume -= quantity;
    if (maker.quantity == 0) {
      resting.erase(maker.id);
      level.orders.pop_front();
    }
    if (level.orders.empty()) other_side.erase(other_side.begin());
  }
}

void Exchange::settle(const Order& order, long price, long quantity) {
  Account& account = *order.account;
  const long shares = order.side == Side::buy ? quantity : -quantity;
  const auto value = static_cast<double>(shares * price);
  Position& position = account.positions[order.instrument];
  position.shares += shares;
  position.cost += value;
  account.cash -= value;
  const std::shared_ptr<Desk> desk = account.desk;
  desk->fills.fetch_add(1, std::memory_order_relaxed);
  desk->fees += std::abs(value) * 1e-4;
}

void Exchange::print(Book& book, long price, long quantity) {
  book.returns[clock % history] = static_cast<double>(price - book.last_price);
  book.last_price = price;
  book.tape.push_back({clock, price, quantity});
  if (book.tape.size() > history) book.tape.pop_front();
  book.volume_at_price[price] += quantity;
  Candle& candle = book.candles[clock / 4096 % book.candles.size()];
  candle.low = std::min(candle.low, price);
  candle.high = std::max(candle.high, price);
  candle.volume += quantity;
}

void Exchange::cancel(long id) {
  const auto found = resting.find(id);
  if (found == resting.end()) return;
  const Order& order = *found->second;
  Book& book = books[order.instrument];
  auto& side = order.side == Side::buy ? book.bids : book.asks;
  const auto level = side.find(order.side == Side::buy ? -order.price : order.price);
  level->second.volume -= order.quantity;
  level->second.orders.erase(found->second);
  if (level->second.orders.empty()) side.erase(level);
  resting.erase(found);
}

void Exchange::assess(const Account& account) {
  std::vector<std::pair<double, int>> risks;
  for (const auto& [instrument, position] : account.positions) {
    const Book& book = books[instrument];
    long traded = 1 + depth(book.bids, 5) + depth(book.asks, 5);
    for (const Trade& trade : book.tape) traded += trade.quantity;
    const double size = std::abs(static_cast<double>(position.shares));
    risks.emplace_back(size * volatility(book) / static_cast<double>(traded), instrument);
  }
  for (const long id : account.recent_orders) {
    if (const auto found = resting.find(id); found != resting.end()) {
      risks.emplace_back(static_cast<double>(found->second->quantity), found->second->instrument);
    }
  }
  std::sort(risks.begin(), risks.end());
  if (!risks.empty()) value_at_risk += risks[risks.size() * 9 / 10].first;
}

}  // namespace market

int main() {
  const auto exchange = std::make_unique<market::Exchange>();
  for (int step = 0; step < 400'000; ++step) exchange->step();
  std::cout << "done" << std::endl;
  for (std::string command, argument; std::cin >> command >> argument;) {
    if (command == "work") {
      using Clock = std::chrono::steady_clock;
      const auto end = Clock::now() + std::chrono::milliseconds(std::stol(argument));
      do {
        for (int step = 0; step < 1000; ++step) exchange->step();
      } while (Clock::now() < end);
    } else if (std::FILE* file = std::fopen(argument.c_str(), "w")) {
      market::take_census(*exchange, file);
      std::fclose(file);
    }
    std::cout << "done" << std::endl;
  }
}
