! Goes through the Fortran module on pages that each fault once, and prints what it gets. Each line
! is a word and its values. With an argument, it makes a mistake and passes no status.
module page_notes
  use, intrinsic :: iso_c_binding
  use addrtop
  implicit none
  integer(c_int64_t) :: addresses(64) = 0, first_address = 0, last_address = 0
  integer :: noted = 0, with_counters = 0

  interface
    type(c_ptr) function fresh_pages(count) bind(C)
      import
      integer(c_int), value :: count
    end function
    integer(c_int) function getpagesize() bind(C)
      import
    end function
    integer(c_int) function getpid() bind(C)
      import
    end function
  end interface

contains

  subroutine note(sample)
    type(addrtop_sample), intent(in), target :: sample
    integer(c_int64_t), pointer :: counters(:)
    if (sample%address < first_address .or. sample%address > last_address) return
    noted = noted + 1
    addresses(noted) = sample%address
    call addrtop_sample_words(sample, ADDRTOP_WORDS_COUNTERS, counters)
    with_counters = with_counters + size(counters)
  end subroutine

  subroutine touch(pages)
    real(c_double), volatile :: pages(:, :)
    pages(1, :) = 1
  end subroutine
end module

program known_pages
  use page_notes
  implicit none
  character(len=*), parameter :: line = "(*(g0, :, 1x))"
  real(c_double), pointer :: pages(:, :)  ! a column is a page
  integer(c_int64_t) :: page_size

  page_size = getpagesize()
  call c_f_pointer(fresh_pages(1000), pages, [page_size / 8, 1000_c_int64_t])
  if (command_argument_count() > 0) call addrtop_check_events("no-such-event")
  call count_faults()
  call sample_faults()
  call make_mistakes()

contains

  subroutine count_faults()
    type(addrtop_event_set) :: set
    type(addrtop_count) :: so_far(2), sums(2), last(2)
    type(addrtop_event) :: event
    type(addrtop_preset), allocatable :: presets(:)
    character(len=40) :: padded = "page-faults,cpu-clock"
    integer :: events, round

    call addrtop_event_set_create(set, ADDRTOP_TARGET_THREADS, [getpid()])
    call addrtop_event_set_add(set, padded)
    call addrtop_event_set_add(set, "task-clock")
    call addrtop_event_set_remove(set, "cpu-clock")
    call addrtop_event_set_size(set, events)
    call addrtop_event_set_describe(set, 2, event)
    print line, "events", events, addrtop_text(event%name), addrtop_text(event%unit)

    call addrtop_event_set_start(set)
    call touch(pages(:, 101:300))
    call addrtop_event_set_read(set, so_far)
    do round = 0, 2
      call addrtop_event_set_reset(set)
      call touch(pages(:, 301 + 100 * round:400 + 100 * round))
      call addrtop_event_set_accumulate(set, sums)
    end do
    call touch(pages(:, 601:1000))
    call addrtop_event_set_stop(set, last)
    print line, "counts", so_far(1)%count, sums(1)%count, last(1)%count
    call addrtop_event_set_start(set)
    call addrtop_event_set_stop(set)
    call addrtop_event_set_destroy(set)

    call addrtop_list_presets(presets)
    print line, "presets", (addrtop_text(presets(round)%name), round=1, size(presets))
  end subroutine

  subroutine sample_faults()
    type(addrtop_sampler) :: sampler
    type(addrtop_sampler_description) :: description
    type(addrtop_result) :: found
    type(addrtop_totals) :: totals, found_totals
    type(addrtop_row), allocatable :: rows(:)
    type(addrtop_accesses), allocatable :: accesses(:)
    type(addrtop_key) :: region, object
    integer(c_int64_t), allocatable :: bins(:)
    character(len=:), allocatable :: text
    character(len=80) :: filter
    integer :: i

    first_address = transfer(c_loc(pages(1, 1)), first_address)
    last_address = first_address + 40 * page_size - 1
    write (filter, "(*(g0))") "addr in ", first_address, "..", last_address + 1
    call addrtop_sampler_create(sampler, events="page-faults", period=1, filter=filter, &
                                counters="task-clock", path="mmap", file="own.data", &
                                callback=note, keys="region,object", bins_start=first_address, &
                                bin_size=10 * page_size, bin_count=4)
    call addrtop_range_begin(pages(:, 1:20), "left  ")
    call addrtop_range_begin(pages(:, 21:25), "right")
    call addrtop_sampler_start(sampler)
    call addrtop_region_begin("outer", ADDRTOP_WHOLE_PROCESS)
    call touch(pages(:, 1:12))
    call addrtop_region_begin(repeat("n", 200))
    call touch(pages(:, 19:26))
    call addrtop_region_end()
    call addrtop_range_end(pages(:, 1:20))
    call touch(pages(:, 13:15))
    call addrtop_region_end(ADDRTOP_WHOLE_PROCESS)
    call addrtop_sampler_pause(sampler)
    call touch(pages(:, 31:40))
    call addrtop_sampler_stop(sampler)
    call addrtop_sampler_finish(sampler)

    call addrtop_sampler_describe(sampler, description)
    call addrtop_sampler_totals(sampler, totals)
    call addrtop_result_create(sampler, found)
    print line, "path", addrtop_text(description%path)
    call addrtop_sampler_destroy(sampler)
    call addrtop_result_totals(found, found_totals)
    call addrtop_result_accesses(found, accesses)
    print line, "kept", totals%kept, found_totals%kept, sum(accesses%samples), with_counters
    print line, "pages", (addresses(:noted) - first_address) / page_size + 1
    call addrtop_result_bins(found, bins)
    print line, "bins", bins
    call addrtop_result_rows(found, rows)
    do i = 1, size(rows)
      call addrtop_result_key(found, i, "region", region)
      call addrtop_result_key(found, i, "object", object)
      print line, "row" // achar(iachar("0") + i), rows(i)%samples, addrtop_text(region%text), &
        addrtop_text(object%text)
    end do
    call addrtop_result_text(found, text)
    print line, "text", index(text, "left") > 0
    call addrtop_result_destroy(found)
  end subroutine

  subroutine make_mistakes()
    type(addrtop_event_set) :: set
    type(addrtop_sampler) :: sampler
    type(addrtop_count) :: none(0)
    integer :: statuses(6), gaps(8)
    type particle
      real(8) :: x, y
      character(len=3) :: tag
      integer :: cell
    end type
    type(particle), target, save :: particles(10)
    character(len=7), target, save :: words(4)
    complex, target, save :: waves(3)
    integer, pointer :: cells(:)

    call addrtop_range_begin(pages(:, 1:0), "empty")
    call addrtop_range_end(pages(:, 1:0))
    call addrtop_range_begin(particles%y, "component", gaps(1))
    call addrtop_range_begin(words(:)(1:2), "substrings", gaps(2))
    call addrtop_range_begin(waves%re, "real parts", gaps(3))
    call addrtop_range_begin(particles, "whole", gaps(4))
    call addrtop_range_begin(words, "words", gaps(5))
    call addrtop_range_begin(particles(2)%y, "scalar", gaps(6))
    call addrtop_range_begin(particles%tag, "text component", gaps(7))
    cells => particles%cell
    call addrtop_range_begin(cells, "pointer to a component", gaps(8))
    print line, "gaps", gaps
    call addrtop_event_set_start(set, statuses(1))
    call addrtop_range_begin(pages(1, :), "strided", statuses(2))
    call addrtop_event_set_create(set, flags=ADDRTOP_MULTIPLEX, status=statuses(3))
    call addrtop_event_set_add(set, "page-faults")
    call addrtop_event_set_start(set)
    call addrtop_event_set_read(set, none, statuses(4))
    call addrtop_sampler_create(sampler, events="no-such-event", callback=note, status=statuses(5))
    call addrtop_check_events("another-bad-name", statuses(6))
    print line, "statuses", statuses
    print line, "error", addrtop_last_error()
    print line, "words", addrtop_status_text(statuses(6))
    print line, "version", addrtop_version()
    call addrtop_event_set_destroy(set)
  end subroutine
end program
