// Checks samplers from inside, through the C++ interface. With an argument it first becomes nobody.
#include <grp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <addrtop/addrtop.hpp>
#include <atomic>
#include <future>
#include <iostream>
#include <map>
#include <thread>

#include "fresh_pages.h"

using namespace addrtop;

namespace {

int failures = 0;

void expect(bool holds, int line) {
  if (holds) return;
  std::cout << "failed at line " << line << '\n';
  ++failures;
}
#define EXPECT(...) expect((__VA_ARGS__), __LINE__)
#define EXPECT_ERROR(code, ...) EXPECT(status_of([&] { __VA_ARGS__; }) == ADDRTOP_ERROR_##code)

addrtop_status status_of(const std::function<void()>& work) {
  try {
    work();
    return ADDRTOP_OK;
  } catch (const Error& error) {
    return error.code();
  }
}

void check_mistakes() {
  EXPECT_ERROR(UNKNOWN_EVENT, Sampler({.events = "no-such-event"}));
  EXPECT_ERROR(UNKNOWN_EVENT, Sampler({.events = "cs,{faults"}));
  EXPECT_ERROR(ARGUMENT, Sampler({.filter = "addr >"}));
  EXPECT_ERROR(ARGUMENT, Sampler({.keys = "colour"}));
  EXPECT_ERROR(ARGUMENT, Sampler({.bin_size = 8}));
  EXPECT_ERROR(ARGUMENT, Sampler({.flags = 1U << 30}));
  EXPECT_ERROR(ARGUMENT, Sampler({.source = "faults", .counters = "cs"}, Target::this_process()));
  EXPECT_ERROR(NOT_FOUND, Sampler({}, Target::threads({0x7ffffff0})));
  EXPECT_ERROR(FAILED, Sampler({.source = "faults", .file = "/dev/full"}));
  if (::geteuid() != 0) EXPECT_ERROR(PERMISSION, Sampler({.path = "bpf"}));
  EXPECT(addrtop_sampler_start(nullptr) == ADDRTOP_ERROR_ARGUMENT);
  EXPECT(addrtop_region_end(0) == ADDRTOP_ERROR_ORDER);
  EXPECT(addrtop_region_begin(nullptr, 0) == ADDRTOP_ERROR_ARGUMENT);
  EXPECT(addrtop_range_end(&failures) == ADDRTOP_ERROR_NOT_FOUND);

  Sampler sampler({.source = "faults"});
  EXPECT_ERROR(ORDER, sampler.stop());
  sampler.start();
  EXPECT_ERROR(ORDER, sampler.start());
  EXPECT_ERROR(ORDER, static_cast<void>(sampler.result()));
  sampler.finish();
  EXPECT_ERROR(ORDER, sampler.start());
  EXPECT_ERROR(NOT_FOUND, static_cast<void>(sampler.result().key(0, "page")));
}

// The call comes while the sampler runs, and the callback does all that it should not.
void check_callback() {
  FreshPages pages(2);
  std::promise<addrtop_status> called;
  std::atomic<Sampler*> self = nullptr;
  Sampler sampler({.source = "faults", .filter = pages.filter(), .callback = [&](Samples) {
                     self.load()->pause();
                     called.set_value(status_of([&] { self.load()->stop(); }));
                     throw 42;
                   }});
  self = &sampler;
  sampler.start();
  pages.touch(1);
  EXPECT(called.get_future().get() == ADDRTOP_ERROR_ORDER);
  pages.touch(1);
  int thrown = 0;
  try {
    sampler.stop();
  } catch (int number) {
    thrown = number;
  }
  EXPECT(thrown == 42 && sampler.totals().kept == 1);
}

// Old threads, new ones and children are sampled, and the sampler's own thread is not.
void check_process_and_fork() {
  FreshPages pages(40);
  FreshPages of_callback(1);
  std::promise<void> go;
  std::thread old([&] {
    go.get_future().wait();
    const Region region("old");
    pages.touch(3);
  });
  Sampler sampler({.source = "faults",
                   .filter = pages.filter() + " || " + of_callback.filter(),
                   .callback = [&](Samples) { *of_callback.start() = 1; },
                   .keys = "region"},
                  Target::this_process());
  const Region rest("rest", ADDRTOP_WHOLE_PROCESS);
  sampler.start();
  go.set_value();
  old.join();
  std::thread([&] { pages.touch(5); }).join();
  if (::fork() == 0) {
    const Region region("child");
    pages.touch(7);
    const bool is_refused = addrtop_sampler_stop(sampler.get()) == ADDRTOP_ERROR_FORKED;
    ::_exit(is_refused && addrtop_sampler_destroy(sampler.get()) == ADDRTOP_OK ? 0 : 1);
  }
  int status = 1;
  ::wait(&status);
  pages.touch(1);
  sampler.stop();
  sampler.start();
  sampler.stop();

  const Result result = sampler.result();
  const auto rows = result.rows();
  std::map<std::string, std::uint64_t> found;
  for (std::size_t row = 0; row < rows.size(); ++row)
    found[result.key(row, "region").text] = rows[row].samples;
  EXPECT(status == 0 && found == decltype(found){{"old", 3}, {"rest", 6}, {"child", 7}});
}

struct Account {
  long number;
  long balance;
};

// A sanitizer would add faults of its own, in its shadow memory.
__attribute__((noinline, no_sanitize("address", "thread", "undefined"))) void credit(
    Account* account, long amount) {
  account->balance = amount;
}

// With types the deliveries run on a second thread, which must keep the callback's rules.
void check_members() {
  for (const std::string keys : {"member", "object,function"}) {
    const FreshPages pages(5);
    std::atomic<Sampler*> self = nullptr;
    std::atomic<int> refusals = 0;
    SamplerOptions options{.source = "faults", .filter = pages.filter(), .keys = keys};
    if (keys != "member") {
      options.callback = [&](Samples) {
        refusals += status_of([&] { self.load()->stop(); }) == ADDRTOP_ERROR_ORDER ? 1 : 0;
      };
    }
    Sampler sampler(options);
    self = &sampler;
    sampler.start();
    for (std::size_t page = 0; page < 5; ++page)
      credit(reinterpret_cast<Account*>(pages.start() + page * pages.size() / 5), failures);
    sampler.stop();
    const Result result = sampler.result();
    EXPECT(result.rows().size() == 1 && result.rows()[0].samples == 5);
    EXPECT(result.text().find("Account.balance") != std::string::npos);
    EXPECT(keys == "member" ? std::string(result.key(0, "member").text).ends_with("Account.balance")
                            : refusals == 5);
  }
}

std::uint64_t faults_of_this_thread() {
  rusage usage{};
  ::getrusage(RUSAGE_THREAD, &usage);
  return static_cast<std::uint64_t>(usage.ru_minflt + usage.ru_majflt);
}

// The counts go on rising by one for each page, although the thread moves from CPU to CPU.
void check_counters() {
  FreshPages pages(20);
  std::vector<std::uint64_t> counts;
  Sampler sampler({.source = "faults",
                   .filter = pages.filter(),
                   .counters = "task-clock,page-faults",
                   .callback = [&](Samples samples) {
                     const auto values = words(*samples[0], ADDRTOP_WORDS_COUNTERS);
                     if (values.size() == 2 && values[0] != 0) counts.push_back(values[1]);
                   }});
  cpu_set_t usual;
  ::sched_getaffinity(0, sizeof usual, &usual);
  sampler.start();
  std::uint64_t before_second = 0;
  for (unsigned round = 0; round < 20; ++round) {
    if (round == 1) before_second = faults_of_this_thread();
    cpu_set_t one{};
    CPU_SET(round % 2, &one);
    ::sched_setaffinity(0, sizeof one, &one);
    pages.touch(1);
  }
  // 19, unless a sanitizer has taken faults of its own.
  const std::uint64_t from_second = faults_of_this_thread() - before_second;
  sampler.stop();
  ::sched_setaffinity(0, sizeof usual, &usual);
  const std::uint64_t rise = counts.size() == 20 ? counts[19] - counts[1] : 0;
  EXPECT(rise >= 18 && rise < from_second);
}

void check_loss() {
  FreshPages pages(4000);
  std::mutex hold;
  Sampler sampler({.events = "page-faults",
                   .filter = pages.filter(),
                   .ring_size = 8192,
                   .callback = [&](Samples) { const std::lock_guard lock(hold); }});
  {
    const std::lock_guard lock(hold);
    sampler.start();
    pages.touch(4000);
    sampler.pause();
  }
  sampler.stop();
  const addrtop_totals totals = sampler.totals();
  EXPECT(totals.lost > 2000 && totals.seen >= 4000 && totals.seen < 4020);
  EXPECT(sampler.result().text().find("were lost") != std::string::npos);
}

// Regions far shorter than the period add up, from two threads at once.
void check_timer() {
  Sampler sampler({.source = "timer", .period = 1'000'000, .keys = "tid"});
  std::atomic<bool> is_done = false;
  std::thread other([&] {
    while (!is_done) {
      static_cast<void>(sampler.totals());
      status_of([&] { static_cast<void>(sampler.result()); });
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  });
  volatile std::uint64_t sum = 0;
  for (int round = 0; round < 100'000 && sampler.totals().kept < 20; ++round) {
    sampler.start();
    for (int i = 0; i < 30'000; ++i) sum = sum + 1;
    sampler.pause();
  }
  is_done = true;
  other.join();
  const Result result = sampler.result();
  EXPECT(result.totals().kept >= 20 && result.rows().size() == 1);
  EXPECT(result.key(0, "tid").number == static_cast<std::uint64_t>(::gettid()));
}

}  // namespace

int main(int count, char** /*arguments*/) {
  constexpr uid_t nobody = 65534;
  if (count > 1 && (::setgroups(0, nullptr) != 0 || ::setgid(nobody) != 0 ||
                    ::setuid(nobody) != 0 || ::prctl(PR_SET_DUMPABLE, 1) != 0)) {
    return 2;
  }
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  const rlim_t limit = files.rlim_cur = files.rlim_max - 1;
  ::setrlimit(RLIMIT_NOFILE, &files);
  for (const auto check : {check_mistakes, check_callback, check_process_and_fork, check_counters,
                           check_loss, check_timer, check_members}) {
    check();
  }
  ::getrlimit(RLIMIT_NOFILE, &files);
  EXPECT(files.rlim_cur == limit);
  return failures == 0 ? 0 : 1;
}
