// Lists the blocks of an Exchange, in the form that blocks.py reads. It looks into the containers,
// and so needs -fno-access-control.
#include <cxxabi.h>

#include <typeindex>

#include "exchange.h"

namespace market {
namespace {

using Name = const std::string&;

std::FILE* census = nullptr;

Name name_of(const std::type_info& type) {
  static std::map<std::type_index, std::string> names;
  std::string& name = names[type];
  if (name.empty()) name = abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr);
  return name;
}

void note(const void* start, std::size_t size, Name type, Name member) {
  std::fprintf(census, "%p\t%zu\t%s\t%s\n", start, size, type.c_str(), member.c_str());
}

template <typename Container, typename Part>
void note_part(const Container& container, const Part& part, Name member) {
  note(&part, sizeof part, name_of(typeid(container)), member);
}

template <typename T>
bool is_record() {
  return std::is_class_v<T> && name_of(typeid(T)).starts_with("market::");
}

// Each `follow` lists what its argument owns, and `owner` is the member that holds the argument.
template <typename T>
void follow(const T& /*value*/, Name /*owner*/) {}
void follow(const std::string& text, Name owner);
void follow(const Level& level, Name owner);
void follow(const Book& book, Name owner);
void follow(const Account& account, Name owner);
void follow(const Rule& rule, Name owner);

template <typename T>
void follow(const std::unique_ptr<T>& pointer, Name owner) {
  note(&pointer, sizeof pointer, name_of(typeid(T*)), owner);
  if constexpr (!std::is_polymorphic_v<T>) note(pointer.get(), sizeof(T), name_of(typeid(T)), "");
  follow(*pointer, owner);
}

void follow(const std::shared_ptr<Desk>& pointer, Name /*owner*/) {
  const auto& counts = *pointer._M_refcount._M_pi;
  note(&counts, sizeof(void*), name_of(typeid(pointer)), "?");
  note_part(pointer, counts._M_use_count, ".use_count");
  note_part(pointer, counts._M_weak_count, ".weak_count");
  note(pointer.get(), sizeof(Desk), name_of(typeid(Desk)), "");
  follow(pointer->name, "market::Desk.name");
}

template <typename Sequence>
void follow_elements(const Sequence& sequence, Name owner) {
  using T = typename Sequence::value_type;
  for (const T& element : sequence) {
    note(&element, sizeof element, name_of(typeid(T)), is_record<T>() ? "" : owner + "[]");
    follow(element, owner + "[]");
  }
}

template <typename Container, typename T>
void follow_part(const Container& container, const T& part, Name member) {
  if (is_record<T>()) {
    note(&part, sizeof part, name_of(typeid(T)), "");
  } else {
    note_part(container, part, member);
    note(&part, sizeof part, name_of(typeid(T)), "?");
  }
  follow(part, "?");
}

template <typename Map>
void follow_entries(const Map& map) {
  for (const auto& [key, value] : map) {
    follow_part(map, key, ".key");
    follow_part(map, value, ".value");
  }
}

template <typename Key, typename Value>
void follow_tree(const std::map<Key, Value>& map) {
  for (auto place = map.begin();; ++place) {
    const auto& node = *place._M_node;
    note_part(map, node._M_color, ".color");
    note_part(map, node._M_parent, ".parent");
    note_part(map, node._M_left, ".left");
    note_part(map, node._M_right, ".right");
    if (place == map.end()) break;
  }
  follow_entries(map);
}

template <typename Key, typename Value>
void follow_chains(const std::unordered_map<Key, Value>& map) {
  note(map._M_h._M_buckets, map.bucket_count() * sizeof(void*), name_of(typeid(map)), ".buckets[]");
  note_part(map, map._M_h._M_before_begin._M_nxt, ".next");
  for (auto place = map.begin(); place != map.end(); ++place) {
    note_part(map, place._M_cur->_M_nxt, ".next");
    if constexpr (requires { place._M_cur->_M_hash_code; }) {
      note_part(map, place._M_cur->_M_hash_code, ".hash");
    }
  }
  follow_entries(map);
}

template <typename Table>
void note_control(const Table& table) {
  const std::size_t group = absl::container_internal::Group::kWidth;
  if (table.capacity() == 0) return;
  note(table.ctrl_, table.capacity() + group, name_of(typeid(table)), ".control[]");
}

void follow(const std::string& text, Name owner) {
  note(text.data(), text.size() + 1, "char", owner == "?" ? owner : owner + "[]");
}

void follow(const Level& level, Name /*owner*/) {
  for (auto place = level.orders.begin();; ++place) {
    note_part(level.orders, place._M_node->_M_next, ".next");
    note_part(level.orders, place._M_node->_M_prev, ".prev");
    if (place == level.orders.end()) break;
  }
  follow_elements(level.orders, "market::Level.orders");
}

void follow(const Book& book, Name /*owner*/) {
  follow(book.symbol, "market::Book.symbol");
  follow_tree(book.bids);
  follow_tree(book.asks);
  follow_elements(book.tape, "market::Book.tape");
  follow_elements(book.returns, "market::Book.returns");
  follow_entries(book.volume_at_price);
}

void follow(const Account& account, Name /*owner*/) {
  follow(account.name, "market::Account.name");
  note_control(account.positions);
  follow_entries(account.positions);
  follow_elements(account.recent_orders, "market::Account.recent_orders");
}

void follow(const Rule& rule, Name /*owner*/) {
  if (const auto* exposure = dynamic_cast<const ExposureRule*>(&rule)) {
    note(exposure, sizeof *exposure, name_of(typeid(rule)), "");
    follow_elements(exposure->margin_of_tier, "market::ExposureRule.margin_of_tier");
  } else if (const auto* collar = dynamic_cast<const CollarRule*>(&rule)) {
    note(collar, sizeof *collar, name_of(typeid(rule)), "");
    note_control(collar->halted);
    for (const int& number : collar->halted) follow_part(collar->halted, number, ".key");
  } else {
    note(&rule, sizeof(SizeRule), name_of(typeid(rule)), "");
  }
}

}  // namespace

void take_census(const Exchange& exchange, std::FILE* file) {
  census = file;
  note(&exchange, sizeof exchange, name_of(typeid(exchange)), "");
  follow_elements(exchange.accounts, "market::Exchange.accounts");
  follow_elements(exchange.books, "market::Exchange.books");
  follow_elements(exchange.symbols, "market::Exchange.symbols");
  follow_elements(exchange.rules, "market::Exchange.rules");
  follow_elements(exchange.desks, "market::Exchange.desks");
  note_control(exchange.book_of_symbol);
  follow_entries(exchange.book_of_symbol);
  follow_chains(exchange.account_of_name);
  follow_chains(exchange.resting);
}

}  // namespace market
