! mpif.h, or with USE_MODULE the mpi module: ours, MPICH's or Open MPI's.
module classic_cases
  use checks
#ifdef USE_MODULE
  use mpi
#endif
  implicit none
#ifndef USE_MODULE
  include 'mpif.h'
#endif
  integer, parameter :: world = MPI_COMM_WORLD, address = MPI_ADDRESS_KIND
  integer(address), parameter :: big = 2_address**40
  integer :: error, seen(2)
  integer(address) :: deleted

contains

  subroutine test_sentinels()
    integer, volatile :: cell
    integer :: total, datatype, graph, sources, destinations, requests(2), none(1)
    integer(address) :: location(1)
    logical :: is_weighted
    total = rank
    call MPI_Allreduce(MPI_IN_PLACE, total, 1, MPI_INTEGER, MPI_MAX, world, error)
    call check(total == ranks - 1, 'MPI_IN_PLACE')
    cell = rank
    call MPI_Get_address(cell, location(1), error)
    call MPI_Type_create_hindexed(1, [1], location, MPI_INTEGER, datatype, error)
    call MPI_Type_commit(datatype, error)
    call MPI_Bcast(MPI_BOTTOM, 1, datatype, ranks - 1, world, error)
    call MPI_Type_free(datatype, error)
    call check(cell == ranks - 1 .and. datatype == MPI_DATATYPE_NULL, 'MPI_BOTTOM')
    call MPI_Irecv(cell, 1, MPI_INTEGER, rank, 9, world, requests(1), error)
    call MPI_Isend(total, 1, MPI_INTEGER, rank, 9, world, requests(2), error)
    call MPI_Probe(MPI_PROC_NULL, 9, world, MPI_STATUS_IGNORE, error)
    call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
    call check(all(MPI_STATUS_IGNORE == 0) .and. all(MPI_STATUSES_IGNORE == 0), 'ignored statuses')
    call MPI_Dist_graph_create_adjacent(world, 0, none, MPI_UNWEIGHTED, 0, none, MPI_UNWEIGHTED, &
                                        MPI_INFO_NULL, .false., graph, error)
    call MPI_Dist_graph_neighbors_count(graph, sources, destinations, is_weighted, error)
    call check(.not. is_weighted, 'MPI_UNWEIGHTED')
    call MPI_Comm_free(graph, error)
  end subroutine

  subroutine test_requests()
    integer, volatile :: got(3)
    integer :: requests(2), statuses(MPI_STATUS_SIZE, 2), indices(2), count, position
    requests = MPI_REQUEST_NULL
    call MPI_Irecv(got, 3, MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, world, requests(2), error)
    call MPI_Send([4, 5], 2, MPI_INTEGER, rank, 7, world, error)
    call MPI_Waitsome(2, requests, count, indices, statuses, error)
    call check(count == 1 .and. indices(1) == 2 .and. all(got(:2) == [4, 5]), 'indices count from one')
    call MPI_Get_count(statuses(:, 1), MPI_INTEGER, count, error)
    call check(count == 2 .and. statuses(MPI_SOURCE, 1) == rank .and. statuses(MPI_TAG, 1) == 7, 'status')
    call MPI_Waitany(2, requests, position, MPI_STATUS_IGNORE, error)
    call check(position == MPI_UNDEFINED, 'no index')
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN, error)
    call MPI_Irecv(got, 1, MPI_INTEGER, rank, 7, world, requests(2), error)
    call MPI_Send([4, 5], 2, MPI_INTEGER, rank, 7, world, error)
    call MPI_Waitany(2, requests, position, MPI_STATUS_IGNORE, error)
    call check(error == MPI_ERR_TRUNCATE .and. position == 2, 'the index of a failed request')
    call MPI_Comm_set_errhandler(world, MPI_ERRORS_ARE_FATAL, error)
  end subroutine

  subroutine test_arrays()
    integer :: i, ring, extents(1), place(1), cells(ranks)
    logical :: periods(1)
    call MPI_Cart_create(world, 1, [ranks], [.true.], .false., ring, error)
    call MPI_Cart_get(ring, 1, extents, periods, place, error)
    call check(periods(1) .and. place(1) == rank, 'logicals')
    cells = rank
    call MPI_Alltoallw(MPI_IN_PLACE, extents, extents, extents, cells, [(1, i=1, ranks)], &
                       [(4 * i, i=0, ranks - 1)], [(MPI_INTEGER, i=1, ranks)], ring, error)
    call check(all(cells == [(i, i=0, ranks - 1)]), 'arrays of datatypes')
    call MPI_Comm_free(ring, error)
  end subroutine

  subroutine test_strings()
    character(len=MPI_MAX_OBJECT_NAME) :: name
    character(len=8) :: text
    integer :: info, length
    logical :: is_there
    call MPI_Comm_set_name(MPI_COMM_SELF, ' alone  ', error)
    call MPI_Comm_get_name(MPI_COMM_SELF, name, length, error)
    call check(name == ' alone' .and. length == 6, 'a name keeps its indent')
    call MPI_Info_create(info, error)
    call MPI_Info_set(info, '  key ', ' a value  ', error)
    text = 'xxxxxxxx'
    length = len(text)
    call MPI_Info_get_string(info, 'other', length, text, is_there, error)
    call check(.not. is_there .and. text == 'xxxxxxxx' .and. length == 8, 'an absent key')
    length = 3
    call MPI_Info_get_string(info, 'key', length, text, is_there, error)
    call check(is_there .and. text == 'a v' .and. length == 7, 'a cut value')
    call MPI_Info_get_nthkey(info, 0, text, error)
    call check(text == 'key', 'a trimmed key')
    call MPI_Info_free(info, error)
  end subroutine

  subroutine add_state(comm, keyval, state, original, copy, is_copied, code)
    integer :: comm, keyval, code
    integer(address) :: state, original, copy
    logical :: is_copied
    copy = original + state
    is_copied = comm == world .and. keyval /= MPI_KEYVAL_INVALID
    code = MPI_SUCCESS
  end subroutine

  subroutine note_deletion(comm, keyval, attribute, state, code)
    integer :: comm, keyval, code
    integer(address) :: attribute, state
    seen = [comm, keyval]
    deleted = attribute - state
    code = MPI_SUCCESS
  end subroutine

  subroutine test_attributes()
    integer :: keyval, old_keyval, copy, handle, narrow
    integer(address) :: wide
    logical :: is_there
    call MPI_Comm_get_attr(world, MPI_TAG_UB, wide, is_there, error)
    call check(is_there .and. wide == huge(0), 'a predefined attribute')
    call MPI_Comm_create_keyval(add_state, note_deletion, keyval, big, error)
    call MPI_Keyval_create(MPI_DUP_FN, MPI_NULL_DELETE_FN, old_keyval, 0, error)
    call MPI_Comm_set_attr(world, keyval, big + 1, error)
    call MPI_Attr_put(world, old_keyval, -5, error)
    call MPI_Comm_dup(world, copy, error)
    call MPI_Comm_get_attr(copy, keyval, wide, is_there, error)
    call check(is_there .and. wide == 2 * big + 1, 'a copied attribute')
    call MPI_Comm_get_attr(copy, old_keyval, wide, is_there, error)
    call MPI_Attr_get(world, keyval, narrow, is_there, error)
    call check(wide == -5 .and. narrow == 1, 'attributes of the other width')
    handle = copy
    call MPI_Comm_free(copy, error)
    call check(all(seen == [handle, keyval]) .and. deleted == big + 1, 'a deleted attribute')
  end subroutine

  subroutine add(operands, totals, count, datatype)
    integer :: count, datatype, operands(count), totals(count)
    if (datatype == MPI_INTEGER) totals = totals + operands
  end subroutine

  subroutine note_error(handle, code)
    integer :: handle, code
    seen = [handle, code]
  end subroutine

  subroutine test_handlers()
    integer :: op, handler, comm, win, totals(2)
    integer(address) :: wide
    logical :: is_there
    call MPI_Op_create(add, .true., op, error)
    call MPI_Allreduce([1, 2], totals, 2, MPI_INTEGER, op, world, error)
    call check(all(totals == [1, 2] * ranks), 'an operation')
    call MPI_Op_free(op, error)
    call MPI_Comm_dup(world, comm, error)
    call MPI_Comm_create_errhandler(note_error, handler, error)
    call MPI_Comm_set_errhandler(comm, handler, error)
    call MPI_Send(totals, 1, MPI_INTEGER, ranks, 0, comm, error)
    call check(all(seen == [comm, error]) .and. error == MPI_ERR_RANK, "a communicator's handler")
    call MPI_Win_create(totals, 8_address, 4, MPI_INFO_NULL, world, win, error)
    call MPI_Win_get_attr(win, MPI_WIN_SIZE, wide, is_there, error)
    call check(is_there .and. wide == 8, "a window's size")
    call MPI_Win_create_errhandler(note_error, handler, error)
    call MPI_Win_set_errhandler(win, handler, error)
    call MPI_Win_call_errhandler(win, MPI_ERR_OTHER, error)
    call check(all(seen == [win, MPI_ERR_OTHER]), "a window's handler")
    call MPI_Win_free(win, error)
    call MPI_File_create_errhandler(note_error, handler, error)
    call MPI_File_set_errhandler(MPI_FILE_NULL, handler, error)
    call MPI_File_delete('no such file', MPI_INFO_NULL, error)
    call check(all(seen == [MPI_FILE_NULL, MPI_ERR_NO_SUCH_FILE]), "a file's handler")
  end subroutine

  subroutine test_module_procedures()
#ifdef USE_MODULE
    integer :: sizes(4)
    complex :: numbers(2)
    call MPI_Sizeof('x', sizes(1), error)
    call MPI_Sizeof(big, sizes(2), error)
    call MPI_Sizeof(0.0, sizes(3), error)
    call MPI_Sizeof(numbers, sizes(4), error)
    call check(all(sizes == [1, 8, 4, 8]), 'MPI_Sizeof')
    call check(MPI_Comm(1) == MPI_Comm(1) .and. MPI_Op(1) /= MPI_Op(2), 'equal handles')
    call check(.not. (MPI_Win(1) == MPI_Win(2) .or. MPI_Info(1) /= MPI_Info(1)), 'unequal handles')
#endif
  end subroutine

  ! Only the root's arguments count, so the others' make no sense.
  subroutine test_spawn()
    character(len=400) :: commands(2)
    character(len=8) :: arguments(2, 3)
    integer :: children, codes(2), sizes(2)
    call get_command_argument(0, commands(1))
    commands(2) = commands(1)
    arguments(1, :) = [character(len=8) :: ' a b', 'c', '']
    arguments(2, :) = [character(len=8) :: 'd', '', 'ignored']
    call MPI_Comm_spawn_multiple(merge(2, huge(0), rank == 0), commands, arguments, [1, 1], &
                                 [MPI_INFO_NULL, MPI_INFO_NULL], 0, world, children, codes, error)
    call MPI_Allgather(rank, 0, MPI_INTEGER, sizes, 1, MPI_INTEGER, children, error)
    call check(all(sizes == [23, 11]) .and. all(codes == MPI_SUCCESS), 'arguments of children')
    call MPI_Comm_disconnect(children, error)
    call MPI_Comm_spawn(commands(1), MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, world, children, &
                        MPI_ERRCODES_IGNORE, error)
    call MPI_Allgather(rank, 0, MPI_INTEGER, sizes, 1, MPI_INTEGER, children, error)
    call check(sizes(1) == 0, 'MPI_ARGV_NULL')
    call MPI_Comm_disconnect(children, error)
  end subroutine

  subroutine answer(parent)
    integer :: parent, length, none(1)
    call get_command_argument(1, length=length)
    call MPI_Allgather(10 * command_argument_count() + length, 1, MPI_INTEGER, none, 0, MPI_INTEGER, &
                       parent, error)
    call MPI_Comm_disconnect(parent, error)
    call MPI_Finalize(error)
    stop
  end subroutine
end module

program classic
  use classic_cases
  implicit none
  character(len=MPI_MAX_LIBRARY_VERSION_STRING) :: version
  integer :: parent, length
  call MPI_Init(error)
  call MPI_Get_library_version(version, length, error)
  call check(index(version(:length), 'Dunlin') > 0, 'the library')
  call MPI_Comm_rank(world, rank, error)
  call MPI_Comm_size(world, ranks, error)
  call MPI_Comm_get_parent(parent, error)
  if (parent /= MPI_COMM_NULL) call answer(parent)
  call check(MPI_Wtick() > 0 .and. MPI_Aint_add(big, big) == 2 * big, 'functions')
  call test_sentinels()
  call test_requests()
  call test_arrays()
  call test_strings()
  call test_attributes()
  call test_handlers()
  call test_module_procedures()
  call test_spawn()
  call MPI_Finalize(error)
  call report_pass()
end program
