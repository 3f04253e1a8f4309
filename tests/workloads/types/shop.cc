// Functions whose accesses are known. tests/unit/known_types_test.cc reads the comments above them.
#include "shop.h"

namespace shop {

// Members

// accesses shop::Order .address.floor
// accesses shop::Order .fees[]
// accesses shop::Order .range.second
long nested_members(const Order& order, long fee) {
  return order.address.floor + order.fees[fee] + order.range.second;
}

// accesses shop::Order .expiry
// accesses shop::Order .note
long library_members(const Order& order) { return order.expiry.value_or(0) + order.note.size(); }

// accesses char in shop::Order.note[]
// accesses shop::Order .note
char letter_of_note(const Order& order, long place) { return order.note[place]; }

// accesses shop::Quote .bid
// accesses shop::Quote .ask
void wide_copy(Quote& to, const Quote& from) { to = from; }

// accesses shop::Customer .tier
// may access shop::Order .customer
int through_another_unit(const Order& order) { return buyer_of(order)->tier; }

// accesses shop::Matrix .columns
// accesses shop::Matrix .data
// accesses double in shop::Matrix.data[]
double plain_array(const Matrix& matrix, long row) { return matrix.data[row * matrix.columns + 1]; }

long counter;
Quote best;

// accesses long in shop::counter
// accesses shop::Quote .ask
void globals() { counter += best.ask; }

// accesses no type
long raw_bytes(const void* bytes) { return static_cast<const long*>(bytes)[3]; }

// Lists

// accesses shop::Order .next
// accesses shop::Order .price
long own_list(const Order* order) {
  long sum = 0;
  for (; order != nullptr; order = order->next) sum += order->price;
  return sum;
}

// accesses shop::Order .next
// accesses shop::Order .customer
// accesses shop::Customer .tier
int chase(const Order& order) { return order.next->next->customer->tier; }

// accesses shop::Book .queue
// accesses std::list<shop::Order> .next
// accesses shop::Order .price
long list_forwards(const Book& book) {
  long sum = 0;
  for (const Order& order : book.queue) sum += order.price;
  return sum;
}

// accesses shop::Book .queue
// accesses std::list<shop::Order> .prev
// accesses shop::Order .address.zip
int list_backwards(const Book& book) { return std::prev(book.queue.end(), 3)->address.zip; }

// accesses shop::Book .history
// accesses std::forward_list<shop::Quote> .next
// accesses shop::Quote .ask
long singly_linked(const Book& book) {
  long sum = 0;
  for (const Quote& quote : book.history) sum += quote.ask;
  return sum;
}

// Trees

// accesses shop::Branch .key
// accesses shop::Branch .lower
// accesses shop::Branch .higher
// accesses shop::Branch .quote.ask
long own_tree(const Branch* branch, long key) {
  while (branch->key != key) branch = key < branch->key ? branch->lower : branch->higher;
  return branch->quote.ask;
}

// accesses shop::Book .levels
// accesses std::map<long, shop::Quote> .key
// accesses std::map<long, shop::Quote> .left
// accesses std::map<long, shop::Quote> .right
// accesses shop::Quote .bid
long map_search(const Book& book, long price) {
  const auto found = book.levels.find(price);
  return found == book.levels.end() ? 0 : found->second.bid;
}

// accesses shop::Book .levels
// accesses std::map<long, shop::Quote> .key
// accesses shop::Quote .ask
long map_walk(const Book& book) {
  long sum = 0;
  for (const auto& [price, quote] : book.levels) sum += price * quote.ask;
  return sum;
}

// accesses shop::Book .halted
// accesses std::set<int> .key
// accesses std::set<int> .left
// accesses std::set<int> .right
bool set_search(const Book& book, int number) { return book.halted.contains(number); }

// Hash maps

// clang has one instruction for both the slot and the chain.
// accesses shop::Table .mask
// accesses shop::Table .slots
// accesses shop::Entry* in shop::Table.slots[] or shop::Entry*
// accesses shop::Entry .key
// accesses shop::Entry .chain or shop::Entry*
// accesses shop::Entry .hits
void own_hash_map(const Table& table, long key) {
  Entry* entry = table.slots[key & table.mask];
  while (entry->key != key) entry = entry->chain;
  ++entry->hits;
}

// accesses shop::Book .quotes
// accesses std::unordered_map<long, shop::Quote> .buckets[]
// accesses std::unordered_map<long, shop::Quote> .next
// accesses std::unordered_map<long, shop::Quote> .key
// accesses shop::Quote .ask
[[gnu::flatten]] long unordered_search(const Book& book, long id) {
  const auto found = book.quotes.find(id);
  return found == book.quotes.end() ? 0 : found->second.ask;
}

// accesses shop::Book .customers
// accesses std::unordered_map<std::string, shop::Customer*> .next
// accesses std::unordered_map<std::string, shop::Customer*> .key
// accesses std::unordered_map<std::string, shop::Customer*> .value
// accesses shop::Customer .tier
long unordered_walk(const Book& book) {
  long sum = 0;
  for (const auto& [name, customer] : book.customers) sum += name.size() * customer->tier;
  return sum;
}

// accesses shop::Book .flat
// accesses absl::flat_hash_map<int, shop::Quote> .control[]
// accesses absl::flat_hash_map<int, shop::Quote> .key
// accesses shop::Quote .ask
[[gnu::flatten]] long flat_search(const Book& book, int id) {
  const auto found = book.flat.find(id);
  return found == book.flat.end() ? 0 : found->second.ask;
}

// Vectors

// accesses shop::Book .orders
// accesses shop::Order .price
long vector_of_objects(const Book& book) {
  long sum = 0;
  for (const Order& order : book.orders) sum += order.price;
  return sum;
}

// accesses shop::Book .orders
// accesses shop::Order .address.zip
void vector_by_index(Book& book, long place) { book.orders[place + 1].address.zip = 7; }

// accesses shop::Book .owned
// accesses std::unique_ptr<shop::Order> in shop::Book.owned[]
// accesses shop::Order .customer
// accesses shop::Customer .tier
long vector_of_owners(const Book& book) {
  long sum = 0;
  for (const auto& order : book.owned) sum += order->customer->tier;
  return sum;
}

// accesses shop::Book .shared
// accesses std::shared_ptr<shop::Customer> in shop::Book.shared[]
// accesses shop::Customer .id
long vector_of_sharers(const Book& book, long place) { return book.shared[place]->id; }

// accesses shop::Book .days
// accesses std::vector<shop::Quote> in shop::Book.days[]
// accesses shop::Quote .ask
long vector_of_vectors(const Book& book, long day, long place) { return book.days[day][place].ask; }

// accesses shop::Book .returns
// accesses double in shop::Book.returns[]
double vector_of_numbers(const Book& book) {
  double sum = 0;
  for (const double change : book.returns) sum += change;
  return sum;
}

// accesses shop::Book .tape
// accesses shop::Quote .ask
long deque_front(const Book& book) { return book.tape.front().ask; }

// Inheritance

// accesses shop::Product .name
// accesses shop::Product .price
// accesses shop::Product .margin
long both_bases(const Product& product) { return product.name * product.price + product.margin; }

// Its thunk is checked too. That gets a pointer to the second base, and DWARF does not say so.
// accesses shop::Product .price
// accesses shop::Product .margin
// may access shop::Priced .price or no type
long Product::cost() const { return price * margin; }

// gcc guesses the class, and then has Product::cost here.
// accesses shop::Priced .vptr
// accesses vtable of shop::Priced
// may access shop::Product .price or shop::Priced .price
// may access shop::Product .margin or no type
long virtual_call(const Priced& priced) { return priced.cost() + 1; }

// Nothing in the code tells of the cast, but the bytes are not those of a Priced.
// accesses shop::Product .name or no type
long downcast(const Priced& priced) { return static_cast<const Product&>(priced).name; }

// accesses shop::Reader .vptr
// accesses vtable of shop::Reader
// accesses shop::Reader .bytes_read
// accesses shop::Reader .position or shop::Stream .position
long virtual_base(const Reader& reader) { return reader.position * reader.bytes_read; }

// accesses shop::File .bytes_read
// accesses shop::File .bytes_written
// accesses shop::File .descriptor
// accesses shop::File .position or shop::Stream .position
// may access shop::File .vptr
// may access vtable of shop::File
long diamond(const File& file) {
  return file.position * file.bytes_read + file.bytes_written * file.descriptor;
}

// Unions

// accesses shop::Cell .value.code
short union_by_width(const Cell& cell) { return cell.value.code; }

// accesses shop::Cell .value.real
// may access shop::Cell .value.whole
double union_real(const Cell& cell) { return cell.value.real * cell.value.real; }

// accesses shop::Cell .kind
// accesses shop::Cell .value.whole
// may access shop::Cell .value.real
long union_whole(const Cell& cell) { return cell.kind * cell.value.whole; }

// accesses shop::Cell .quote
// may access shop::Cell .order
// accesses shop::Quote .ask or no type
long union_of_pointers(const Cell& cell) { return cell.quote->ask; }

union Event {
  Order* order;
  void* anything;
};

// accesses shop::Event .anything
// may access shop::Event .order
// accesses no type
long union_with_void(const Event& event) { return static_cast<Quote*>(event.anything)->ask; }

// What looks like something else

struct Pile {
  long keys[16];
  long values[16];
};

// accesses shop::Pile .values[]
long before_an_array(const Pile& pile, long count) { return pile.values[count - 1]; }

struct Tally {
  long letters[8];
  long spare[8];
  long digits[10];
};

// gcc adds the member's offset to the index, and clang's displacement lies before the struct.
// accesses shop::Tally .digits or no type
// may access shop::Tally .letters or shop::Tally .spare
long far_before_an_array(const Tally& tally, long digit) { return tally.digits[digit - '0']; }

struct Census {
  long ages[50];
  long towns[8];
  long digits[10];
};

// accesses shop::Census .digits
// may access shop::Census .ages or shop::Census .towns
long in_an_earlier_array(const Census& census, long digit) { return census.digits[digit - '0']; }

// One of the others lies before the digits, in whichever direction the compiler lays them out.
static long lower_table[64], digit_table[10], upper_table[64];
long* tables[] = {lower_table, digit_table, upper_table};

// accesses long in shop::digit_table[] or no type
long in_an_earlier_variable(long digit) { return digit_table[digit - '0']; }

// accesses no type
long typed_on_one_way(const Customer* customer, long bits) {
  const void* either = bits < 0 ? reinterpret_cast<void*>(bits) : customer;
  return *static_cast<const volatile long*>(either);
}

// accesses shop::Customer .id
long typed_or_a_mark(const Customer* customer, long bits) {
  const void* either = bits < 0 ? reinterpret_cast<void*>(4096) : customer;
  return *static_cast<const volatile long*>(either);
}

// Casts whose results DWARF computes, and finds in no register

// accesses shop::Entry* in entries[] or shop::Entry*
// accesses shop::Quote .ask or no type
long cast_element(Entry** entries, long place) {
  const auto* quote = reinterpret_cast<const Quote*>(entries[place]);
  return quote->ask;
}

// accesses shop::Book .owned
// accesses std::unique_ptr<shop::Order> in shop::Book.owned[]
// accesses shop::Quote .ask or no type
long cast_in_loop(const Book& book) {
  long sum = 0;
  // In an interleaved loop, DWARF has no trace of the variable.
#ifdef __clang__
#pragma clang loop interleave(disable)
#endif
  for (std::size_t place = 0; place < book.owned.size(); ++place) {
    const auto* quote = reinterpret_cast<const Quote*>(book.owned[place].get());
    sum += quote->ask;
  }
  return sum;
}

// The second load would be taken for one from a Customer.
// accesses shop::Order .next
// accesses shop::Branch .lower or no type
// accesses shop::Branch .key or no type
long cast_member(const Order& order) {
  const auto* branch = reinterpret_cast<const Branch*>(order.next);
  return branch->lower->key;
}

// accesses shop::Quote .ask or no type
long cast_address(const Branch* branches, long place) {
  const auto* quote = reinterpret_cast<const Quote*>(&branches[place]);
  return quote->ask;
}

struct Span {
  Span(long start, long size) : first(start), last(start + size) {}
  long first;
  long last;
};

struct Slab {
  Entry entries[8];
  alignas(Span) char bytes[64];
};

// accesses shop::Span .first or no type
// accesses shop::Span .last or no type
void placed_over_element(Slab& slab, long place) { new (&slab.entries[place]) Span(place, 3); }

// accesses shop::Span .first or no type
// accesses shop::Span .last or no type
void placed_in_bytes(Slab& slab, long place) { new (slab.bytes + 16 * place) Span(place, 5); }

// accesses shop::Table .slots
// accesses shop::Entry* in shop::Table.slots[]
// accesses shop::Span .first or no type
// accesses shop::Span .last or no type
void placed_behind_pointer(Table& table, long place) { new (table.slots[place]) Span(place, 7); }

// The Quote takes more rounds to reach the front than the analysis makes.
// accesses no type
// may access void* in queue[]
long never_settled(const Order* order, const Quote* quote, long rounds) {
  constexpr int length = 20;
  const void* volatile queue[length];
#pragma GCC unroll 20
  for (int place = 0; place < length; ++place) queue[place] = order;
  long sum = 0;
#pragma GCC unroll 1
  for (long round = 0; round < rounds; ++round) {
    sum += *static_cast<const volatile long*>(queue[0]);
#pragma GCC unroll 20
    for (int place = 1; place < length; ++place) queue[place - 1] = queue[place];
    queue[length - 1] = quote;
  }
  return sum;
}

// accesses shop::Book .orders
// accesses shop::Order
long member_chosen_late(const Book& book, long place, long Order::*member) {
  return book.orders[place].*member;
}

template <typename Derived>
struct Counted {
  long uses;
};

struct Ticket : Counted<Ticket> {
  long count;
};

// accesses shop::Ticket .count
long through_own_template(const Counted<Ticket>& counted) {
  return static_cast<const Ticket&>(counted).count;
}

Ticket ticket;

// A block from make_shared

// accesses shop::Link .meter
// accesses shop::Meter .received
void count_received(const Link& link) { link.meter->received.fetch_add(1); }

// accesses shop::Link .meter
// accesses std::shared_ptr<shop::Meter> .use_count
long count_owners(const Link& link) { return link.meter.use_count(); }

}  // namespace shop
