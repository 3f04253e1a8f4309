#pragma once

#include <filesystem>

#include "support/addrtop.h"

// The programs of workloads/layouts, built in the current folder around a type that a test
// declares.
namespace test::visited_items {

// Three members in three cache lines, which `scattered_visit` reads.
inline const std::string scattered = R"(struct Item {
  long id;
  char name[100];
  long price;
  char note[120];
  char flag;
  int stock;
};)";
inline const std::string scattered_visit = "item->id + item->price + item->stock";
constexpr int many = 1 << 18;

inline void copy_source(const std::string& name) {
  write_file(name,
             read_file(paths::source_folder + std::string("/tests/workloads/layouts/") + name));
}

// `compiler` takes C, or C++ if its name has a +.
inline void build(const std::string& compiler, const std::string& declaration,
                  const std::string& visit = scattered_visit,
                  const std::string& type = "struct Item") {
  copy_source("visit.c");
  write_file("item.h", declaration + "\n#define ITEM " + type + "\n#define VISIT " + visit + "\n");
  const bool is_cpp = compiler.find('+') != std::string::npos;
  succeed({"sh", "-ec",
           compiler + (is_cpp ? " -std=c++20 -x c++" : " -x c") + " -O2 -g visit.c -o app"});
}

// The rows of a topic do not add up to all samples, as those of report() must.
inline json rows_of(const Arguments& flags) {
  return json::parse(succeed(addrtop_cli + Arguments{"report", "--format", "json"} + flags).out)
      .at("rows");
}

// Returns the size of the type, as its compiler has it.
inline int record(int items = many) {
  return std::stoi(succeed(addrtop_cli + Arguments{"record", "--source", "timer", "-F", "3900",
                                                   "--", "./app", std::to_string(items)})
                       .out);
}

}  // namespace test::visited_items
