/* Memory in which each first write to a page is one fault. Fortran cannot read mmap's flags. */
#include <sys/mman.h>
#include <unistd.h>

void* fresh_pages(int count) {
  const size_t bytes = (size_t)count * (size_t)sysconf(_SC_PAGESIZE);
  void* start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(start, bytes, MADV_NOHUGEPAGE);
  return start;
}
