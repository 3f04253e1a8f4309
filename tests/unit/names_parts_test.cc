#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

#include <fstream>

#include "binary/elf_file.h"
#include "binary/mapped_file.h"
#include "support/named_faults.h"
#include "symbols/kallsyms.h"
#include "symbols/named_processes.h"
#include "symbols/perf_map.h"
#include "symbols/short_name.h"
#include "views/trace_view.h"

using addrtop::ProcessEvent;
using addrtop::u32;
using addrtop::u64;

TEST_CASE("symbols are shortened to what people call them", "[names]") {
  using addrtop::short_name;
  using addrtop::without_signature;
  CHECK(short_name("worker.constprop.0.cold") == "worker");
  CHECK(short_name("memcpy@@GLIBC_2.14") == "memcpy");
  CHECK(short_name("net/http.(*conn).serve") == "net/http.(*conn).serve");
  CHECK(short_name("_ZNK4shop4Cart3addEi.isra.0") == "shop::Cart::add");
  CHECK(short_name("_ZN12_GLOBAL__N_16hiddenE") == "hidden");
  CHECK(short_name("_ZZ4mainE5count") == "main::count");
  CHECK(short_name("_Z4nameB5cxx11v") == "name");
  CHECK(short_name("_ZTVN4shop4CartE") == "vtable for shop::Cart");
  CHECK(short_name("_ZThn8_N4shop4Cart3addEi") == "non-virtual thunk to shop::Cart::add");
  CHECK(short_name("_ZN4core3fmt5write17h0123456789abcdefE") == "core::fmt::write");
  CHECK(short_name("_Znwm") == "operator new");
  CHECK(short_name("_Znot mangled") == "_Znot mangled");
  for (const auto& [whole, shortened] : std::map<std::string, std::string>{
           {"std::pair<int, long> const& Map<int, (1>2)>::find<char>(char) const &", "Map::find"},
           {"bool operator< <int>(A<int>, A<int>)", "operator<"},
           {"bool operator==<int>(A<int>, A<int>)", "operator=="},
           {"Log::operator<<(int)", "Log::operator<<"},
           {"Log::operator->() const", "Log::operator->"},
           {"Log::operator[](int)", "Log::operator[]"},
           {"Log::operator unsigned long() const", "Log::operator unsigned long"},
           {"operators::add(int)", "operators::add"},
           {"run(int)::{lambda(auto:1)#2}::operator()<int>(int) const", "run::{lambda}"},
           {"run(int)::$_3::operator()() const", "run::{lambda}"}}) {
    CHECK(without_signature(whole) == shortened);
  }
}

TEST_CASE("Rust's two manglings give the same paths", "[names]") {
  for (const auto& [path, symbols] : std::map<std::string, std::array<std::string, 2>>{
           {"shop::Till::add",
            {"_ZN4shop4Till3add17h196ad45cd90723e5E", "_RNvMCsbxQjNsTKZZh_4shopNtB2_4Till3add"}},
           {"shop::total",
            {"_ZN4shop5total17h979afafdb7fc978bE", "_RINvCsbxQjNsTKZZh_4shop5totalmEB2_"}},
           {"shop::main::{closure}",
            {"_ZN4shop4main28_$u7b$$u7b$closure$u7d$$u7d$17h1d167cdc1c67f8e0E",
             "_RNCNvCsbxQjNsTKZZh_4shop4main0B3_"}},
           {"core::ptr::drop_in_place",
            {"_ZN4core3ptr41drop_in_place$LT$shop..Cart$LT$u8$GT$$GT$17ha1e1a5ad25317943E",
             "_RINvNtCsgEmfK2I1SDS_4core3ptr13drop_in_placeINtCsbxQjNsTKZZh_4shop4CarthEEBJ_"}},
           {"<shop::Cart as core::ops::drop::Drop>::drop",
            {"_ZN61_$LT$shop..Cart$LT$T$GT$$u20$as$u20$core..ops..drop..Drop$GT$"
             "4drop17h798ae940f716b961E",
             "_RNvXs_CsbxQjNsTKZZh_4shopINtB4_4CarthENtNtNtCsgEmfK2I1SDS_"
             "4core3ops4drop4Drop4dropB4_"}}}) {
    CHECK(addrtop::short_name(symbols[0]) == path);
    CHECK(addrtop::short_name(symbols[1] + ".llvm.1234") == path);
  }
}

TEST_CASE("every inlined level of every instruction is the one that addr2line gives", "[names]") {
  const std::string file = test::names::program("gcc5");
  // The linker gives this program's code addresses that equal its offsets in the file.
  addrtop::NamedProcesses named;
  named.table().apply({.pid = 1,
                       .length = std::filesystem::file_size(file),
                       .protection = PROT_EXEC,
                       .name = file,
                       .build_id = addrtop::ElfFile::from(addrtop::open_regular_file(file))->id()});
  const std::uint64_t start = test::names::start_by_nm(file, "worker()");
  test::Arguments oracle{"addr2line", "-a", "-i", "-s", "-e", file};
  std::vector<std::string> lines;
  std::size_t deepest = 0;
  for (std::uint64_t ip = start; ip < start + 200; ++ip) {
    oracle.push_back(test::hex(ip));
    lines.push_back(test::hex(ip));
    const auto frames = named.table().frames(1, ip);
    for (const addrtop::Frame& frame : frames) {
      const std::filesystem::path path = named.table().names().text(frame.file.value());
      lines.push_back(path.filename().string() + ":" + std::to_string(frame.line));
    }
    CHECK(named.table().names().text(frames.back().function.value()) == "worker");
    deepest = std::max(deepest, frames.size());
  }
  std::vector<std::string> expected;
  for (const std::string& line : test::split(test::succeed(oracle).out, '\n'))
    expected.push_back(line.starts_with("0x") ? test::hex(test::number(line))
                                              : line.substr(0, line.find(' ')));
  CHECK(lines == expected);
  CHECK(deepest >= 3);
}

TEST_CASE("a kernel symbol never reaches past what can be known to be its own", "[names]") {
  const std::string code =
      "ffffffff81000000 T _text\nffffffff81000000 T startup\nffffffff81000100 t helper\n"
      "ffffffff81000200 T _etext\nffffffff82000000 D jiffies\nffffffff82000008 D _edata\n"
      "ffffffffc0001000 t probe\t[disk]\nffffffffc0009000 t start\t[net]\n";
  const auto name_at = [](const std::string& text, u64 address) {
    const auto symbol = addrtop::Kallsyms(text).find(address);
    return symbol ? symbol->name : "none";
  };
  CHECK(name_at(code, 0xffffffff810000ff) == "startup");
  CHECK(name_at(code, 0xffffffff81000100) == "helper");
  CHECK(name_at(code, 0xffffffff81000200) == "none");
  CHECK(name_at(code, 0xffffffffc0001010) == "probe");
  CHECK(name_at(code, 0xffffffffc0008000) == "none");
  CHECK(name_at(code, 0xffffffff82000004) == "none");
  CHECK(name_at(code + "ffffffff83000000 b local\n", 0xffffffff82000004) == "jiffies");
  CHECK(name_at("0000000000000000 T hidden\n", 0xffffffff81000000) == "none");
}

TEST_CASE("stored kernel symbols name data and chains, and a broken chain says so", "[names]") {
  using addrtop::Field;
  constexpr u64 start = 0xffffffff82000000;
  addrtop::NamedProcesses named;
  named.table().apply({.kind = ProcessEvent::Kind::symbol,
                       .pid = addrtop::kernel_pid,
                       .start = start,
                       .length = 64,
                       .name = "lock"});
  addrtop::SampleBuffer buffer;
  const std::array<u64, 3> chain{at_extra_header(AT_EXTRA_KERNEL_CHAIN, 2), start, start + 64};
  addrtop::Sample& sample = buffer.add({}, chain);
  sample.flags = AT_HAS_ADDR | AT_CHAIN_BROKEN;
  const auto name_at = [&](Field field, u64 address) {
    sample.addr = address;
    return std::string(named.table().names().text(named.table().name(field, sample).value()));
  };
  CHECK(name_at(Field::object, start + 8) == "lock");
  CHECK(name_at(Field::field, start + 8) == "lock+0x8");
  CHECK(name_at(Field::mapping, start + 8) == "[kernel]");
  CHECK(name_at(Field::object, start + 64) == "[kernel]");

  std::string text;
  addrtop::append_named_chain(text, sample, named.table());
  CHECK(text == "lock < lock < [broken]");
  text.clear();
  addrtop::append_list(text, Field::callchain, sample, "");
  CHECK(text == "0xffffffff82000000 0xffffffff82000040 [broken]");
}

TEST_CASE("code whose place a JIT has given to other code has each name at its time", "[names]") {
  const test::ScratchFolder folder;
  test::write_file("map", "1000 100 first\n2000 10 unfin");
  const addrtop::rings::UniqueFd file(::open("map", O_RDONLY));
  addrtop::PerfMapReader reader(7, 100);
  std::vector<ProcessEvent> events{
      {.time = 101, .pid = 7, .start = 0x1000, .length = 0x2000, .protection = PROT_EXEC}};
  reader.read(file, 200, false, events);
  std::ofstream("map", std::ios::app) << "ished\n1000 10 second\n1080 10 third\n";
  reader.read(file, 300, false, events);
  test::write_file("map", "1000 10 second\n1080 10 fourth\n");
  reader.read(file, 400, false, events);

  std::ranges::stable_sort(events, {}, &ProcessEvent::time);
  const auto name_at = [&events](u64 time, u64 ip) {
    addrtop::NamedProcesses named;
    for (const ProcessEvent& event : events) {
      if (event.time <= time) named.table().apply(event);
    }
    return std::string(named.table().names().text(named.table().frames(7, ip)[0].function.value()));
  };
  CHECK(name_at(150, 0x1080) == "first");
  CHECK(name_at(150, 0x2000) == "unfinished");
  CHECK(name_at(250, 0x1000) == "[anon]+0x0");
  CHECK(name_at(300, 0x1040) == "[anon]+0x40");
  CHECK(name_at(350, 0x1000) == "second");
  CHECK(name_at(450, 0x1080) == "fourth");
}

TEST_CASE("a perf map from before its process, or behind a link, is not taken", "[names]") {
  // No process can have this pid.
  const u32 pid = 5'000'000 + static_cast<u32>(::getpid());
  const std::string path = "/tmp/perf-" + std::to_string(pid) + ".map";
  const test::ScratchFolder folder;
  const u64 later = static_cast<u64>(std::time(nullptr) + 100) * addrtop::ns_per_second;
  test::write_file(path, "1000 10 name\n");
  CHECK(addrtop::PerfMapPlace::of_gone(pid, 0).open());
  CHECK_FALSE(addrtop::PerfMapPlace::of_gone(pid, later).open());
  CHECK_FALSE(addrtop::PerfMapPlace::of_gone(pid, 0).open(1));
  ::unlink(path.c_str());
  test::write_file("secret", "1000 10 name\n");
  test::succeed({"sh", "-c", "ln -s $PWD/secret $0", path});
  CHECK_FALSE(addrtop::PerfMapPlace::of_gone(pid, 0).open());
  ::unlink(path.c_str());
}

TEST_CASE("what is kept for names does not grow as processes come and go", "[names]") {
  using Kind = ProcessEvent::Kind;
  addrtop::NamedProcesses named;
  named.begin({}, true);
  u32 pid = 1;
  const auto heap_after = [&](u32 processes) {
    for (const u32 last = pid + processes; pid < last; ++pid) {
      const u64 time = pid * addrtop::ns_per_second / 10;
      ProcessEvent event{.time = time,
                         .pid = pid,
                         .tid = pid,
                         .start = 0x1000,
                         .length = 0x1000,
                         .protection = PROT_EXEC,
                         .name = "/no/such/program"};
      event.parent_tid = pid;  // as the stamp of a new build
      for (const Kind kind : {Kind::exec, Kind::mapping, Kind::symbol, Kind::stack, Kind::exit}) {
        event.kind = kind;
        named.table().apply(event);
      }
    }
    return ::mallinfo2().uordblks;
  };
  const std::size_t warm = heap_after(2000);
  CHECK(heap_after(20000) < warm + 500'000);
}
