// Writes to variables of many shapes, and tells their names. Each write is the first of a new child
// process, and so a fault with its exact address.
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <utility>

#include "far_class.h"
#include "truth.h"

// The library's fork() would write first, to its own variables on the same pages.
long bare_fork() { return syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0); }

#define IN_CHILD(access, address, object, field, function) \
  if (bare_fork() == 0) {                                  \
    access;                                                \
    tell(address, object, field, function, __LINE__);      \
    _exit(0);                                              \
  }                                                        \
  wait(nullptr)
#define WRITE_BYTE(address, object, field, function) \
  IN_CHILD(*(volatile char*)(address) = 1, address, object, field, function)
#define WRITE(place, object) WRITE_BYTE(&(place), object, #place, "main")

struct Stats {
  std::atomic<long> hits;
  std::atomic<long> misses;
};

using Key = long;
struct Slot {
  char tag;
  const volatile Key key = 0;
  std::pair<int, int> span;
};

struct Empty {};
struct Named {
  long id;
  char initial;
};
struct Counted {
  int count;
};
struct Table : Empty, Counted, Named {
  static inline int instances;
  [[no_unique_address]] Empty nothing;
  Slot slots[8];
  std::array<std::array<short, 3>, 4> grid;
};

struct Packet {
  unsigned ready : 1;
  unsigned dirty : 7;
  unsigned length : 16;
  union {
    char small;
    long large;
  };
  struct Inner {
    int depth;
  } inner;
};

Stats stats;
Table table;
Packet packet;
Server server;
long counter;
int initialized[4096] = {1, 2, 3, 4};
double matrix[300][20][30];  // most of it lies in anonymous memory

namespace {
volatile long hidden[4];
}

namespace shop {

struct Cart {
  std::atomic<int> items;

  [[gnu::noinline]] void add(int amount) {
    IN_CHILD(items.fetch_add(amount), &items, "shop::cart", "shop::cart.items", "shop::Cart::add");
  }
};

Cart cart;

template <typename Number>
[[gnu::always_inline]] inline void tally() {
  static Number calls[2];
  WRITE_BYTE(&calls[1], "shop::tally::calls", "shop::tally::calls[1]", "shop::tally");
}

[[gnu::always_inline]] static inline void count_miss() {
  IN_CHILD(++stats.misses, &stats.misses, "stats", "stats.misses", "shop::count_miss");
}

}  // namespace shop

[[gnu::noinline]] void worker() {
  IN_CHILD(stats.hits.fetch_add(1), &stats.hits, "stats", "stats.hits", "worker");
  shop::count_miss();
  shop::tally<long>();
}

int main(int argc, char** /*argv*/) {
  worker();
  shop::cart.add(argc);
  WRITE(counter, "counter");
  WRITE(initialized[2048], "initialized");
  WRITE(hidden[3], "hidden");
  WRITE(matrix[299][7][11], "matrix");
  WRITE(table.count, "table");
  WRITE(table.id, "table");
  WRITE(table.slots[3].key, "table");
  WRITE(table.slots[7].span.second, "table");
  WRITE(table.grid[2][1], "table");
  WRITE(Table::instances, "Table::instances");
  WRITE(packet.inner.depth, "packet");
  WRITE(server.requests, "server");
  WRITE_BYTE(&table.slots[1].tag + 1, "table", "table.slots[1]+0x1", "main");
  WRITE_BYTE(&packet, "packet", "packet.{ready|dirty}", "main");
  WRITE_BYTE((char*)&packet + 2, "packet", "packet.length", "main");
  WRITE_BYTE(&packet.small, "packet", "packet.{small|large}", "main");
  WRITE_BYTE(&packet.small + 4, "packet", "packet.large", "main");
  [] { WRITE_BYTE(&counter, "counter", "counter", "main::{lambda}"); }();
}
