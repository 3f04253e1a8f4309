! Counts the page faults of a solver, and samples which phase takes them on which array.
program sample_phases
  use addrtop
  implicit none
  real, allocatable :: pressure(:, :), velocity(:, :)
  type(addrtop_event_set) :: set
  type(addrtop_count) :: counts(1)
  type(addrtop_sampler) :: sampler
  type(addrtop_result) :: found
  type(addrtop_row), allocatable :: rows(:)
  type(addrtop_key) :: region, object
  integer :: row

  allocate (pressure(1024, 1024), velocity(1024, 2048))
  call addrtop_range_begin(pressure, "pressure")
  call addrtop_range_begin(velocity, "velocity")
  call addrtop_event_set_create(set)
  call addrtop_event_set_add(set, "page-faults")
  call addrtop_sampler_create(sampler, events="page-faults", period=1, keys="region,object")

  call addrtop_sampler_start(sampler)
  call addrtop_event_set_start(set)
  call addrtop_region_begin("setup")
  call random_number(pressure)
  call addrtop_region_end()
  call addrtop_region_begin("solve")
  call random_number(velocity)
  call addrtop_region_end()
  call addrtop_event_set_stop(set, counts)
  call addrtop_sampler_stop(sampler)

  print "(a, i0)", "page-faults ", counts(1)%count
  call addrtop_result_create(sampler, found)
  call addrtop_result_rows(found, rows)
  do row = 1, size(rows)
    call addrtop_result_key(found, row, "region", region)
    call addrtop_result_key(found, row, "object", object)
    print "(i6, 2(1x, a))", rows(row)%samples, addrtop_text(region%text), addrtop_text(object%text)
  end do

  call addrtop_result_destroy(found)
  call addrtop_sampler_destroy(sampler)
  call addrtop_event_set_destroy(set)
  call addrtop_range_end(velocity)
  call addrtop_range_end(pressure)
end program
