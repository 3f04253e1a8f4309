! The Fortran 2018 interface of libaddrtop: event sets, samplers and marks. It is installed as
! source, since a compiled module suits only the compiler that made it.
!
! Each routine is the C function of the same name, whose header describes it. But:
! - The last argument, `status`, is optional. Without it, an error stops the program with its cause.
! - Trailing blanks of a text are dropped, and addrtop_text() reads a member that is a C string.
! - Arrays bring their own length, lists come in allocatable arrays, and indexes start at 1.
! - The member `size` is set for you.
module addrtop
  use, intrinsic :: iso_c_binding
  implicit none
  private

  ! The constants of base.h.
  integer, parameter, public :: ADDRTOP_OK = 0
  integer, parameter, public :: ADDRTOP_ERROR_FAILED = 1
  integer, parameter, public :: ADDRTOP_ERROR_ARGUMENT = 2
  integer, parameter, public :: ADDRTOP_ERROR_ORDER = 3
  integer, parameter, public :: ADDRTOP_ERROR_UNKNOWN_EVENT = 4
  integer, parameter, public :: ADDRTOP_ERROR_UNAVAILABLE = 5
  integer, parameter, public :: ADDRTOP_ERROR_PERMISSION = 6
  integer, parameter, public :: ADDRTOP_ERROR_CONFLICT = 7
  integer, parameter, public :: ADDRTOP_ERROR_NOT_FOUND = 8
  integer, parameter, public :: ADDRTOP_ERROR_MEMORY = 9
  integer, parameter, public :: ADDRTOP_ERROR_FORKED = 10
  integer, parameter, public :: ADDRTOP_TARGET_THREADS = 0
  integer, parameter, public :: ADDRTOP_TARGET_PROCESSES = 1
  integer, parameter, public :: ADDRTOP_TARGET_CPUS = 2

  ! The constants of counting.h.
  integer, parameter, public :: ADDRTOP_MULTIPLEX = 2**0
  integer, parameter, public :: ADDRTOP_COUNT_HAS_VALUE = 2**0
  integer, parameter, public :: ADDRTOP_COUNT_MAY_MISS_THREADS = 2**1
  integer, parameter, public :: ADDRTOP_EVENT_IS_RATIO = 2**0
  integer, parameter, public :: ADDRTOP_EVENT_IS_USER_ONLY = 2**1
  integer, parameter, public :: ADDRTOP_EVENT_IS_SYSTEM_WIDE = 2**2

  ! The constants of sampling.h.
  integer, parameter, public :: ADDRTOP_SAMPLE_HAS_TIME = 2**0
  integer, parameter, public :: ADDRTOP_SAMPLE_HAS_PID = 2**1
  integer, parameter, public :: ADDRTOP_SAMPLE_HAS_TID = 2**2
  integer, parameter, public :: ADDRTOP_SAMPLE_HAS_CPU = 2**3
  integer, parameter, public :: ADDRTOP_SAMPLE_HAS_IP = 2**4
  integer, parameter, public :: ADDRTOP_SAMPLE_HAS_ADDRESS = 2**5
  integer, parameter, public :: ADDRTOP_SAMPLE_HAS_LATENCY = 2**6
  integer, parameter, public :: ADDRTOP_SAMPLE_HAS_DATA_SOURCE = 2**7
  integer, parameter, public :: ADDRTOP_SAMPLE_IS_IN_KERNEL = 2**8
  integer, parameter, public :: ADDRTOP_SAMPLE_IS_READ = 2**9
  integer, parameter, public :: ADDRTOP_SAMPLE_IS_WRITE = 2**10
  integer, parameter, public :: ADDRTOP_SAMPLE_CHAIN_IS_CUT = 2**11
  integer, parameter, public :: ADDRTOP_WORDS_KERNEL_CHAIN = 2
  integer, parameter, public :: ADDRTOP_WORDS_USER_CHAIN = 3
  integer, parameter, public :: ADDRTOP_WORDS_PHYSICAL_ADDRESS = 4
  integer, parameter, public :: ADDRTOP_WORDS_INSTRUCTION_LATENCY = 5
  integer, parameter, public :: ADDRTOP_WORDS_ISSUE_LATENCY = 6
  integer, parameter, public :: ADDRTOP_WORDS_TRANSLATION_LATENCY = 7
  integer, parameter, public :: ADDRTOP_WORDS_TRANSACTION = 8
  integer, parameter, public :: ADDRTOP_WORDS_REGISTERS = 9
  integer, parameter, public :: ADDRTOP_WORDS_BRANCHES = 10
  integer, parameter, public :: ADDRTOP_WORDS_COUNTERS = 13
  integer, parameter, public :: ADDRTOP_WITH_CALL_CHAINS = 2**0
  integer, parameter, public :: ADDRTOP_WITH_REGISTERS = 2**1
  integer, parameter, public :: ADDRTOP_WITH_PHYSICAL_ADDRESSES = 2**2
  integer, parameter, public :: ADDRTOP_WITH_PAGE_SIZES = 2**3
  integer, parameter, public :: ADDRTOP_WITH_LATENCIES = 2**4
  integer, parameter, public :: ADDRTOP_WITH_TRANSACTIONS = 2**5
  integer, parameter, public :: ADDRTOP_WITH_BRANCHES = 2**6
  integer, parameter, public :: ADDRTOP_WITH_NODES = 2**7
  integer, parameter, public :: ADDRTOP_FILE_IS_PERF_DATA = 2**8
  integer, parameter, public :: ADDRTOP_BINS_OF_CODE = 2**9
  integer, parameter, public :: ADDRTOP_SAMPLER_IS_USER_ONLY = 2**0
  integer, parameter, public :: ADDRTOP_SAMPLER_COUNTS_IN_KERNEL = 2**1

  ! The constants of result.h.
  integer, parameter, public :: ADDRTOP_KEY_IS_NUMBER = 2**0
  integer, parameter, public :: ADDRTOP_KEY_IS_TEXT = 2**1

  ! The constants of marks.h.
  integer, parameter, public :: ADDRTOP_WHOLE_PROCESS = 2**0

  type, bind(C) :: addrtop_target
    integer(c_int32_t) :: size = 0, kind = 0
    type(c_ptr) :: ids = c_null_ptr
    integer(c_size_t) :: id_count = 0
  end type

  type, bind(C), public :: addrtop_count
    integer(c_int32_t) :: size = 0, flags = 0
    integer(c_int64_t) :: count = 0, divisor = 0, time_ns = 0, measured_ns = 0
    real(c_double) :: measured = 0, value = 0
  end type

  type, bind(C), public :: addrtop_event
    integer(c_int32_t) :: size = 0, flags = 0
    type(c_ptr) :: name = c_null_ptr, unit = c_null_ptr, formula = c_null_ptr
  end type

  type, bind(C), public :: addrtop_preset
    integer(c_int32_t) :: size = 0, flags = 0
    type(c_ptr) :: name = c_null_ptr, papi_name = c_null_ptr, description = c_null_ptr
  end type

  type, bind(C), public :: addrtop_sample
    integer(c_int32_t) :: size = 0, flags = 0, event = 0, cpu = 0, pid = 0, tid = 0
    integer(c_int64_t) :: time_ns = 0, ip = 0, address = 0, latency = 0, period = 0
    integer(c_int64_t) :: page_size = 0, data_source = 0
    type(c_ptr) :: level = c_null_ptr
  end type

  type, bind(C) :: addrtop_sampler_options
    integer(c_int32_t) :: size = 0, flags = 0
    type(c_ptr) :: source = c_null_ptr, events = c_null_ptr
    integer(c_int64_t) :: period = 0, frequency = 0
    type(c_ptr) :: filter = c_null_ptr, counters = c_null_ptr, path = c_null_ptr
    integer(c_int64_t) :: ring_size = 0
    type(c_ptr) :: file = c_null_ptr
    type(c_funptr) :: callback = c_null_funptr
    type(c_ptr) :: context = c_null_ptr
    integer(c_int64_t) :: batch = 0
    type(c_ptr) :: keys = c_null_ptr
    integer(c_int64_t) :: bucket_size = 0, bins_start = 0, bin_size = 0, bin_count = 0
  end type

  type, bind(C), public :: addrtop_sampler_description
    integer(c_int32_t) :: size = 0, flags = 0
    type(c_ptr) :: source = c_null_ptr, path = c_null_ptr, latency_unit = c_null_ptr
    type(c_ptr) :: events = c_null_ptr
    integer(c_size_t) :: event_count = 0
  end type

  type, bind(C), public :: addrtop_totals
    integer(c_int32_t) :: size = 0, flags = 0
    integer(c_int64_t) :: seen = 0, filtered = 0, kept = 0, lost = 0, throttled_ns = 0
    integer(c_int64_t) :: lost_names = 0
  end type

  type, bind(C), public :: addrtop_accesses
    integer(c_int32_t) :: size = 0, node = 0
    type(c_ptr) :: level = c_null_ptr
    integer(c_int64_t) :: samples = 0, reads = 0, writes = 0, timed = 0, latency_sum = 0
  end type

  type, bind(C), public :: addrtop_row
    integer(c_int32_t) :: size = 0, event = 0
    integer(c_int64_t) :: samples = 0, weight = 0, latency_sum = 0, latency_max = 0
    integer(c_int64_t) :: latency_p50 = 0, latency_p99 = 0
  end type

  type, bind(C), public :: addrtop_key
    integer(c_int32_t) :: size = 0, flags = 0
    integer(c_int64_t) :: number = 0
    type(c_ptr) :: text = c_null_ptr
  end type

  type, public :: addrtop_event_set
    type(c_ptr), private :: handle = c_null_ptr
  end type

  abstract interface
    ! Takes each sample, on the sampler's own thread.
    subroutine addrtop_callback(sample)
      import
      type(addrtop_sample), intent(in), target :: sample
    end subroutine
  end interface

  type :: callback_holder
    procedure(addrtop_callback), pointer, nopass :: take => null()
  end type

  type, public :: addrtop_sampler
    type(c_ptr), private :: handle = c_null_ptr
    type(callback_holder), pointer, private :: callback => null()
  end type

  type, public :: addrtop_result
    type(c_ptr), private :: handle = c_null_ptr
  end type

  public :: addrtop_callback, addrtop_text, addrtop_last_error, addrtop_status_text
  public :: addrtop_version, addrtop_event_set_create, addrtop_event_set_destroy
  public :: addrtop_event_set_add, addrtop_event_set_remove, addrtop_event_set_size
  public :: addrtop_event_set_describe, addrtop_event_set_start, addrtop_event_set_reset
  public :: addrtop_event_set_read, addrtop_event_set_accumulate, addrtop_event_set_stop
  public :: addrtop_check_events, addrtop_list_presets, addrtop_sampler_create
  public :: addrtop_sampler_destroy, addrtop_sampler_describe, addrtop_sampler_start
  public :: addrtop_sampler_pause, addrtop_sampler_stop, addrtop_sampler_finish
  public :: addrtop_sampler_totals, addrtop_sample_words, addrtop_result_create
  public :: addrtop_result_destroy, addrtop_result_totals, addrtop_result_accesses
  public :: addrtop_result_rows, addrtop_result_key, addrtop_result_bins, addrtop_result_text
  public :: addrtop_region_begin, addrtop_region_end, addrtop_range_begin, addrtop_range_end

  interface
    pure type(c_ptr) function c_status_text(status) bind(C, name="addrtop_status_text")
      import
      integer(c_int32_t), value :: status
    end function
    pure type(c_ptr) function c_last_error() bind(C, name="addrtop_last_error")
      import
    end function
    pure type(c_ptr) function c_version() bind(C, name="addrtop_version")
      import
    end function
    integer(c_int32_t) function c_event_set_create(whom, flags, set) &
        bind(C, name="addrtop_event_set_create")
      import
      type(addrtop_target), intent(in) :: whom
      integer(c_int32_t), value :: flags
      type(c_ptr), intent(inout) :: set
    end function
    integer(c_int32_t) function c_event_set_destroy(set) bind(C, name="addrtop_event_set_destroy")
      import
      type(c_ptr), value :: set
    end function
    integer(c_int32_t) function c_event_set_add(set, names) bind(C, name="addrtop_event_set_add")
      import
      type(c_ptr), value :: set
      character(kind=c_char), intent(in) :: names(*)
    end function
    integer(c_int32_t) function c_event_set_remove(set, name) &
        bind(C, name="addrtop_event_set_remove")
      import
      type(c_ptr), value :: set
      character(kind=c_char), intent(in) :: name(*)
    end function
    integer(c_int32_t) function c_event_set_size(set, size) bind(C, name="addrtop_event_set_size")
      import
      type(c_ptr), value :: set
      integer(c_size_t), intent(inout) :: size
    end function
    integer(c_int32_t) function c_event_set_describe(set, index, event) &
        bind(C, name="addrtop_event_set_describe")
      import
      type(c_ptr), value :: set
      integer(c_size_t), value :: index
      type(addrtop_event), intent(inout) :: event
    end function
    integer(c_int32_t) function c_event_set_start(set) bind(C, name="addrtop_event_set_start")
      import
      type(c_ptr), value :: set
    end function
    integer(c_int32_t) function c_event_set_read(set, counts, capacity) &
        bind(C, name="addrtop_event_set_read")
      import
      type(c_ptr), value :: set, counts
      integer(c_size_t), value :: capacity
    end function
    integer(c_int32_t) function c_event_set_accumulate(set, counts, capacity) &
        bind(C, name="addrtop_event_set_accumulate")
      import
      type(c_ptr), value :: set, counts
      integer(c_size_t), value :: capacity
    end function
    integer(c_int32_t) function c_event_set_reset(set) bind(C, name="addrtop_event_set_reset")
      import
      type(c_ptr), value :: set
    end function
    integer(c_int32_t) function c_event_set_stop(set, counts, capacity) &
        bind(C, name="addrtop_event_set_stop")
      import
      type(c_ptr), value :: set, counts
      integer(c_size_t), value :: capacity
    end function
    integer(c_int32_t) function c_check_events(names) bind(C, name="addrtop_check_events")
      import
      character(kind=c_char), intent(in) :: names(*)
    end function
    integer(c_int32_t) function c_list_presets(presets, capacity, count) &
        bind(C, name="addrtop_list_presets")
      import
      type(addrtop_preset), intent(inout) :: presets(*)
      integer(c_size_t), value :: capacity
      integer(c_size_t), intent(inout) :: count
    end function
    integer(c_int32_t) function c_sample_words(sample, kind, words, count) &
        bind(C, name="addrtop_sample_words")
      import
      type(addrtop_sample), intent(in) :: sample
      integer(c_int32_t), value :: kind
      type(c_ptr), intent(inout) :: words
      integer(c_size_t), intent(inout) :: count
    end function
    integer(c_int32_t) function c_sampler_create(whom, options, sampler) &
        bind(C, name="addrtop_sampler_create")
      import
      type(addrtop_target), intent(in) :: whom
      type(addrtop_sampler_options), intent(in) :: options
      type(c_ptr), intent(inout) :: sampler
    end function
    integer(c_int32_t) function c_sampler_destroy(sampler) bind(C, name="addrtop_sampler_destroy")
      import
      type(c_ptr), value :: sampler
    end function
    integer(c_int32_t) function c_sampler_describe(sampler, description) &
        bind(C, name="addrtop_sampler_describe")
      import
      type(c_ptr), value :: sampler
      type(addrtop_sampler_description), intent(inout) :: description
    end function
    integer(c_int32_t) function c_sampler_start(sampler) bind(C, name="addrtop_sampler_start")
      import
      type(c_ptr), value :: sampler
    end function
    integer(c_int32_t) function c_sampler_pause(sampler) bind(C, name="addrtop_sampler_pause")
      import
      type(c_ptr), value :: sampler
    end function
    integer(c_int32_t) function c_sampler_stop(sampler) bind(C, name="addrtop_sampler_stop")
      import
      type(c_ptr), value :: sampler
    end function
    integer(c_int32_t) function c_sampler_finish(sampler) bind(C, name="addrtop_sampler_finish")
      import
      type(c_ptr), value :: sampler
    end function
    integer(c_int32_t) function c_sampler_totals(sampler, totals) &
        bind(C, name="addrtop_sampler_totals")
      import
      type(c_ptr), value :: sampler
      type(addrtop_totals), intent(inout) :: totals
    end function
    integer(c_int32_t) function c_result_create(sampler, found) &
        bind(C, name="addrtop_result_create")
      import
      type(c_ptr), value :: sampler
      type(c_ptr), intent(inout) :: found
    end function
    integer(c_int32_t) function c_result_destroy(found) bind(C, name="addrtop_result_destroy")
      import
      type(c_ptr), value :: found
    end function
    integer(c_int32_t) function c_result_totals(found, totals) bind(C, name="addrtop_result_totals")
      import
      type(c_ptr), value :: found
      type(addrtop_totals), intent(inout) :: totals
    end function
    integer(c_int32_t) function c_result_accesses(found, accesses, capacity, count) &
        bind(C, name="addrtop_result_accesses")
      import
      type(c_ptr), value :: found
      type(addrtop_accesses), intent(inout) :: accesses(*)
      integer(c_size_t), value :: capacity
      integer(c_size_t), intent(inout) :: count
    end function
    integer(c_int32_t) function c_result_rows(found, rows, capacity, count) &
        bind(C, name="addrtop_result_rows")
      import
      type(c_ptr), value :: found
      type(addrtop_row), intent(inout) :: rows(*)
      integer(c_size_t), value :: capacity
      integer(c_size_t), intent(inout) :: count
    end function
    integer(c_int32_t) function c_result_key(found, row, name, key) &
        bind(C, name="addrtop_result_key")
      import
      type(c_ptr), value :: found
      integer(c_size_t), value :: row
      character(kind=c_char), intent(in) :: name(*)
      type(addrtop_key), intent(inout) :: key
    end function
    integer(c_int32_t) function c_result_bins(found, event, bins, capacity, count) &
        bind(C, name="addrtop_result_bins")
      import
      type(c_ptr), value :: found
      integer(c_int32_t), value :: event
      integer(c_int64_t), intent(inout) :: bins(*)
      integer(c_size_t), value :: capacity
      integer(c_size_t), intent(inout) :: count
    end function
    integer(c_int32_t) function c_result_text(found, text) bind(C, name="addrtop_result_text")
      import
      type(c_ptr), value :: found
      type(c_ptr), intent(inout) :: text
    end function
    integer(c_int32_t) function c_region_begin(name, flags) bind(C, name="addrtop_region_begin")
      import
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int32_t), value :: flags
    end function
    integer(c_int32_t) function c_region_end(flags) bind(C, name="addrtop_region_end")
      import
      integer(c_int32_t), value :: flags
    end function
    integer(c_int32_t) function c_range_begin(start, length, name) &
        bind(C, name="addrtop_range_begin")
      import
      type(c_ptr), value :: start
      integer(c_size_t), value :: length
      character(kind=c_char), intent(in) :: name(*)
    end function
    integer(c_int32_t) function c_range_end(start) bind(C, name="addrtop_range_end")
      import
      type(c_ptr), value :: start
    end function
    pure integer(c_size_t) function c_strlen(text) bind(C, name="strlen")
      import
      type(c_ptr), value :: text
    end function
    ! C gets a descriptor for `data`, whose first words are the address and the size of an element.
    ! gfortran's third word ends with the type.
    subroutine c_copy_descriptor(words, data, bytes) bind(C, name="memcpy")
      import
      integer(c_size_t), intent(out) :: words(3)
      type(*), intent(in) :: data(..)
      integer(c_size_t), value :: bytes
    end subroutine
  end interface

contains

  ! Every procedure is recursive, so that no compiler shares its variables between threads.

  pure recursive integer function length_of(string)
    type(c_ptr), intent(in) :: string
    length_of = 0
    if (c_associated(string)) length_of = int(c_strlen(string))
  end function

  ! The text of a member such as a sample's `level`; empty for a null pointer.
  recursive function addrtop_text(string) result(text)
    type(c_ptr), intent(in) :: string
    character(len=length_of(string)) :: text
    character(kind=c_char), pointer :: letters(:)
    if (len(text) == 0) return
    call c_f_pointer(string, letters, [len(text)])
    text = transfer(letters, text)
  end function

  recursive function addrtop_last_error() result(text)
    character(len=length_of(c_last_error())) :: text
    text = addrtop_text(c_last_error())
  end function

  recursive function addrtop_status_text(status) result(text)
    integer, intent(in) :: status
    character(len=length_of(c_status_text(int(status, c_int32_t)))) :: text
    text = addrtop_text(c_status_text(int(status, c_int32_t)))
  end function

  recursive function addrtop_version() result(text)
    character(len=length_of(c_version())) :: text
    text = addrtop_text(c_version())
  end function

  recursive subroutine conclude(code, status)
    integer(c_int32_t), intent(in) :: code
    integer, intent(out), optional :: status
    character(len=:), allocatable :: message
    if (present(status)) then
      status = code
    else if (code /= ADDRTOP_OK) then
      message = "addrtop: " // addrtop_last_error()
      error stop message
    end if
  end subroutine

  pure recursive integer(c_int32_t) function or_zero(number)
    integer, intent(in), optional :: number
    or_zero = 0
    if (present(number)) or_zero = int(number, c_int32_t)
  end function

  ! Points `string` at a copy of `text` in `room`, or nowhere if there is no text.
  recursive subroutine lend_text(text, room, string)
    character(len=*), intent(in), optional :: text
    character(len=:, kind=c_char), allocatable, target, intent(out) :: room
    type(c_ptr), intent(out) :: string
    string = c_null_ptr
    if (.not. present(text)) return
    room = trim(text) // c_null_char
    string = c_loc(room)
  end subroutine

  ! Fills `whom`, which then points into `room`.
  recursive subroutine lend_target(target, ids, room, whom)
    integer, intent(in), optional :: target, ids(:)
    integer(c_int32_t), allocatable, target, intent(out) :: room(:)
    type(addrtop_target), intent(out) :: whom
    whom%size = int(c_sizeof(whom), c_int32_t)
    whom%kind = or_zero(target)
    if (.not. present(ids)) return
    room = int(ids, c_int32_t)
    whom%id_count = size(room, kind=c_size_t)
    if (size(room) > 0) whom%ids = c_loc(room)
  end subroutine

  ! Event sets.

  ! `target` is one of ADDRTOP_TARGET_*; the default is the calling thread.
  recursive subroutine addrtop_event_set_create(set, target, ids, flags, status)
    type(addrtop_event_set), intent(out) :: set
    integer, intent(in), optional :: target, ids(:), flags
    integer, intent(out), optional :: status
    integer(c_int32_t), allocatable, target :: id_room(:)
    type(addrtop_target) :: whom
    call lend_target(target, ids, id_room, whom)
    call conclude(c_event_set_create(whom, or_zero(flags), set%handle), status)
  end subroutine

  recursive subroutine addrtop_event_set_destroy(set, status)
    type(addrtop_event_set), intent(inout) :: set
    integer, intent(out), optional :: status
    call conclude(c_event_set_destroy(set%handle), status)
    set%handle = c_null_ptr
  end subroutine

  recursive subroutine addrtop_event_set_add(set, names, status)
    type(addrtop_event_set), intent(in) :: set
    character(len=*), intent(in) :: names
    integer, intent(out), optional :: status
    call conclude(c_event_set_add(set%handle, trim(names) // c_null_char), status)
  end subroutine

  recursive subroutine addrtop_event_set_remove(set, name, status)
    type(addrtop_event_set), intent(in) :: set
    character(len=*), intent(in) :: name
    integer, intent(out), optional :: status
    call conclude(c_event_set_remove(set%handle, trim(name) // c_null_char), status)
  end subroutine

  recursive subroutine addrtop_event_set_size(set, count, status)
    type(addrtop_event_set), intent(in) :: set
    integer, intent(out) :: count
    integer, intent(out), optional :: status
    integer(c_size_t) :: c_count
    c_count = 0
    call conclude(c_event_set_size(set%handle, c_count), status)
    count = int(c_count)
  end subroutine

  recursive subroutine addrtop_event_set_describe(set, index, event, status)
    type(addrtop_event_set), intent(in) :: set
    integer, intent(in) :: index
    type(addrtop_event), intent(out) :: event
    integer, intent(out), optional :: status
    event%size = int(c_sizeof(event), c_int32_t)
    call conclude(c_event_set_describe(set%handle, int(index - 1, c_size_t), event), status)
  end subroutine

  recursive subroutine addrtop_event_set_start(set, status)
    type(addrtop_event_set), intent(in) :: set
    integer, intent(out), optional :: status
    call conclude(c_event_set_start(set%handle), status)
  end subroutine

  recursive subroutine addrtop_event_set_reset(set, status)
    type(addrtop_event_set), intent(in) :: set
    integer, intent(out), optional :: status
    call conclude(c_event_set_reset(set%handle), status)
  end subroutine

  ! The address of `counts`, with their `size` set; null if there are none.
  recursive type(c_ptr) function sized(counts)
    type(addrtop_count), intent(inout), target :: counts(:)
    sized = c_null_ptr
    if (size(counts) == 0) return
    counts%size = int(c_sizeof(counts(1)), c_int32_t)
    sized = c_loc(counts(1))
  end function

  recursive subroutine addrtop_event_set_read(set, counts, status)
    type(addrtop_event_set), intent(in) :: set
    type(addrtop_count), intent(inout), contiguous, target :: counts(:)
    integer, intent(out), optional :: status
    integer(c_size_t) :: capacity
    capacity = size(counts)
    call conclude(c_event_set_read(set%handle, sized(counts), capacity), status)
  end subroutine

  recursive subroutine addrtop_event_set_accumulate(set, counts, status)
    type(addrtop_event_set), intent(in) :: set
    type(addrtop_count), intent(inout), contiguous, target :: counts(:)
    integer, intent(out), optional :: status
    integer(c_size_t) :: capacity
    capacity = size(counts)
    call conclude(c_event_set_accumulate(set%handle, sized(counts), capacity), status)
  end subroutine

  recursive subroutine addrtop_event_set_stop(set, counts, status)
    type(addrtop_event_set), intent(in) :: set
    type(addrtop_count), intent(inout), contiguous, target, optional :: counts(:)
    integer, intent(out), optional :: status
    integer(c_size_t) :: capacity
    if (present(counts)) then
      capacity = size(counts)
      call conclude(c_event_set_stop(set%handle, sized(counts), capacity), status)
    else
      call conclude(c_event_set_stop(set%handle, c_null_ptr, 0_c_size_t), status)
    end if
  end subroutine

  recursive subroutine addrtop_check_events(names, status)
    character(len=*), intent(in) :: names
    integer, intent(out), optional :: status
    call conclude(c_check_events(trim(names) // c_null_char), status)
  end subroutine

  recursive subroutine addrtop_list_presets(presets, status)
    type(addrtop_preset), allocatable, intent(out) :: presets(:)
    integer, intent(out), optional :: status
    type(addrtop_preset) :: blank(1)
    integer(c_size_t) :: count
    integer(c_int32_t) :: code
    blank%size = int(c_sizeof(blank(1)), c_int32_t)
    count = 0
    code = c_list_presets(blank, 0_c_size_t, count)
    allocate (presets(count), source=blank(1))
    if (count > 0) code = c_list_presets(presets, size(presets, kind=c_size_t), count)
    call conclude(code, status)
  end subroutine

  ! Samplers.

  recursive subroutine pass_on_samples(samples, count, context) bind(C, name="")
    type(c_ptr), intent(in) :: samples(*)
    integer(c_size_t), value :: count
    type(c_ptr), value :: context
    type(callback_holder), pointer :: callback
    type(addrtop_sample), pointer :: sample
    integer(c_size_t) :: i
    call c_f_pointer(context, callback)
    do i = 1, count
      call c_f_pointer(samples(i), sample)
      call callback%take(sample)
    end do
  end subroutine

  ! The arguments after `ids` are the members of addrtop_sampler_options.
  recursive subroutine addrtop_sampler_create(sampler, target, ids, flags, source, events, period, &
      frequency, filter, counters, path, ring_size, file, callback, keys, bucket_size, &
      bins_start, bin_size, bin_count, status)
    type(addrtop_sampler), intent(out) :: sampler
    integer, intent(in), optional :: target, ids(:), flags, period, frequency, bin_count
    character(len=*), intent(in), optional :: source, events, filter, counters, path, file, keys
    integer(c_int64_t), intent(in), optional :: ring_size, bucket_size, bins_start, bin_size
    procedure(addrtop_callback), optional :: callback
    integer, intent(out), optional :: status
    character(len=:, kind=c_char), allocatable, target :: source_room, events_room, filter_room, &
      counters_room, path_room, file_room, keys_room
    integer(c_int32_t), allocatable, target :: id_room(:)
    type(addrtop_target) :: whom
    type(addrtop_sampler_options) :: options
    integer(c_int32_t) :: code

    call lend_target(target, ids, id_room, whom)
    options%size = int(c_sizeof(options), c_int32_t)
    options%flags = or_zero(flags)
    call lend_text(source, source_room, options%source)
    call lend_text(events, events_room, options%events)
    call lend_text(filter, filter_room, options%filter)
    call lend_text(counters, counters_room, options%counters)
    call lend_text(path, path_room, options%path)
    call lend_text(file, file_room, options%file)
    call lend_text(keys, keys_room, options%keys)
    if (present(period)) options%period = period
    if (present(frequency)) options%frequency = frequency
    if (present(ring_size)) options%ring_size = ring_size
    if (present(bucket_size)) options%bucket_size = bucket_size
    if (present(bins_start)) options%bins_start = bins_start
    if (present(bin_size)) options%bin_size = bin_size
    if (present(bin_count)) options%bin_count = bin_count
    if (present(callback)) then
      allocate (sampler%callback)
      sampler%callback%take => callback
      options%callback = c_funloc(pass_on_samples)
      options%context = c_loc(sampler%callback)
    end if
    code = c_sampler_create(whom, options, sampler%handle)
    if (code /= ADDRTOP_OK .and. present(callback)) deallocate (sampler%callback)
    call conclude(code, status)
  end subroutine

  recursive subroutine addrtop_sampler_destroy(sampler, status)
    type(addrtop_sampler), intent(inout) :: sampler
    integer, intent(out), optional :: status
    integer(c_int32_t) :: code
    code = c_sampler_destroy(sampler%handle)
    ! A call from the sampler's own callback is refused, and leaves it alive.
    if (code /= ADDRTOP_ERROR_ORDER) then
      sampler%handle = c_null_ptr
      if (associated(sampler%callback)) deallocate (sampler%callback)
    end if
    call conclude(code, status)
  end subroutine

  recursive subroutine addrtop_sampler_describe(sampler, description, status)
    type(addrtop_sampler), intent(in) :: sampler
    type(addrtop_sampler_description), intent(out) :: description
    integer, intent(out), optional :: status
    description%size = int(c_sizeof(description), c_int32_t)
    call conclude(c_sampler_describe(sampler%handle, description), status)
  end subroutine

  recursive subroutine addrtop_sampler_start(sampler, status)
    type(addrtop_sampler), intent(in) :: sampler
    integer, intent(out), optional :: status
    call conclude(c_sampler_start(sampler%handle), status)
  end subroutine

  recursive subroutine addrtop_sampler_pause(sampler, status)
    type(addrtop_sampler), intent(in) :: sampler
    integer, intent(out), optional :: status
    call conclude(c_sampler_pause(sampler%handle), status)
  end subroutine

  recursive subroutine addrtop_sampler_stop(sampler, status)
    type(addrtop_sampler), intent(in) :: sampler
    integer, intent(out), optional :: status
    call conclude(c_sampler_stop(sampler%handle), status)
  end subroutine

  recursive subroutine addrtop_sampler_finish(sampler, status)
    type(addrtop_sampler), intent(in) :: sampler
    integer, intent(out), optional :: status
    call conclude(c_sampler_finish(sampler%handle), status)
  end subroutine

  recursive subroutine addrtop_sampler_totals(sampler, totals, status)
    type(addrtop_sampler), intent(in) :: sampler
    type(addrtop_totals), intent(out) :: totals
    integer, intent(out), optional :: status
    totals%size = int(c_sizeof(totals), c_int32_t)
    call conclude(c_sampler_totals(sampler%handle, totals), status)
  end subroutine

  ! `words` expire with the sample.
  recursive subroutine addrtop_sample_words(sample, kind, words, status)
    type(addrtop_sample), intent(in), target :: sample
    integer, intent(in) :: kind
    integer(c_int64_t), pointer, intent(out) :: words(:)
    integer, intent(out), optional :: status
    integer(c_int64_t), target, save :: no_words(0)
    type(c_ptr) :: first
    integer(c_size_t) :: count
    first = c_null_ptr
    count = 0
    call conclude(c_sample_words(sample, int(kind, c_int32_t), first, count), status)
    words => no_words
    if (count > 0) call c_f_pointer(first, words, [count])
  end subroutine

  ! Results.

  recursive subroutine addrtop_result_create(sampler, found, status)
    type(addrtop_sampler), intent(in) :: sampler
    type(addrtop_result), intent(out) :: found
    integer, intent(out), optional :: status
    call conclude(c_result_create(sampler%handle, found%handle), status)
  end subroutine

  recursive subroutine addrtop_result_destroy(found, status)
    type(addrtop_result), intent(inout) :: found
    integer, intent(out), optional :: status
    call conclude(c_result_destroy(found%handle), status)
    found%handle = c_null_ptr
  end subroutine

  recursive subroutine addrtop_result_totals(found, totals, status)
    type(addrtop_result), intent(in) :: found
    type(addrtop_totals), intent(out) :: totals
    integer, intent(out), optional :: status
    totals%size = int(c_sizeof(totals), c_int32_t)
    call conclude(c_result_totals(found%handle, totals), status)
  end subroutine

  recursive subroutine addrtop_result_accesses(found, accesses, status)
    type(addrtop_result), intent(in) :: found
    type(addrtop_accesses), allocatable, intent(out) :: accesses(:)
    integer, intent(out), optional :: status
    type(addrtop_accesses) :: blank(1)
    integer(c_size_t) :: count
    integer(c_int32_t) :: code
    blank%size = int(c_sizeof(blank(1)), c_int32_t)
    count = 0
    code = c_result_accesses(found%handle, blank, 0_c_size_t, count)
    allocate (accesses(count), source=blank(1))
    if (count > 0) &
      code = c_result_accesses(found%handle, accesses, size(accesses, kind=c_size_t), count)
    call conclude(code, status)
  end subroutine

  recursive subroutine addrtop_result_rows(found, rows, status)
    type(addrtop_result), intent(in) :: found
    type(addrtop_row), allocatable, intent(out) :: rows(:)
    integer, intent(out), optional :: status
    type(addrtop_row) :: blank(1)
    integer(c_size_t) :: count
    integer(c_int32_t) :: code
    blank%size = int(c_sizeof(blank(1)), c_int32_t)
    count = 0
    code = c_result_rows(found%handle, blank, 0_c_size_t, count)
    allocate (rows(count), source=blank(1))
    if (count > 0) code = c_result_rows(found%handle, rows, size(rows, kind=c_size_t), count)
    call conclude(code, status)
  end subroutine

  recursive subroutine addrtop_result_key(found, row, name, key, status)
    type(addrtop_result), intent(in) :: found
    integer, intent(in) :: row
    character(len=*), intent(in) :: name
    type(addrtop_key), intent(out) :: key
    integer, intent(out), optional :: status
    key%size = int(c_sizeof(key), c_int32_t)
    call conclude(c_result_key(found%handle, int(row - 1, c_size_t), trim(name) // c_null_char, &
                               key), status)
  end subroutine

  ! `event` is as in a sample, so the first one is 0, which is the default.
  recursive subroutine addrtop_result_bins(found, bins, event, status)
    type(addrtop_result), intent(in) :: found
    integer(c_int64_t), allocatable, intent(out) :: bins(:)
    integer, intent(in), optional :: event
    integer, intent(out), optional :: status
    integer(c_int64_t) :: blank(1)
    integer(c_size_t) :: count
    integer(c_int32_t) :: code
    count = 0
    code = c_result_bins(found%handle, or_zero(event), blank, 0_c_size_t, count)
    allocate (bins(count))
    if (count > 0) &
      code = c_result_bins(found%handle, or_zero(event), bins, size(bins, kind=c_size_t), count)
    call conclude(code, status)
  end subroutine

  recursive subroutine addrtop_result_text(found, text, status)
    type(addrtop_result), intent(in) :: found
    character(len=:), allocatable, intent(out) :: text
    integer, intent(out), optional :: status
    type(c_ptr) :: string
    string = c_null_ptr
    call conclude(c_result_text(found%handle, string), status)
    text = addrtop_text(string)
  end subroutine

  ! Marks.

  ! A mark's name for C, which costs no allocation. The library keeps fewer bytes than these.
  pure recursive function mark_name(name)
    character(len=*), intent(in) :: name
    character(len=80, kind=c_char) :: mark_name
    integer :: length
    length = min(len_trim(name), len(mark_name) - 1)
    mark_name = name(:length)
    mark_name(length + 1:length + 1) = c_null_char
  end function

  recursive subroutine addrtop_region_begin(name, flags, status)
    character(len=*), intent(in) :: name
    integer, intent(in), optional :: flags
    integer, intent(out), optional :: status
    call conclude(c_region_begin(mark_name(name), or_zero(flags)), status)
  end subroutine

  recursive subroutine addrtop_region_end(flags, status)
    integer, intent(in), optional :: flags
    integer, intent(out), optional :: status
    call conclude(c_region_end(or_zero(flags)), status)
  end subroutine

  ! A text argument of a bind(C) procedure draws a false warning from gfortran 12, so a range's name
  ! comes without a type. An array in its place gives an empty name, which the library refuses.
  recursive function described_name(name, length)
    type(*), intent(in), target :: name(..)
    integer(c_size_t), intent(in) :: length
    character(len=80, kind=c_char) :: described_name
    character(kind=c_char), pointer :: letters(:)
    described_name = mark_name("")
    if (rank(name) /= 0 .or. length == 0) return
    call c_f_pointer(c_loc(name), letters, [length])
    described_name = mark_name(transfer(letters, repeat(" ", length)))
  end function

  ! `data` is a scalar or a contiguous array. An empty one, as of a rank without cells, names nothing.
  ! Without bind(C), gfortran hides the gaps of a component such as p%x, or passes a copy of it.
  recursive subroutine addrtop_range_begin(data, name, status) bind(C, name="")
    type(*), intent(in), target :: data(..), name(..)
    integer(c_int), intent(out), optional :: status
    integer(c_size_t) :: words(3), name_words(3), bytes
    type(c_ptr) :: start
    logical :: is_polymorphic
    call c_copy_descriptor(words, data, c_sizeof(words))
    call c_copy_descriptor(name_words, name, c_sizeof(name_words))
    bytes = size(data, kind=c_size_t) * words(2)
    if (bytes == 0) then
      if (present(status)) status = 0
      return
    end if
    ! For a polymorphic variable gfortran passes its own bookkeeping, with the type -1.
    is_polymorphic = shifta(words(3), 48) == -1
    ! The library refuses a null start.
    start = c_null_ptr
    if (is_contiguous(data) .and. .not. is_polymorphic) start = c_loc(data)
    if (.not. (c_associated(start) .or. present(status))) &
      error stop "addrtop: a range has gaps or is polymorphic; name a whole array or a contiguous section"
    call conclude(c_range_begin(start, bytes, described_name(name, name_words(2))), status)
  end subroutine

  recursive subroutine addrtop_range_end(data, status) bind(C, name="")
    type(*), intent(in), target :: data(..)
    integer(c_int), intent(out), optional :: status
    type(c_ptr) :: start
    if (present(status)) status = 0
    if (size(data, kind=c_size_t) == 0) return
    start = c_null_ptr
    if (is_contiguous(data)) start = c_loc(data)
    call conclude(c_range_end(start), status)
  end subroutine

end module
