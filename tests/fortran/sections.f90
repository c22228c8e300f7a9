! mpi_f08's array sections. Each result is held against what Fortran's own assignment gives.
program sections
  use checks
  use mpi_f08
  implicit none
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  integer, parameter :: n = 6
  integer, asynchronous :: mine(n, n, n), got(n, n, n)
  integer :: pattern(n, n, n), expected(n, n, n), left, right, i
  call MPI_Init()
  call MPI_Comm_rank(world, rank)
  call MPI_Comm_size(world, ranks)
  left = modulo(rank - 1, ranks)
  right = modulo(rank + 1, ranks)
  pattern = reshape([(10 * i, i=1, n**3)], shape(pattern))
  mine = pattern + rank
  got = 0
  expected = 0
  call test_every_count()
  call test_collectives()
  call test_persistent()
  call test_partitioned()
  call test_window()
  call test_components()
  call test_optimizer()
  call test_refusals()
  call MPI_Finalize()
  call report_pass()

contains

  subroutine compare(what)
    character(len=*), intent(in) :: what
    call check(all(got == expected), what)
    got = 0
    expected = 0
  end subroutine

  subroutine test_every_count()
    type(MPI_Request) :: request
    type(MPI_Status) :: status
    integer :: count, received, flat(36)
    do count = 0, size(flat)
      call MPI_Irecv(got(2:4, n:1:-2, 2:5), size(flat), MPI_INTEGER, left, 0, world, request)
      call MPI_Send(mine(::3, :, 1::2), count, MPI_INTEGER, right, 0, world)
      call MPI_Wait(request, status)
      call MPI_Get_count(status, MPI_INTEGER, received)
      call check(received == count, 'the count of a section')
      flat = reshape(pattern(::3, :, 1::2), shape(flat)) + left
      flat(count + 1:) = 0
      expected(2:4, n:1:-2, 2:5) = reshape(flat, [3, 3, 4])
      call compare('a part of a section')
    end do
    call MPI_Sendrecv(mine([5, 1, 2], 1, 1), 3, MPI_INTEGER, right, 0, got(1, 1, :), 3, MPI_INTEGER, left, 0, &
                      world, MPI_STATUS_IGNORE)
    expected(1, 1, :3) = pattern([5, 1, 2], 1, 1) + left
    call compare('vector subscripts')
  end subroutine

  subroutine test_collectives()
    type(MPI_Request) :: requests(2)
    integer :: position
    logical :: is_done
    call MPI_Allreduce(mine(1, :, ::2), got(::2, 2, :), 18, MPI_INTEGER, MPI_MIN, world)
    expected(::2, 2, :) = reshape(pattern(1, :, ::2), [3, n])
    call compare('a reduction')
    call MPI_Iallreduce(mine(2:3, 1, :), got(1, 3:4, :), 2 * n, MPI_INTEGER, MPI_MIN, world, requests(1))
    call MPI_Iallgather(mine(1, 1, ::3), 2, MPI_INTEGER, got(2::4, 1, :), 2, MPI_INTEGER, world, requests(2))
    call MPI_Waitany(2, requests, position, MPI_STATUS_IGNORE)
    is_done = .false.
    do while (.not. is_done)
      call MPI_Request_get_status(requests(3 - position), is_done, MPI_STATUS_IGNORE)
    end do
    expected(1, 3:4, :) = pattern(2:3, 1, :)
    expected(2::4, 1, :ranks) = reshape([(pattern(1, 1, ::3) + i, i=0, ranks - 1)], [2, ranks])
    call compare('nonblocking collectives')
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call compare('a result is delivered once')
  end subroutine

  subroutine test_persistent()
    type(MPI_Request) :: requests(1)
    integer :: round
    call MPI_Allreduce_init(MPI_IN_PLACE, got(3, :, 1), n, MPI_INTEGER, MPI_SUM, world, MPI_INFO_NULL, &
                            requests(1))
    do round = 1, 3
      got(3, :, 1) = round * pattern(:, 1, 1)
      expected = got * ranks
      if (round == 2) call MPI_Startall(1, requests)
      if (round /= 2) call MPI_Start(requests(1))
      call MPI_Wait(requests(1), MPI_STATUS_IGNORE)
      call compare('a persistent collective')
    end do
    call MPI_Request_free(requests(1))
    call compare('an inactive request writes nothing')
  end subroutine

  subroutine test_partitioned()
    type(MPI_Request) :: requests(2)
    integer(MPI_COUNT_KIND), parameter :: count = 3
    call MPI_Psend_init(mine(2, :, 1), 2, count, MPI_INTEGER, right, 0, world, MPI_INFO_NULL, requests(1))
    call MPI_Precv_init(got(1, 1, :), 2, count, MPI_INTEGER, left, 0, world, MPI_INFO_NULL, requests(2))
    call MPI_Startall(2, requests)
    call MPI_Pready_range(0, 1, requests(1))
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
    expected(1, 1, :) = pattern(2, :, 1) + left
    call compare('partitions')
  end subroutine

  subroutine test_window()
    type(MPI_Win) :: win
    integer, asynchronous :: cells(n)
    cells = 1
    call MPI_Win_create(cells, 4_MPI_ADDRESS_KIND * n, 4, MPI_INFO_NULL, world, win)
    call MPI_Win_fence(0, win)
    call MPI_Get_accumulate(mine(1, :, 2), n, MPI_INTEGER, got(4, 4, :), n, MPI_INTEGER, right, &
                            0_MPI_ADDRESS_KIND, n, MPI_INTEGER, MPI_SUM, win)
    call MPI_Win_fence(0, win)
    call MPI_Win_free(win)
    call check(all(cells == pattern(1, :, 2) + left + 1), 'an accumulated section')
    expected(4, 4, :) = 1
    call compare('a fetched section')
  end subroutine

  subroutine test_components()
    type :: particle
      integer :: label
      double precision :: mass
    end type
    type(particle), asynchronous :: particles(n)
    type(MPI_Request) :: request
    particles = particle(0, 1)
    call MPI_Irecv(particles%label, n, MPI_INTEGER, left, 0, world, request)
    call MPI_Barrier(world)
    call MPI_Send(mine(:, 1, 1), n, MPI_INTEGER, right, 0, world)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_Allreduce(MPI_IN_PLACE, particles(::2)%mass, n / 2, MPI_DOUBLE_PRECISION, MPI_SUM, world)
    call check(all(particles%label == pattern(:, 1, 1) + left), 'components, without blocking')
    call check(all(nint(particles%mass) == [(ranks, 1, i=1, n / 2)]), 'components')
  end subroutine

  ! The compiler must not drop the stores or hoist the load, although no call in the loop names the variables.
  subroutine test_optimizer()
    type(MPI_Request) :: requests(2)
    integer, asynchronous :: sent, received
    integer :: round, total
    call MPI_Send_init(sent, 1, MPI_INTEGER, right, 0, world, requests(1))
    call MPI_Recv_init(received, 1, MPI_INTEGER, left, 0, world, requests(2))
    total = 0
    received = 0
    do round = 1, 4
      sent = round
      call MPI_Startall(2, requests)
      call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE)
      total = total + received
    end do
    call check(total == 10, 'asynchronous variables')
    call MPI_Request_free(requests(1))
    call MPI_Request_free(requests(2))
  end subroutine

  subroutine expect(code, class, words)
    integer, intent(in) :: code, class
    character(len=*), intent(in) :: words
    character(len=MPI_MAX_ERROR_STRING) :: text
    integer :: actual, length
    call MPI_Error_class(code, actual)
    call MPI_Error_string(code, text, length)
    call check(actual == class .and. index(text, words) > 0, words)
  end subroutine

  subroutine test_refusals()
    type(MPI_Request) :: request
    type(MPI_Win) :: win
    integer :: code
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN)
    call MPI_Send(mine(1, :, 1), n + 1, MPI_INTEGER, right, 0, world, code)
    call expect(code, MPI_ERR_COUNT, 'MPI_Send: count exceeds')
    call MPI_Isend(mine(1, :, 1), 1, MPI_2INTEGER, right, 0, world, request, code)
    call expect(code, MPI_ERR_TYPE, 'MPI_Isend: an element of the datatype')
    call MPI_Win_create(got(1, :, 1), 4_MPI_ADDRESS_KIND, 4, MPI_INFO_NULL, world, win, code)
    call expect(code, MPI_ERR_BUFFER, 'MPI_Win_create: this call cannot')
    call MPI_Precv_init(got(:2, :, 1), 1, 1_MPI_COUNT_KIND, MPI_INTEGER, left, 0, world, MPI_INFO_NULL, &
                        request, code)
    call expect(code, MPI_ERR_BUFFER, 'MPI_Precv_init: this call cannot')
  end subroutine
end program
