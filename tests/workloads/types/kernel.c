// Code in the manner of the x86 kernel's, of which only BTF tells the types.
// tests/unit/known_types_test.cc reads the comments above the functions.
#include <stddef.h>

#define PER_CPU __attribute__((section(".data..percpu")))
#define NOT_INLINED __attribute__((noinline))
#define APART __attribute__((noipa))
#define this_cpu_read(variable) (*(__typeof__(variable) __seg_gs*)(unsigned long)&(variable))

// As in the kernel, the compiler is kept from seeing that the sum lies outside the variable.
#define shifted(pointer, distance)            \
  ({                                          \
    unsigned long bits;                       \
    __asm__("" : "=r"(bits) : "0"(pointer));  \
    (__typeof__(pointer))(bits + (distance)); \
  })

typedef struct {
  int counter;
} atomic_t;

struct list_head {
  struct list_head *next, *prev;
};

struct page {
  unsigned long flags;
  struct list_head lru;
  atomic_t refcount;
  unsigned order : 4;
};

struct mm_struct {
  long total_vm;
  struct page* first;
};

struct task_struct {
  int pid;
  struct mm_struct* mm;
  struct page* (*fault)(long);
};

struct rq {
  long running;
  unsigned long long clock;
};

struct sock {
  union {
    struct {
      long state, family;
    };
    struct {
      long state, family;
    } group;
  };
  char __cacheline_group_end[0];
};

struct range {
  struct page* first;
  struct mm_struct* owner;
};

struct summary {
  long counts[4];
};

PER_CPU char scratch[64] = {1};
PER_CPU unsigned long this_cpu_off = 1;
PER_CPU struct task_struct* current_task = (void*)1;
PER_CPU struct rq runqueues = {1, 1};
unsigned long __per_cpu_offset[8];
struct page* global_page;

// accesses task_struct* in current_task
// accesses task_struct .pid
long __x64_sys_gettid(void) { return this_cpu_read(current_task)->pid; }

// accesses no type
// accesses rq .running
int idle_cpu(int cpu) { return shifted(&runqueues, __per_cpu_offset[cpu])->running == 0; }

// accesses unsigned long in this_cpu_off
// accesses rq .clock
long own_runqueue(void) { return shifted(&runqueues, this_cpu_read(this_cpu_off))->clock; }

// accesses mm_struct .total_vm
long allocated_per_cpu(struct mm_struct* each) { return this_cpu_read(each->total_vm); }

// Nothing tells that the number is no index into `scratch`.
// accesses no type
char unknown_per_cpu(unsigned long each) { return *(char __seg_gs*)(each + 8); }

// accesses task_struct .mm
// accesses mm_struct .first
// accesses page .flags
// accesses page .refcount.counter
// accesses page .order
long from_parameters(long unused, struct task_struct* task, struct page* page) {
  return task->mm->first->flags + page->refcount.counter + page->order;
}

// accesses mm_struct .total_vm
// accesses page .flags
long after_a_pair(struct range range, struct page* page) {
  return range.owner->total_vm + page->flags;
}

// The first register holds the place of the result.
// accesses no type
struct summary with_large_result(struct page* page, struct mm_struct* mm) {
  return (struct summary){{page->flags, mm->total_vm}};
}

// accesses no type
APART struct page* find_page(void) { return global_page; }

// accesses page .flags
long from_a_result(void) { return find_page()->flags + 1; }

// accesses task_struct .fault
// accesses page .flags
long from_a_method(struct task_struct* task) { return task->fault(1)->flags + 1; }

// accesses list_head .next
// accesses no type
long through_container_of(struct list_head* head) {
  struct page* page = (struct page*)((char*)head->next - offsetof(struct page, lru));
  return page->flags + page->refcount.counter;
}

// The second of two is as far into their container as each is large.
// accesses no type
long from_either_twin(struct rq* twin, long is_second) {
  return *(long*)((char*)(is_second ? twin - 1 : twin) + 2 * sizeof *twin);
}

// accesses sock .family
long in_a_group(struct sock* sock) { return sock->family; }

// accesses no type
char beyond_a_marker(struct sock* sock) { return ((char*)sock)[40]; }

// gcc makes a copy of it that gets the task's `mm` in its first register.
// accesses no type
static NOT_INLINED long cloned(struct task_struct* task) { return task->mm->total_vm; }

// accesses task_struct .mm
long calls_a_clone(struct task_struct* task) { return cloned(task) + 1; }

__asm__(".type ftrace_caller, @function; ftrace_caller: ret; .size ftrace_caller, 1");

// accesses page .flags
long while_traced(long first, long second, struct page* page) {
  __asm__ volatile("call ftrace_caller" ::: "memory");
  return page->flags;
}

// The breakpoint has taken the first byte of `mov 8(%rdi), %rdi`. The rest is a load as well.
// accesses no type
long under_a_kprobe(struct task_struct* task) {
  __asm__ volatile(".byte 0xcc, 0x8b, 0x7f, 0x08" ::: "memory");
  return task->pid;
}

// The block of a static key that is off follows a computed call, and has its own way in.
// accesses task_struct .fault
// accesses no type
struct page* with_static_key(struct task_struct* task, struct mm_struct* mm) {
  __asm__ goto("nopl (%%rax)" :: ::traced);
  return task->fault(0);
traced:
  return mm->first;
}
