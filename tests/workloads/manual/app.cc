// Stands for ./app in the manual: a little of everything, briefly. With --serve it is the process
// 4242, and goes on until it is killed.
#include <atomic>
#include <chrono>
#include <string_view>
#include <thread>
#include <vector>

volatile int counter;
struct {
  std::atomic<long> hits;
  std::atomic<long> misses;
} stats;

namespace {

void handle_request(std::atomic<long>& outcome) {
  const std::vector<char> buffer(200'000, 1);
  for (const char byte : buffer) outcome += byte;
  counter = counter + 1;
}

}  // namespace

int main(int argc, char** argv) {
  const bool serves = argc > 1 && std::string_view(argv[1]) == "--serve";
  for (int round = 0; serves || round < 10; ++round) {
    const std::jthread other(handle_request, std::ref(stats.misses));
    handle_request(stats.hits);
    if (serves) std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}
