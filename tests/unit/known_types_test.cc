// The types in the code of workloads/types, whose comments say what each function accesses:
//
//   // accesses shop::Order .customer.tier       a type, and the path in it
//   // accesses double in shop::Matrix.data[]    a type, and a member that does not start with it
//   // accesses A or B                           either will do
//   // may access no type                        only some compilers' code has it
//
// Each that it accesses must be named, and nothing else may be. The answer ".{a|b}" names both.
#include <fcntl.h>
#include <fmt/format.h>

#include <filesystem>
#include <iostream>
#include <regex>

#include "btf/kernel_access_types.h"
#include "support/addrtop.h"
#include "types/access_types.h"

namespace {

struct KnownFunction {
  std::string name;
  std::vector<std::set<std::string>> needed;  // one of each set
  std::set<std::string> allowed;
};

std::vector<KnownFunction> known_functions_in(const std::string& source) {
  const std::regex claim("// (accesses|may access) (.*)");
  const std::regex alternative(" or ");
  const std::regex definition(R"((\w+)\()");
  std::vector<KnownFunction> functions;
  KnownFunction next;
  const std::string folder = test::paths::source_folder + std::string("/tests/workloads/types/");
  for (const std::string& line : test::split(test::read_file(folder + source), '\n')) {
    if (std::smatch found; std::regex_match(line, found, claim)) {
      using Parts = std::sregex_token_iterator;
      const std::set<std::string> names(Parts(found[2].first, found[2].second, alternative, -1),
                                        Parts());
      next.allowed.insert(names.begin(), names.end());
      if (found[1] == "accesses") next.needed.push_back(names);
    } else if (!next.allowed.empty() && std::regex_search(line, found, definition)) {
      next.name = found[1];
      functions.push_back(std::exchange(next, {}));
    }
  }
  return functions;
}

struct ListedSymbol {
  std::uint64_t start;
  std::uint64_t end;
  bool is_code;
  std::string name;  // without parameters
};

std::vector<ListedSymbol> symbols_by_nm(const std::string& path) {
  std::vector<ListedSymbol> symbols;
  const auto listing = test::succeed({"nm", "--print-size", "--demangle", "--defined-only", path});
  for (const std::string& line : test::split(listing.out, '\n')) {
    const auto words = test::split(line, ' ');
    if (words.size() < 4 || words[1].size() != words[0].size()) continue;
    const std::uint64_t start = std::stoull(words[0], nullptr, 16);
    const std::string name = line.substr(2 * words[0].size() + 4);
    symbols.push_back({start, start + std::stoull(words[1], nullptr, 16),
                       words[2] == "t" || words[2] == "T", name.substr(0, name.find('('))});
  }
  return symbols;
}

// In the words of the comments; empty where the source has no access.
std::string as_claimed(const addrtop::types::TypedAccess& access) {
  using enum addrtop::Untyped;
  const auto& [type, member, why_not, place] = access;
  if (why_not == no_code || why_not == no_access || why_not == compiler_data) return "";
  if (why_not) return "no type";
  if (member == type) return type;
  return member.starts_with(type) ? type + ' ' + member.substr(type.size())
                                  : type + " in " + member;
}

std::vector<std::string> alternatives_in(const std::string& answer) {
  const std::size_t brace = answer.find('{');
  if (brace == std::string::npos) return {answer};
  auto names = test::split(answer.substr(brace + 1, answer.size() - brace - 2), '|');
  for (std::string& name : names) name.insert(0, answer, 0, brace);
  return names;
}

void check_function(const KnownFunction& function, const std::vector<ListedSymbol>& symbols,
                    const std::function<addrtop::types::TypedAccess(std::uint64_t)>& access_at) {
  std::set<std::string> named;
  for (const auto& [start, end, is_code, name] : symbols) {
    const bool is_it = name == function.name || name.ends_with("::" + function.name) ||
                       name == "main." + function.name || name == function.name + ".isra.0";
    if (!is_code || !is_it) continue;
    for (std::uint64_t address = start; address < end; ++address) {
      const std::string answer = as_claimed(access_at(address));
      if (answer.empty()) continue;
      INFO(fmt::format("{} at {:#x} has: {}", function.name, address, answer));
      for (const std::string& alternative : alternatives_in(answer)) {
        CHECK(function.allowed.contains(alternative));
        named.insert(alternative);
      }
    }
  }
  for (const auto& names : function.needed) {
    INFO(fmt::format("{} lacks: {}", function.name, fmt::join(names, " or ")));
    CHECK(std::ranges::any_of(names, [&](const auto& name) { return named.contains(name); }));
  }
}

void check_known_types(const std::string& source, const std::string& build) {
  using namespace addrtop;
  const std::string path = test::paths::workloads_folder + ("/types/shop-" + build);
  const bool is_optional = !source.ends_with(".cc") || build.ends_with("arm64");
  SKIP_UNLESS(!is_optional || std::filesystem::exists(path),
              "the compiler for " + build + " was not installed when CMake ran");
  INFO(path);
  const auto symbols = symbols_by_nm(path);
  const auto start_of_variable = [&](u64 address) -> std::optional<u64> {
    for (const auto& [start, end, is_code, name] : symbols) {
      if (!is_code && start <= address && address < end) return start;
    }
    return std::nullopt;
  };
  Binary binary(ElfFile::from(rings::UniqueFd(::open(path.c_str(), O_RDONLY | O_CLOEXEC))).value());
  REQUIRE(binary.debug_info(0) != nullptr);
  types::Program program(*binary.debug_info(0));
  types::AccessTypes access_types(binary, &program, start_of_variable);

  const auto functions = known_functions_in(source);
  REQUIRE(functions.size() >= 10);
  const bool has_known_abseil =
      test::read_file("/usr/include/absl/base/config.h").find("VERSION 20220623") !=
      std::string::npos;
  for (const KnownFunction& function : functions) {
    if (function.name == "flat_search" && !has_known_abseil) {
      std::cout << "SKIPPED flat_search of " << build
                << ": only abseil 20220623 has a known layout\n";
      continue;
    }
    check_function(function, symbols, [&](u64 address) { return access_types.at(address); });
  }
}

// A file in the place of a kernel that runs.
addrtop::types::RunningKernel kernel_in(const addrtop::Binary& binary,
                                        const std::vector<ListedSymbol>& symbols) {
  using namespace addrtop;
  return {.isa = decode::Isa::x86_64,
          .function_at = [&symbols](u64 address) -> std::optional<types::RunningKernel::Function> {
            for (const auto& [start, end, is_code, name] : symbols) {
              if (is_code && start <= address && address < end) return {{start, end - start, name}};
            }
            return std::nullopt;
          },
          .read = [&binary](u64 address, u64 size) { return binary.read_code(address, size); },
          .has_true_prototype = [](std::string_view /*name*/) { return true; }};
}

}  // namespace

TEST_CASE("C++ is named as its source says", "[known-types]") {
  check_known_types("shop.cc", GENERATE("gcc", "clang"));
}

TEST_CASE("C++ with LTO is named as its source says", "[known-types]") {
  check_known_types("shop.cc", GENERATE("gcc-lto", "clang-lto"));
}

TEST_CASE("C++ for arm64 is named as its source says", "[known-types]") {
  check_known_types("shop.cc", GENERATE("gcc-arm64", "clang-arm64"));
}

TEST_CASE("a kernel's code is named by its BTF as its source says", "[known-types]") {
  using namespace addrtop;
  const std::string section = GENERATE("0", "0xffffffff83000000");
  const std::string path = test::paths::workloads_folder + ("/types/kernel-" + section);
  SKIP_UNLESS(std::filesystem::exists(path + ".btf"), "it takes x86-64, and pahole when CMake ran");
  INFO(path);
  const auto symbols = symbols_by_nm(path);
  const Binary binary(
      ElfFile::from(rings::UniqueFd(::open(path.c_str(), O_RDONLY | O_CLOEXEC))).value());
  const types::RunningKernel kernel = kernel_in(binary, symbols);
  types::BtfTypes btf(types::BtfFile(test::read_file(path + ".btf")));
  std::map<std::string_view, u64> addresses;
  for (const ListedSymbol& symbol : symbols) addresses[symbol.name] = symbol.start;

  const auto per_cpu = types::find_per_cpu_layout(kernel, btf, addresses);
  REQUIRE(per_cpu);
  CHECK(per_cpu->section == std::stoull(section, nullptr, 16));
  CHECK(per_cpu->bases == addresses.at("__per_cpu_offset"));

  types::KernelAccessTypes access_types(kernel, btf, per_cpu);
  const auto functions = known_functions_in("kernel.c");
  REQUIRE(functions.size() >= 10);
  for (const KnownFunction& function : functions) {
    const bool is_refused = function.name == "under_a_kprobe";
    check_function(function, symbols, [&](u64 address) {
      const auto found = access_types.find(address, false);
      const Untyped reason = is_refused ? Untyped::kernel : Untyped::no_code;
      return found ? *found->access : types::TypedAccess{.why_not = reason};
    });
  }
}

TEST_CASE("damaged BTF is refused or read, and never read past", "[known-types]") {
  using namespace addrtop;
  const std::string path = test::paths::workloads_folder + std::string("/types/kernel-0.btf");
  SKIP_UNLESS(std::filesystem::exists(path), "it takes x86-64, and pahole when CMake ran");
  const std::string whole = test::read_file(path);
  CHECK_THROWS_AS(types::BtfFile(whole.substr(0, whole.size() - 1)), std::system_error);
  std::size_t accepted = 0;
  for (std::size_t place = 0; place < whole.size(); place += 3) {
    std::string damaged = whole;
    damaged[place] = static_cast<char>(damaged[place] ^ 0x11);
    try {
      const types::BtfFile file(damaged);
      types::BtfTypes btf(file);
      for (u32 id = 0; id <= file.end_id(); ++id) btf.target_of(btf.read(id));
      ++accepted;
    } catch (const std::system_error&) {
      continue;
    }
  }
  CHECK(accepted != 0);
}

TEST_CASE("Rust is named as its source says", "[known-types]") {
  check_known_types("shop.rs", "rust");
}

TEST_CASE("Go is named as its source says", "[known-types]") {
  check_known_types("shop.go", GENERATE("go-amd64", "go-arm64"));
}
