// A second unit. With the destructors here, clang leaves those classes out of shop.cc's DWARF.
#include "shop.h"

namespace shop {

Named::~Named() = default;
Priced::~Priced() = default;
Stream::~Stream() = default;
Reader::~Reader() = default;
Writer::~Writer() = default;
File::~File() = default;

// clang describes a class only where one is constructed.
std::unique_ptr<Book> open_book() { return std::make_unique<Book>(); }

Customer* buyer_of(const Order& order) { return order.customer; }

}  // namespace shop
