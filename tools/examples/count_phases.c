/* Adds up the page faults of one phase of a loop, and leaves out those of the other. */
#include <addrtop/addrtop.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROUNDS = 4, BLOCK = 4 << 20 };

static void check(addrtop_status status) {
  if (status == ADDRTOP_OK) return;
  fprintf(stderr, "%s: %s\n", addrtop_status_text(status), addrtop_last_error());
  exit(1);
}

static void touch(volatile char* block) {
  for (size_t i = 0; i < BLOCK; i += 4096) block[i] = 1;
}

int main(void) {
  static char memory[ROUNDS][2][BLOCK];
  addrtop_event_set* set = NULL;
  addrtop_count faults = {.size = sizeof faults};

  check(addrtop_event_set_create(NULL, 0, &set));
  check(addrtop_event_set_add(set, "page-faults"));
  check(addrtop_event_set_start(set));
  for (int round = 0; round < ROUNDS; ++round) {
    touch(memory[round][0]);
    check(addrtop_event_set_reset(set));
    touch(memory[round][1]);
    check(addrtop_event_set_accumulate(set, &faults, 1));
  }
  check(addrtop_event_set_destroy(set));

  printf("page-faults %" PRIu64 "\n", faults.count);
  return 0;
}
