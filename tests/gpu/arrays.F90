! Arrays in device memory, through mpif.h, the mpi module or, with their sections, mpi_f08.
program arrays
  use, intrinsic :: iso_c_binding
  use checks
#if defined(USE_F08)
  use mpi_f08
#elif defined(USE_MODULE)
  use mpi
#endif
  implicit none
#if !defined(USE_F08) && !defined(USE_MODULE)
  include 'mpif.h'
#endif
  interface
    integer(c_int) function cuInit(flags) bind(C, name='cuInit')
      import
      integer(c_int), value :: flags
    end function
    integer(c_int) function retain(context, device) bind(C, name='cuDevicePrimaryCtxRetain')
      import
      type(c_ptr) :: context
      integer(c_int), value :: device
    end function
    integer(c_int) function set_current(context) bind(C, name='cuCtxSetCurrent')
      import
      type(c_ptr), value :: context
    end function
    integer(c_int) function device_allocate(memory, bytes) bind(C, name='cuMemAlloc_v2')
      import
      type(c_ptr) :: memory
      integer(c_size_t), value :: bytes
    end function
    integer(c_int) function start_copy(to, from, bytes, stream) bind(C, name='cuMemcpyAsync')
      import
      type(c_ptr), value :: to, from, stream
      integer(c_size_t), value :: bytes
    end function
    integer(c_int) function synchronize() bind(C, name='cuCtxSynchronize')
      import
    end function
  end interface
  integer, parameter :: n = 6
  integer, target :: own(n, n), host(n, n), expected(n, n)
  integer, pointer, contiguous, asynchronous :: a(:, :), b(:, :)
  type(c_ptr) :: context, memory(2)
  integer :: error, i, other, position

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  other = 1 - rank
  call check(cuInit(0) == 0, 'cuInit')
  call check(retain(context, 0) == 0, 'retain')
  call check(set_current(context) == 0, 'set_current')
  do i = 1, 2
    call check(device_allocate(memory(i), c_sizeof(host)) == 0, 'device_allocate')
  end do
  call c_f_pointer(memory(1), a, [n, n])
  call c_f_pointer(memory(2), b, [n, n])
  own = values(rank)
  call copy(memory(1), c_loc(own))

  call MPI_Sendrecv(a, n * n, MPI_INTEGER, other, 0, b, n * n, MPI_INTEGER, other, 0, MPI_COMM_WORLD, &
                    MPI_STATUS_IGNORE, error)
  expected = values(other)
  call verify('a message')
  call MPI_Allreduce(a, b, n * n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
  expected = values(0) + values(1)
  call verify('a reduction')
  position = 0
  call MPI_Pack(a, n, MPI_INTEGER, b, 4 * n, position, MPI_COMM_WORLD, error)
  expected(:, 1) = own(:, 1)
  call verify('packing')
#ifdef USE_F08
  call use_sections()
#endif
  call MPI_Finalize(error)
  call report_pass()

contains

  function values(seed)
    integer, intent(in) :: seed
    integer :: values(n, n), k
    values = reshape([(100 * seed + k, k = 1, n * n)], [n, n])
  end function

  subroutine copy(to, from)
    type(c_ptr), value :: to, from
    call check(start_copy(to, from, c_sizeof(host), c_null_ptr) == 0, 'start_copy')
    call check(synchronize() == 0, 'synchronize')
  end subroutine

  subroutine verify(what)
    character(len=*), intent(in) :: what
    call copy(c_loc(host), memory(2))
    call check(all(host == expected), what)
  end subroutine

#ifdef USE_F08
  subroutine use_sections()
    type(MPI_Request) :: request
    integer :: theirs(n, n), turn
    theirs = values(other)
    call MPI_Sendrecv(a(2, :), n, MPI_INTEGER, other, 0, b(n:1:-1, 3), n, MPI_INTEGER, other, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    expected(n:1:-1, 3) = theirs(2, :)
    call verify('sections in place')
    call MPI_Allreduce(a(1:3, 1:n:2), b(n:1:-2, 2:4), 9, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
    expected(n:1:-2, 2:4) = own(1:3, 1:n:2) + theirs(1:3, 1:n:2)
    call verify('copied sections')
    call MPI_Iallreduce(a(4, :), b(1, :), n, MPI_INTEGER, MPI_MAX, MPI_COMM_WORLD, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    expected(1, :) = max(own(4, :), theirs(4, :))
    call verify('copies that a request holds')
    call MPI_Allreduce_init(MPI_IN_PLACE, b(1, :), n, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, request)
    do turn = 1, 2
      call MPI_Start(request)
      call MPI_Wait(request, MPI_STATUS_IGNORE)
      expected(1, :) = 2 * expected(1, :)
      call verify('copies that a persistent request holds')
    end do
    call MPI_Request_free(request)
    host = own
    call MPI_Reduce_local(host(3, :), b(2, :), n, MPI_INTEGER, MPI_SUM)
    expected(2, :) = expected(2, :) + own(3, :)
    call verify('a section on the host')
  end subroutine
#endif
end program
