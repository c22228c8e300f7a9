! A library for dlopen that uses every sentinel. One that is taken for data gives a wrong result, or is written to.
#if defined USE_F08
#define INTERFACE use mpi_f08
#define HANDLE(kind) type(kind)
#elif defined USE_MODULE
#define INTERFACE use mpi
#define HANDLE(kind) integer
#else
#define INTERFACE include 'mpif.h'
#define HANDLE(kind) integer
#endif

subroutine initialize() bind(C)
  INTERFACE
  integer :: error
  call MPI_Init(error)
end subroutine

subroutine finalize() bind(C)
  INTERFACE
  integer :: error
  call MPI_Finalize(error)
end subroutine

integer(8) function status_ignore() bind(C)
  INTERFACE
  status_ignore = loc(MPI_STATUS_IGNORE)
end function

! Prints the name of each sentinel that was not recognised. The program ./child fails if it gets an argument.
subroutine use_sentinels() bind(C)
  INTERFACE
  integer :: error, ranks
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN, error)
  call use_buffers()
  call use_statuses()
  call use_weights()
  call use_spawning()
  flush(6)

contains

  subroutine expect(condition, sentinel)
    logical, intent(in) :: condition
    character(len=*), intent(in) :: sentinel
    if (.not. condition) print '(a)', sentinel
  end subroutine

  subroutine use_buffers()
    integer, volatile :: total, copy
    integer(MPI_ADDRESS_KIND) :: address(1)
    HANDLE(MPI_Datatype) :: absolute
    total = 7
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, error)
    call expect(total == 7 * ranks, 'MPI_IN_PLACE')
    call MPI_Get_address(MPI_BOTTOM, address(1), error)
    call expect(address(1) == 0, 'MPI_BOTTOM')
    if (address(1) == 0) then
      call MPI_Get_address(total, address(1), error)
      call MPI_Type_create_hindexed(1, [1], address, MPI_INTEGER, absolute, error)
      call MPI_Type_commit(absolute, error)
      call MPI_Gather(MPI_BOTTOM, 1, absolute, copy, 1, MPI_INTEGER, 0, MPI_COMM_SELF, error)
      call expect(copy == total, 'MPI_BOTTOM')
    end if
#ifdef HAS_AUTOMATIC
    block
      use, intrinsic :: iso_c_binding
      type(c_ptr) :: buffer
      integer :: bytes
      call MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0, error)
      call MPI_Bsend(total, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, error)
      call expect(error == MPI_SUCCESS, 'MPI_BUFFER_AUTOMATIC')
      if (error == MPI_SUCCESS) call MPI_Recv(copy, 1, MPI_INTEGER, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE, error)
      call MPI_Buffer_detach(buffer, bytes, error)
    end block
#endif
  end subroutine

  subroutine use_statuses()
    integer, parameter :: tag = 4321
    integer :: word
    HANDLE(MPI_Request) :: requests(1)
    call MPI_Sendrecv_replace(word, 1, MPI_INTEGER, 0, tag, 0, tag, MPI_COMM_SELF, MPI_STATUS_IGNORE, error)
    call expect(all(transfer(MPI_STATUS_IGNORE, [0]) /= tag), 'MPI_STATUS_IGNORE')
    call MPI_Irecv(word, 1, MPI_INTEGER, 0, tag, MPI_COMM_SELF, requests(1), error)
    call MPI_Send(ranks, 1, MPI_INTEGER, 0, tag, MPI_COMM_SELF, error)
    call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, error)
    call expect(all(transfer(MPI_STATUSES_IGNORE, [0]) /= tag), 'MPI_STATUSES_IGNORE')
  end subroutine

  subroutine use_weights()
    integer :: sources, destinations
    logical :: is_weighted
    HANDLE(MPI_Comm) :: graph
    call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 1, [0], MPI_UNWEIGHTED, 1, [0], MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., graph, error)
    call MPI_Dist_graph_neighbors_count(graph, sources, destinations, is_weighted, error)
    call expect(.not. is_weighted, 'MPI_UNWEIGHTED')
    ! An edge needs a weight, so this fails.
    call MPI_Dist_graph_create_adjacent(MPI_COMM_SELF, 1, [0], MPI_WEIGHTS_EMPTY, 1, [0], MPI_WEIGHTS_EMPTY, &
                                        MPI_INFO_NULL, .false., graph, error)
    call expect(error /= MPI_SUCCESS, 'MPI_WEIGHTS_EMPTY')
  end subroutine

  subroutine use_spawning()
    integer :: codes(1)
    HANDLE(MPI_Comm) :: child
    MPI_ERRCODES_IGNORE = 77
    call MPI_Comm_spawn('./child', [' '], 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, child, MPI_ERRCODES_IGNORE, error)
    call expect(error == MPI_SUCCESS .and. all(MPI_ERRCODES_IGNORE == 77), 'MPI_ERRCODES_IGNORE')
    call MPI_Comm_disconnect(child, error)
    call MPI_Comm_spawn('./child', MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, child, codes, error)
    call expect(error == MPI_SUCCESS, 'MPI_ARGV_NULL')
    if (error == MPI_SUCCESS) call MPI_Comm_disconnect(child, error)
    call MPI_Comm_spawn_multiple(1, ['./child'], MPI_ARGVS_NULL, [1], [MPI_INFO_NULL], 0, MPI_COMM_SELF, child, &
                                 codes, error)
    call expect(error == MPI_SUCCESS, 'MPI_ARGVS_NULL')
    if (error == MPI_SUCCESS) call MPI_Comm_disconnect(child, error)
  end subroutine
end subroutine
