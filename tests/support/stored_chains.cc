#include "support/stored_chains.h"

#include "formats/file_reader.h"

namespace {

struct ChainCollector final : addrtop::Sink {
  void on_samples(addrtop::SampleBatch batch) override {
    for (const addrtop::Sample* sample : batch) {
      const auto holds = [sample](at_extra_kind kind) {
        return !addrtop::extra_block(*sample, kind).empty();
      };
      const auto frames = addrtop::extra_block(*sample, AT_EXTRA_USER_CHAIN);
      chains.push_back({sample->addr,
                        {frames.begin(), frames.end()},
                        addrtop::has(*sample, AT_CHAIN_BROKEN),
                        holds(AT_EXTRA_KERNEL_CHAIN),
                        holds(AT_EXTRA_USER_STACK) || holds(AT_EXTRA_USER_REGISTERS) ||
                            holds(AT_EXTRA_REGISTERS)});
    }
  }

  std::vector<test::StoredChain> chains;
};

}  // namespace

std::vector<test::StoredChain> test::read_stored_chains() {
  ChainCollector collector;
  addrtop::InputFile input("addrtop.data");
  addrtop::open_reader(input)->read(collector);
  return std::move(collector.chains);
}
