/* Gets samples in batches, each with the CPU time that its thread has had while it was sampled. */
#include <addrtop/addrtop.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void check(addrtop_status status) {
  if (status == ADDRTOP_OK) return;
  fprintf(stderr, "%s: %s\n", addrtop_status_text(status), addrtop_last_error());
  exit(1);
}

static void on_samples(const addrtop_sample* const* samples, size_t count, void* stream) {
  const uint64_t* counters = NULL;
  size_t counter_count = 0;
  check(addrtop_sample_words(samples[0], ADDRTOP_WORDS_COUNTERS, &counters, &counter_count));
  fprintf(stream, "%zu samples, first address 0x%" PRIx64 " after %" PRIu64 " ns\n", count,
          samples[0]->address, counters[0]);
}

int main(void) {
  static volatile char memory[16 << 20];
  addrtop_sampler* sampler = NULL;
  const addrtop_sampler_options options = {.size = sizeof options,
                                           .events = "page-faults",
                                           .period = 4,
                                           .counters = "task-clock",
                                           .callback = on_samples,
                                           .context = stdout,
                                           .batch = 256};

  check(addrtop_sampler_create(NULL, &options, &sampler));
  check(addrtop_sampler_start(sampler));
  for (size_t i = 0; i < sizeof memory; i += 4096) memory[i] = 1;
  check(addrtop_sampler_stop(sampler));
  check(addrtop_sampler_destroy(sampler));
  return 0;
}
