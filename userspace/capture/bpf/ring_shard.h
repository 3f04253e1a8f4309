#pragma once

#include <condition_variable>
#include <thread>

#include "capture/bpf/ring_table.h"
#include "capture/bpf/weight_factors.h"
#include "model/clock.h"
#include "rings/io_loop.h"
#include "symbols/kernel_addresses.h"

namespace addrtop {

// A thread that reads the rings of a group of CPUs into a sink of its own. Only the few samples
// from which names could learn something are kept for the capture's thread.
class RingShard final : private Sink {
 public:
  static constexpr std::size_t descriptors = 3;

  // The thread runs on `cpus`, as far as this process may. The rings must outlive it.
  RingShard(std::vector<LaneRing*> rings, std::vector<u32> cpus, bool recovers_addresses,
            std::shared_ptr<Sink> sink);
  ~RingShard() override;

  // They hold for what the thread reads from now on into its own sink. Null stands for none.
  void set_factors(std::shared_ptr<const WeightFactors> factors);
  // Has the thread read its rings and give its sink a checkpoint, or with `end_of_time` the end.
  void ask(u64 settled_time);
  // Waits until ask() is done, and gives `sink` the samples that were kept for it. Returns how many
  // samples the thread has read since the last answer, and throws what its own sink threw.
  u64 take_answer(Sink& sink);

 private:
  struct Harvest {
    SampleBuffer news;
    u64 samples = 0;
  };

  void work(const std::vector<u32>& cpus);
  void answer(u64 settled_time);
  void on_samples(SampleBatch batch) override;
  bool is_news(const Sample& sample);

  // Only the shard's thread uses the members down to the doorbell.
  std::vector<LaneRing*> rings_;
  bool recovers_addresses_;
  std::shared_ptr<Sink> sink_;
  std::unique_ptr<rings::IoLoop> loop_ = rings::make_epoll_loop();
  RingReader reader_;
  std::vector<const Sample*> ordinary_;
  std::array<u64, 1024> owners_{};  // the processes and cgroups of this round, by a hash
  u64 last_owner_ = 0;
  KernelAddresses kernel_addresses_;
  Cadence kernel_refreshes_{2 * ns_per_second};
  std::shared_ptr<const WeightFactors> factors_;
  SampleBuffer scaled_;
  Harvest growing_;
  u64 bytes_read_ = 0;

  rings::Doorbell doorbell_;
  std::mutex mutex_;
  std::condition_variable answered_;
  std::optional<u64> question_;
  std::shared_ptr<const WeightFactors> latest_factors_;
  Harvest answer_;
  std::exception_ptr failure_;
  bool is_closing_ = false;
  std::thread thread_;
};

}  // namespace addrtop
