/* The changes of address spaces that the kernel does not announce. */
#pragma once

#include "shared.h"

enum at_change_kind {
  AT_UNMAPPED,  /* by munmap, or by an mremap that shrinks */
  AT_DETACHED,  /* by shmdt, which takes no length */
  AT_REMAPPED,  /* mremap has stored this mapping, which may include its neighbours */
  AT_HEAP_PIECE /* brk has begun a mapping, which the kernel is about to call anonymous */
};

/* Tells these records from other samples in a perf ring. */
#define AT_CHANGE_MARK 0x65676e6168637461ULL

struct at_mapping_change {
  __u64 mark;
  __u64 identity; /* of the process, until its next exec */
  __u64 start;
  __u64 length;
  __u8 kind;
  __u8 protection;
  __u8 has_file;
  __u8 is_shared;
  /* The record of a removal ends here. */
  __u32 unused;
  __u64 page_offset;
  __u64 inode;
  /* What mremap was given. The length is 0 if that memory stays where it is. */
  __u64 source;
  __u64 vacated_length;
};

enum { AT_REMOVAL_BYTES = __builtin_offsetof(struct at_mapping_change, unused) };

/* A muted process has its identity in the slot that this gives. */
enum { AT_MUTED_SLOTS = 1021 };
/* By pid. A bystander that shares a slot is only heard in vain. */
enum { AT_ADOPTED_SLOTS = 16384 };
