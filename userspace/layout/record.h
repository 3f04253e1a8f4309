#pragma once

#include <string>
#include <vector>

#include "binary/dwarf_entries.h"

// A struct as its source declares it and as the compiler has laid it out.
namespace addrtop::layout {

using dwarf::Language;

struct Field {
  enum class Kind {
    plain,
    bits,
    base,      // a base class
    vptr,      // made by the compiler
    flexible,  // an array that takes all that follows it
  };

  Kind kind = Kind::plain;
  std::string name{};         // a base's is its type, and an anonymous union has none
  std::string declaration{};  // in the record's language, without a final ; or ,
  std::string_view access{};  // "public", "protected" or "private" in C++
  u64 first_bit = 0;
  u64 bits = 0;
  u64 alignment = 1;
  u64 type_size = 0;
  bool is_record = false;

  [[nodiscard]] u64 start() const { return first_bit / 8; }
  [[nodiscard]] u64 end() const { return (first_bit + bits + 7) / 8; }
};

struct Record {
  std::string own_name{};
  std::string_view keyword = "struct";
  bool is_typedef = false;   // of a struct that has no tag
  bool is_instance = false;  // of a template or a generic type
  Language language = Language::other;
  std::string declared_at{};  // as in "orders.h:12"; empty if unknown
  u64 size = 0;
  u64 alignment = 1;
  std::vector<Field> fields{};  // by offset
  bool hides_bytes = false;     // of a virtual base, so that a gap need not be a hole
  // Why the program cannot lay it out otherwise, as in "it is a union"; empty if it can.
  std::string_view fixed_because{};
};

}  // namespace addrtop::layout
