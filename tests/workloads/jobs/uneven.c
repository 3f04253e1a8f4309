/* An MPI program whose ranks take known numbers of page faults: 100 each in fill(), 400 in rank 2,
 * and 50 in write_results(), which only rank 0 runs. Each prints the rank and pid that it has. */
#include <mpi.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static volatile char* fresh_pages(size_t bytes) {
  void* start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(start, bytes, MADV_NOHUGEPAGE);
  return start;
}

static void fill(volatile char* memory, size_t pages, size_t page_size) {
  for (size_t page = 0; page < pages; ++page) memory[page * page_size] = 1;
}

static void write_results(volatile char* memory, size_t pages, size_t page_size) {
  for (size_t page = 0; page < pages; ++page) memory[page * page_size] = 2;
}

int main(int argc, char** argv) {
  const size_t page_size = (size_t)sysconf(_SC_PAGESIZE);
  int rank = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  fill(fresh_pages(400 * page_size), rank == 2 ? 400 : 100, page_size);
  MPI_Barrier(MPI_COMM_WORLD);
  if (rank == 0) write_results(fresh_pages(50 * page_size), 50, page_size);
  printf("app %d %d\n", rank, (int)getpid());
  return MPI_Finalize();
}
