! mpi_f08: keywords, large counts, callbacks, and what it shares with C and with the mpi module.
! With OTHER_MODULE it is MPICH's or Open MPI's, and the macros that start with NO_ say what that one lacks.
module modern_cases
  use, intrinsic :: iso_c_binding
  use checks
  use mpi_f08
  implicit none
  type(MPI_Comm), parameter :: world = MPI_COMM_WORLD
  integer, parameter :: address = MPI_ADDRESS_KIND, wide = MPI_COUNT_KIND
  integer(wide), parameter :: big = 2_wide**33
  integer :: seen(2)

  interface
    type(c_ptr) function c_comm(comm) bind(C, name='MPI_Comm_fromint')
      import
      integer(c_int), value :: comm
    end function
    integer(c_int) function c_set(comm, keyval, attribute) bind(C, name='MPI_Comm_set_attr')
      import
      type(c_ptr), value :: comm, attribute
      integer(c_int), value :: keyval
    end function
    integer(c_int) function c_get(comm, keyval, attribute, flag) bind(C, name='MPI_Comm_get_attr')
      import
      type(c_ptr), value :: comm
      integer(c_int), value :: keyval
      type(c_ptr) :: attribute
      integer(c_int) :: flag
    end function
  end interface

contains

  subroutine test_keywords()
    type(MPI_Status) :: status, copy
    integer :: got, old_status(MPI_STATUS_SIZE), count
    call MPI_Sendrecv(comm=world, sendbuf=7, sendcount=1, sendtype=MPI_INTEGER, dest=rank, sendtag=3, &
                      recvbuf=got, recvcount=1, recvtype=MPI_INTEGER, source=rank, recvtag=3, status=status)
#ifdef NO_MPI_4
    old_status = transfer(status, old_status)
    copy = status
#else
    call MPI_Status_f082f(f08_status=status, f_status=old_status)
    call MPI_Status_f2f08(old_status, copy)
#endif
    call PMPI_Get_count(status=copy, datatype=MPI_BYTE, count=count)
    call check(got == 7 .and. count == 4 .and. all([copy%MPI_TAG, old_status(MPI_TAG)] == 3), 'keywords')
    call check(all([world, MPI_COMM_SELF] /= MPI_COMM_NULL) .and. world == MPI_COMM_WORLD, 'comparisons')
  end subroutine

  subroutine test_polymorphism()
    class(*), allocatable :: first, second
    integer :: bytes
    allocate(first, source=world)
    allocate(second, source=MPI_SUM)
    call check(storage_size(first) == 32 .and. .not. same_type_as(first, second), 'handles as class(*)')
    call MPI_Sizeof([big, big], bytes)
    call check(bytes == 8, 'MPI_Sizeof')
  end subroutine

#ifndef OTHER_MODULE
  subroutine test_bfloat16()
    integer(c_int16_t), parameter :: one = int(z'3f80', c_int16_t), two = int(z'4000', c_int16_t)
    integer(c_int16_t) :: total
    total = one
    call MPI_Reduce_local(one, total, 1, MPIX_BFLOAT16, MPI_SUM)
    call check(total == two, 'MPIX_BFLOAT16')
  end subroutine
#endif

#ifndef NO_LARGE_COUNTS
  subroutine add_many(invec, inoutvec, len, datatype)
    type(c_ptr), value :: invec, inoutvec
    integer(wide) :: len
    type(MPI_Datatype) :: datatype
    integer, pointer :: operands(:), totals(:)
    call c_f_pointer(invec, operands, [len])
    call c_f_pointer(inoutvec, totals, [len])
    if (datatype == MPI_INTEGER) totals = totals + operands
  end subroutine

  subroutine test_large_counts()
    type(MPI_Datatype) :: long, parts(1)
    type(MPI_Op) :: op
    integer(wide) :: bytes, counts(1)
    integer(address) :: addresses(1)
    integer :: narrow, integers(1), cells(ranks), i
    call MPI_Type_contiguous(big, MPI_INTEGER, long)
    call MPI_Type_size(long, bytes)
    call MPI_Type_size(long, narrow)
    call MPI_Type_get_contents(long, 0_wide, 0_wide, 1_wide, 1_wide, integers, addresses, counts, parts)
    call check(bytes == 4 * big .and. narrow == MPI_UNDEFINED, 'a large size')
    call check(counts(1) == big .and. parts(1) == MPI_INTEGER, 'large contents')
    call MPI_Type_free(long)
    call MPI_Allgatherv(rank, 1_wide, MPI_INTEGER, cells, [(1_wide, i=1, ranks)], &
                        [(int(ranks - i, address), i=1, ranks)], MPI_INTEGER, world)
#ifdef NO_LARGE_OPS
    op = MPI_SUM
#else
    call MPI_Op_create_c(add_many, .true., op)
#endif
    call MPI_Allreduce(MPI_IN_PLACE, cells, int(ranks, wide), MPI_INTEGER, op, world)
    if (op /= MPI_SUM) call MPI_Op_free(op)
    call check(all(cells == [((ranks - i) * ranks, i=1, ranks)]), 'large collectives')
  end subroutine
#endif

  subroutine test_attributes()
    integer, target, save :: variable
    integer(address), pointer :: cell
    integer(address) :: attribute
    type(MPI_Datatype) :: copy
    type(c_ptr) :: pointer
    integer :: keyval, flag, code
    logical :: is_there
    call MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, MPI_COMM_NULL_DELETE_FN, keyval, 0_address)
    call MPI_Comm_set_attr(world, keyval, big)
#ifndef OTHER_MODULE
    code = c_get(c_comm(world%MPI_VAL), keyval, pointer, flag)
    call c_f_pointer(pointer, cell)
    call check(code == MPI_SUCCESS .and. cell == big, "C sees a pointer to Fortran's value")
    code = c_set(c_comm(world%MPI_VAL), keyval, c_loc(variable))
    call MPI_Comm_get_attr(world, keyval, attribute, is_there)
    call check(attribute == transfer(c_loc(variable), attribute), "Fortran sees C's pointer")
#endif
    call MPI_Type_create_keyval(MPI_TYPE_DUP_FN, MPI_TYPE_NULL_DELETE_FN, keyval, 0_address)
    call MPI_Type_set_attr(MPI_REAL, keyval, -big)
    call MPI_Type_dup(MPI_REAL, copy)
    call MPI_Type_get_attr(copy, keyval, attribute, is_there)
    call check(is_there .and. attribute == -big, "a datatype's attribute")
    call MPI_Type_free(copy)
  end subroutine

  subroutine query(extra_state, status, ierror)
    integer(address) :: extra_state
    type(MPI_Status) :: status
    integer :: ierror
    status%MPI_TAG = int(extra_state)
    call MPI_Status_set_cancelled(status, .true., ierror)
  end subroutine

  subroutine release(extra_state, ierror)
    integer(address) :: extra_state
    integer :: ierror
    seen(1) = int(extra_state)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine cancel(extra_state, complete, ierror)
    integer(address) :: extra_state
    logical :: complete
    integer :: ierror
    if (.not. complete) seen(2) = int(extra_state)
    ierror = MPI_SUCCESS
  end subroutine

  subroutine test_generalized_request()
    type(MPI_Request) :: request
    type(MPI_Status) :: status
    logical :: is_cancelled
    call MPI_Grequest_start(query, release, cancel, 5_address, request)
    call MPI_Cancel(request)
    call MPI_Grequest_complete(request)
    call MPI_Wait(request, status)
    call MPI_Test_cancelled(status, is_cancelled)
    call check(is_cancelled .and. status%MPI_TAG == 5 .and. all(seen == 5), 'a generalized request')
  end subroutine

  subroutine widen(userbuf, datatype, count, filebuf, position, extra_state, ierror)
    type(c_ptr), value :: userbuf, filebuf
    type(MPI_Datatype) :: datatype
    integer :: count, ierror
    integer(MPI_OFFSET_KIND) :: position
    integer(address) :: extra_state
    integer, pointer :: memory(:)
    integer(wide), pointer :: stored(:)
    call c_f_pointer(userbuf, memory, [position + count])
    call c_f_pointer(filebuf, stored, [count])
    stored = memory(position + 1:) + extra_state
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER)
  end subroutine

  subroutine measure(datatype, extent, extra_state, ierror)
    type(MPI_Datatype) :: datatype
    integer(address) :: extent, extra_state
    integer :: ierror
    extent = 8
    ierror = merge(MPI_SUCCESS, MPI_ERR_TYPE, datatype == MPI_INTEGER .and. extra_state == big)
  end subroutine

  subroutine test_representation()
    integer(MPI_OFFSET_KIND), parameter :: start = 0
    type(MPI_File) :: file
    integer(wide) :: stored(2)
    call MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL)
    call MPI_Register_datarep('widened ', MPI_CONVERSION_FN_NULL, widen, measure, big)
    call MPI_File_open(world, 'numbers ', MPI_MODE_CREATE + MPI_MODE_RDWR + MPI_MODE_DELETE_ON_CLOSE, &
                       MPI_INFO_NULL, file)
    call MPI_File_set_view(file, start + 16 * rank, MPI_INTEGER, MPI_INTEGER, 'widened', MPI_INFO_NULL)
    call MPI_File_write(file, [1, 2], 2, MPI_INTEGER, MPI_STATUS_IGNORE)
    call MPI_File_set_view(file, start + 16 * rank, MPI_BYTE, MPI_BYTE, 'native', MPI_INFO_NULL)
    call MPI_File_read(file, stored, 16, MPI_BYTE, MPI_STATUS_IGNORE)
    call MPI_File_close(file)
    call check(all(stored == big + [1, 2]), 'a data representation')
  end subroutine

#ifndef NO_MPI_4
  subroutine note_error(session, error_code)
    type(MPI_Session) :: session
    integer :: error_code
    seen = [session%MPI_VAL, error_code]
  end subroutine

  subroutine test_session()
    type(MPI_Session) :: session
    type(MPI_Errhandler) :: handler
    character(len=20) :: name
    integer :: length
    call MPI_Session_create_errhandler(note_error, handler)
    call MPI_Session_init(MPI_INFO_NULL, handler, session)
    length = 0
    call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, name)
    call MPI_Session_get_nth_pset(session, MPI_INFO_NULL, 0, length, name)
    call check(name == 'mpi://WORLD' .and. length == 11, "a process set's name")
    call MPI_Session_call_errhandler(session, MPI_ERR_OTHER)
    call check(all(seen == [session%MPI_VAL, MPI_ERR_OTHER]), "a session's handler")
    call MPI_Session_finalize(session)
  end subroutine
#endif

  subroutine test_pointers()
    type(c_ptr) :: memory
    character, pointer :: bytes(:)
    integer :: size
    call MPI_Alloc_mem(1000_address, MPI_INFO_NULL, memory)
    call c_f_pointer(memory, bytes, [1000])
    call MPI_Buffer_attach(bytes, 1000)
    call MPI_Buffer_detach(memory, size)
    call check(c_associated(memory, c_loc(bytes)) .and. size == 1000, 'a detached buffer')
    call MPI_Free_mem(bytes)
#ifndef NO_AUTOMATIC
    call MPI_Comm_attach_buffer(world, MPI_BUFFER_AUTOMATIC, 0)
    call MPI_Comm_detach_buffer(world, memory, size)
    call check(c_associated(memory, c_loc(MPI_BUFFER_AUTOMATIC)), 'MPI_BUFFER_AUTOMATIC')
#endif
  end subroutine
end module

program modern
  use modern_cases
  implicit none
  integer :: provided
  call MPI_Init_thread(required=MPI_THREAD_MULTIPLE, provided=provided)
  call MPI_Comm_rank(world, rank)
  call MPI_Comm_size(world, ranks)
  call test_keywords()
  call test_polymorphism()
#ifndef OTHER_MODULE
  call test_bfloat16()
#endif
#ifndef NO_LARGE_COUNTS
  call test_large_counts()
#endif
  call test_attributes()
  call test_generalized_request()
  call test_representation()
#ifndef NO_MPI_4
  call test_session()
#endif
  call test_pointers()
  call MPI_Finalize()
  call report_pass()
end program
