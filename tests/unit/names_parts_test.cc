#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>

#include <fstream>

#include "capture/perf_map.h"
#include "support/addrtop.h"
#include "symbols/kallsyms.h"
#include "symbols/named_processes.h"
#include "symbols/short_name.h"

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
    return std::string(named.names().text(named.table().frames(7, ip)[0].function.value()));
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
