// Samplers. sampling.h has the details.
#ifndef ADDRTOP_SAMPLING_HPP
#define ADDRTOP_SAMPLING_HPP

#include <addrtop/sampling.h>

#include <addrtop/result.hpp>
#include <exception>
#include <functional>
#include <mutex>
#include <span>

namespace addrtop {
inline namespace v1 {

using Samples = std::span<const addrtop_sample* const>;

// One of the ADDRTOP_WORDS_ kinds, of a sample as the callback got it.
inline std::span<const std::uint64_t> words(const addrtop_sample& sample, std::uint32_t kind) {
  const std::uint64_t* first = nullptr;
  std::size_t count = 0;
  detail::check(addrtop_sample_words(&sample, kind, &first, &count));
  return {first, count};
}

// As addrtop_sampler_options.
struct SamplerOptions {
  std::string source{};
  std::string events{};
  std::uint64_t period = 0;
  std::uint64_t frequency = 0;
  std::string filter{};
  std::string counters{};
  std::string path{};
  std::uint64_t ring_size = 0;
  std::string file{};
  // If it throws, later calls still come, and the next stop() or finish() throws the first again.
  std::function<void(Samples)> callback{};
  std::uint64_t batch = 0;
  std::string keys{};
  std::uint64_t bucket_size = 0;
  std::uint64_t bins_start = 0;
  std::uint64_t bin_size = 0;
  std::uint64_t bin_count = 0;
  std::uint32_t flags = 0;
};

// NOLINTBEGIN(readability-make-member-function-const): they change what the handle stands for
// One that was moved from is like a null handle. Only finish() can tell of a failure at the end.
class Sampler {
 public:
  explicit Sampler(const SamplerOptions& options = {},
                   const Target& target = Target::this_thread()) {
    auto plain = detail::sized<addrtop_sampler_options>();
    plain.flags = options.flags;
    plain.source = options.source.c_str();
    plain.events = options.events.c_str();
    plain.period = options.period;
    plain.frequency = options.frequency;
    plain.filter = options.filter.c_str();
    plain.counters = options.counters.c_str();
    plain.path = options.path.c_str();
    plain.ring_size = options.ring_size;
    plain.file = options.file.c_str();
    plain.callback = options.callback ? call : nullptr;
    plain.context = state_.get();
    plain.batch = options.batch;
    plain.keys = options.keys.c_str();
    plain.bucket_size = options.bucket_size;
    plain.bins_start = options.bins_start;
    plain.bin_size = options.bin_size;
    plain.bin_count = options.bin_count;
    state_->callback = options.callback;
    const addrtop_target plain_target = target.to_c();
    detail::check(addrtop_sampler_create(&plain_target, &plain, &state_->sampler));
  }

  void start() { detail::check(addrtop_sampler_start(get())); }
  void pause() { detail::check(addrtop_sampler_pause(get())); }
  void stop() { conclude(addrtop_sampler_stop(get())); }
  void finish() { conclude(addrtop_sampler_finish(get())); }

  [[nodiscard]] addrtop_sampler_description describe() const {
    auto description = detail::sized<addrtop_sampler_description>();
    detail::check(addrtop_sampler_describe(get(), &description));
    return description;
  }
  [[nodiscard]] addrtop_totals totals() const {
    auto totals = detail::sized<addrtop_totals>();
    detail::check(addrtop_sampler_totals(get(), &totals));
    return totals;
  }
  [[nodiscard]] Result result() const { return Result(get()); }

  [[nodiscard]] addrtop_sampler* get() const noexcept { return state_ ? state_->sampler : nullptr; }

 private:
  struct State {
    addrtop_sampler* sampler = nullptr;
    std::function<void(Samples)> callback;
    std::mutex mutex;
    std::exception_ptr thrown;
  };
  struct Destroy {
    // From its own callback a sampler cannot be destroyed, and still needs its state.
    void operator()(State* state) const noexcept {
      if (state->sampler == nullptr ||
          addrtop_sampler_destroy(state->sampler) != ADDRTOP_ERROR_ORDER) {
        delete state;
      }
    }
  };

  static void call(const addrtop_sample* const* samples, std::size_t count, void* context) {
    State& state = *static_cast<State*>(context);
    try {
      state.callback({samples, count});
    } catch (...) {
      const std::lock_guard lock(state.mutex);
      if (!state.thrown) state.thrown = std::current_exception();
    }
  }

  void conclude(addrtop_status status) {
    detail::check(status);
    const std::lock_guard lock(state_->mutex);
    if (state_->thrown) std::rethrow_exception(std::exchange(state_->thrown, nullptr));
  }

  std::unique_ptr<State, Destroy> state_{new State};
};
// NOLINTEND(readability-make-member-function-const)

}  // namespace v1
}  // namespace addrtop

#endif
