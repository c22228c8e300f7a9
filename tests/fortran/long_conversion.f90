! A datatype of mixed elements is converted whole. This one has more than an integer can count, so that fails.
module conversion
  use checks
  use mpi
  implicit none
contains
  subroutine convert(memory, datatype, count, file, position, state, error)
    character :: memory(*), file(*)
    integer :: datatype, count, error
    integer(MPI_OFFSET_KIND) :: position
    integer(MPI_ADDRESS_KIND) :: state
    call check(.false., 'the conversion was given a count that does not fit')
  end subroutine

  subroutine measure(datatype, extent, state, error)
    integer :: datatype, error
    integer(MPI_ADDRESS_KIND) :: extent, state
    extent = 1
    error = MPI_SUCCESS
  end subroutine
end module

program long_conversion
  use conversion
  implicit none
  character :: bytes(65536) = 'x'
  integer :: error, repeated, mixed, file
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  if (rank == 0) then
    call MPI_Register_datarep('narrow', convert, convert, measure, 0_MPI_ADDRESS_KIND, error)
    call MPI_Type_vector(32768, size(bytes), 0, MPI_CHARACTER, repeated, error)
    call MPI_Type_create_struct(2, [1, 1], [integer(MPI_ADDRESS_KIND) :: 0, 0], [repeated, MPI_INTEGER], mixed, error)
    call MPI_Type_commit(mixed, error)
    call MPI_File_open(MPI_COMM_SELF, 'data', MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, file, error)
    call MPI_File_set_view(file, 0_MPI_OFFSET_KIND, MPI_BYTE, MPI_BYTE, 'narrow', MPI_INFO_NULL, error)
    call MPI_File_write(file, bytes, 1, mixed, MPI_STATUS_IGNORE, error)
    call check(error == MPI_ERR_CONVERSION, 'the write fails')
    call MPI_File_close(file, error)
  end if
  call MPI_Finalize(error)
  call report_pass()
end program
