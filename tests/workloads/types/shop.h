// The types that shop.cc accesses.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <atomic>
#include <deque>
#include <forward_list>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

namespace shop {

struct Customer {
  long id;
  int tier;
};

struct Address {
  int zip;
  int floor;
};

struct Order {
  long id;
  Customer* customer;
  long price;
  Address address;
  std::array<long, 4> fees;
  std::optional<long> expiry;
  std::pair<int, int> range;
  std::string note;
  Order* next;
};

struct Quote {
  long bid;
  long ask;
};

struct Branch {
  long key;
  Branch* lower;
  Branch* higher;
  Quote quote;
};

struct Entry {
  Entry* chain;
  long key;
  int hits;
};

struct Table {
  unsigned long mask;
  Entry** slots;
};

struct Matrix {
  long columns;
  double* data;
};

struct Book {
  std::list<Order> queue;
  std::forward_list<Quote> history;
  std::map<long, Quote> levels;
  std::set<int> halted;
  std::unordered_map<long, Quote> quotes;
  std::unordered_map<std::string, Customer*> customers;
  absl::flat_hash_map<int, Quote> flat;
  std::vector<Order> orders;
  std::vector<std::unique_ptr<Order>> owned;
  std::vector<std::shared_ptr<Customer>> shared;
  std::vector<std::vector<Quote>> days;
  std::vector<double> returns;
  std::deque<Quote> tape;
};

struct Named {
  virtual ~Named();
  long name;
};

struct Priced {
  virtual ~Priced();
  [[nodiscard]] virtual long cost() const = 0;
  long price;
};

struct Product : Named, Priced {
  [[nodiscard]] long cost() const override;
  long margin;
};

struct Stream {
  virtual ~Stream();
  long position;
};

struct Reader : virtual Stream {
  ~Reader() override;
  long bytes_read;
};

struct Writer : virtual Stream {
  ~Writer() override;
  long bytes_written;
};

struct File final : Reader, Writer {
  ~File() override;
  int descriptor;
};

struct Cell {
  int kind;
  union Value {
    long whole;
    double real;
    short code;
  } value;
  union {
    Order* order;
    Quote* quote;
  };
};

struct Meter {
  std::atomic<long> sent;
  std::atomic<long> received;
};

struct Link {
  int port;
  std::shared_ptr<Meter> meter;
};

// It is in shop_apart.cc, so only LTO inlines it.
Customer* buyer_of(const Order& order);

}  // namespace shop
