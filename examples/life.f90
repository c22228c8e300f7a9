! Conway's Game of Life on a torus, split into bands of rows. A glider crosses it, and must come home.
!
! A row of a Fortran array has gaps between its elements. mpi_f08 sends and receives it in place.
!
!     mpifort examples/life.f90 -o life && mpiexec -n 4 ./life
program life
  use mpi_f08
  implicit none
  integer, parameter :: rows = 8
  integer, allocatable, asynchronous :: cells(:, :)
  integer, allocatable :: start(:, :)
  type(MPI_Comm) :: ring
  integer :: rank, ranks, above, below, width, step
  logical :: is_home

  call MPI_Init()
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call MPI_Cart_create(MPI_COMM_WORLD, 1, [ranks], periods=[.true.], reorder=.true., comm_cart=ring)
  call MPI_Comm_rank(ring, rank)
  call MPI_Cart_shift(ring, 0, 1, above, below)

  width = rows * ranks
  allocate (cells(0:rows + 1, width), source=0)
  if (rank == 0) cells(1:3, 1:3) = reshape([0, 0, 1, 1, 0, 1, 0, 1, 1], [3, 3])
  allocate (start, source=cells(1:rows, :))

  ! A glider moves one cell along the diagonal in four steps.
  do step = 1, 4 * width
    call exchange_edges()
    call advance()
  end do

  is_home = all(cells(1:rows, :) == start)
  call MPI_Allreduce(MPI_IN_PLACE, is_home, 1, MPI_LOGICAL, MPI_LAND, ring)
  call MPI_Finalize()
  if (.not. is_home) error stop 'the glider is lost'
  if (rank == 0) print '(a, i0, a)', 'The glider is home after ', 4 * width, ' steps.'

contains

  subroutine exchange_edges()
    type(MPI_Request) :: requests(4)
    call MPI_Irecv(cells(0, :), width, MPI_INTEGER, above, 0, ring, requests(1))
    call MPI_Irecv(cells(rows + 1, :), width, MPI_INTEGER, below, 1, ring, requests(2))
    call MPI_Isend(cells(rows, :), width, MPI_INTEGER, below, 0, ring, requests(3))
    call MPI_Isend(cells(1, :), width, MPI_INTEGER, above, 1, ring, requests(4))
    call MPI_Waitall(size(requests), requests, MPI_STATUSES_IGNORE)
  end subroutine

  subroutine advance()
    integer :: around(rows, width)
    around = cells(0:rows - 1, :) + cells(1:rows, :) + cells(2:rows + 1, :)
    around = cshift(around, -1, 2) + around + cshift(around, 1, 2) - cells(1:rows, :)
    cells(1:rows, :) = merge(1, 0, around == 3 .or. (around == 2 .and. cells(1:rows, :) == 1))
  end subroutine
end program
