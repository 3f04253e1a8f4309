#pragma once

#include <functional>
#include <unordered_map>

#include "binary/elf_file.h"

// The walks over a file's symbol tables.
namespace addrtop {

// A function that a file defines. It is valid during its visit.
struct FunctionSymbol {
  GElf_Sym entry;
  Elf* elf;
  std::size_t string_table;

  // The first call reads the whole string table, which a visitor of addresses can do without.
  [[nodiscard]] std::string_view name() const {
    const char* text = elf_strptr(elf, string_table, entry.st_name);
    return text != nullptr ? text : "";
  }
};

// Visits the functions of both .symtab and .dynsym, and maps the file only if it is mapped already.
void for_each_function_symbol(const ElfFile& file,
                              const std::function<void(const FunctionSymbol&)>& visit);

// Visits the named symbols that are loaded, from the file's best table. That may be the compressed
// one in .gnu_debugdata, or that of a file without section headers. A source file's STT_FILE symbol
// is visited too, before its local ones.
void for_each_loaded_symbol(const ElfFile& file,
                            const std::function<void(const char* name, const GElf_Sym&)>& visit);

// The addresses of a file's own functions and variables, by the slot of the GOT in which the loader
// puts each.
std::unordered_map<u64, u64> own_addresses_by_slot(const ElfFile& file);
// The symbols whose addresses the loader puts in the slots of the GOT.
std::unordered_map<u64, std::string> symbols_by_slot(const ElfFile& file);

}  // namespace addrtop
