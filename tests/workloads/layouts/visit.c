/* Reads the members that VISIT names, in random ones of as many items as its argument says. With a
 * second argument it never ends. It is C and C++ at once. A test writes item.h, which declares ITEM
 * and VISIT. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "item.h"

static unsigned long state = 1;

__attribute__((noinline)) long visit_items(ITEM* items, unsigned long count) {
  long sum = 0;
  unsigned long random = state;
  for (int visit = 0; visit < 100000; ++visit) {
    random = random * 6364136223846793005UL + 1;
    ITEM* item = &items[(random >> 33) & (count - 1)];
    sum += VISIT; /* the line of the accesses */
  }
  state = random;
  return sum;
}

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  const unsigned long count = strtoul(argv[1], NULL, 10);
  void* items = aligned_alloc(4096, (count * sizeof(ITEM) + 4095) / 4096 * 4096);
  memset(items, 1, count * sizeof(ITEM));
  long sum = 0;
  for (const clock_t start = clock(); argc > 2 || clock() - start < CLOCKS_PER_SEC / 4;)
    sum ^= visit_items((ITEM*)items, count);
  printf("%zu %ld\n", sizeof(ITEM), sum);
  free(items);
  return 0;
}
