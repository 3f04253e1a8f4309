/* Touches the same pages under each kind of delivery, and prints those that each gives back. It is
 * built against the installed package. */
#define _DEFAULT_SOURCE
#include <addrtop/addrtop.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGES = 120 };

static volatile char* memory;
static size_t page;
static uint64_t hits[PAGES];
static unsigned calls;

static void check(addrtop_status status) {
  if (status == ADDRTOP_OK) return;
  fprintf(stderr, "%s\n", addrtop_last_error());
  exit(1);
}

static void hit(uint64_t address, uint64_t times) {
  hits[(address - (uintptr_t)memory) / page] += times;
}

static void print_hits(const char* delivery) {
  printf("%s", delivery);
  for (size_t i = 0; i < PAGES; ++i) {
    for (; hits[i] != 0; --hits[i]) printf(" 0x%" PRIxPTR, (uintptr_t)memory + i * page);
  }
  printf("\n");
}

static void on_samples(const addrtop_sample* const* samples, size_t count, void* context) {
  (void)context;
  ++calls;
  for (size_t i = 0; i < count; ++i) hit(samples[i]->address, 1);
}

/* One page in three is touched inside a region, and the others before and after it. */
static addrtop_result* sample(addrtop_sampler_options options) {
  char filter[64];
  addrtop_sampler* sampler = NULL;
  addrtop_result* result = NULL;
  addrtop_sampler_description description = {.size = sizeof description};
  snprintf(filter, sizeof filter, "addr in %p..%p", (void*)memory, (void*)(memory + PAGES * page));
  options.size = sizeof options;
  options.filter = filter;
  if (options.events == NULL) options.source = "faults";
  madvise((void*)memory, PAGES * page, MADV_DONTNEED);
  check(addrtop_sampler_create(NULL, &options, &sampler));
  for (size_t i = 0; i < PAGES; i += 3) {
    memory[i * page] = 1;
    check(addrtop_sampler_start(sampler));
    memory[(i + 1) * page] = 1;
    check(i == 60 && options.batch == 0 ? addrtop_sampler_stop(sampler)
                                        : addrtop_sampler_pause(sampler));
    memory[(i + 2) * page] = 1;
  }
  check(addrtop_sampler_stop(sampler));
  check(addrtop_result_create(sampler, &result));
  check(addrtop_sampler_describe(sampler, &description));
  if (options.bin_count != 0) {
    printf("histograms %s %d\n", description.path,
           (description.flags & ADDRTOP_SAMPLER_COUNTS_IN_KERNEL) != 0);
  }
  check(addrtop_sampler_destroy(sampler));
  return result;
}

static void print_histograms(void) {
  addrtop_result* result = sample((addrtop_sampler_options){.keys = "page"});
  addrtop_row rows[PAGES] = {{.size = sizeof rows[0]}};
  addrtop_key key = {.size = sizeof key};
  size_t count = 0;
  check(addrtop_result_rows(result, rows, PAGES, &count));
  for (size_t row = 0; row < count; ++row) {
    check(addrtop_result_key(result, row, "page", &key));
    hit(key.number, rows[row].samples);
  }
  print_hits("rows");

  result = sample((addrtop_sampler_options){.events = "page-faults,minor-faults,major-faults",
                                            .bins_start = (uintptr_t)memory,
                                            .bin_size = page,
                                            .bin_count = PAGES});
  for (uint32_t event = 0; event < 2; ++event) {
    check(addrtop_result_bins(result, event, hits, PAGES, &count));
    print_hits(event == 0 ? "bins0" : "bins1");
  }
}

int main(void) {
  page = (size_t)sysconf(_SC_PAGESIZE);
  memory = mmap(NULL, PAGES * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise((void*)memory, PAGES * page, MADV_NOHUGEPAGE);
  for (size_t i = 1; i < PAGES; i += 3) hits[i] = 1;
  print_hits("touched");

  sample((addrtop_sampler_options){.callback = on_samples});
  print_hits("each");
  const unsigned single_calls = calls;
  sample((addrtop_sampler_options){.callback = on_samples, .batch = 16});
  print_hits("batches");
  printf("calls %u %u\n", single_calls, calls - single_calls);

  sample((addrtop_sampler_options){.file = "own.data"});
  sample((addrtop_sampler_options){.file = "own.perf", .flags = ADDRTOP_FILE_IS_PERF_DATA});
  print_histograms();

  addrtop_result* result = sample((addrtop_sampler_options){0});
  addrtop_accesses accesses[64] = {{.size = sizeof accesses[0]}};
  addrtop_totals totals = {.size = sizeof totals};
  size_t count = 0;
  uint64_t on_nodes = 0;
  check(addrtop_result_accesses(result, accesses, 64, &count));
  check(addrtop_result_totals(result, &totals));
  const int has_numa = access("/sys/devices/system/node", F_OK) == 0;
  for (size_t i = 0; i < count; ++i) {
    if (accesses[i].node >= 0 || !has_numa) on_nodes += accesses[i].samples;
  }
  printf("accesses %s %" PRIu64 " %" PRIu64 "\n", accesses[0].level, on_nodes, totals.kept);
  check(addrtop_result_destroy(result));
  return 0;
}
