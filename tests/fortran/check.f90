! Assertions for the Fortran test programs, which report as those that use check.h do.
module checks
  implicit none
  integer :: rank = -1, ranks

contains

  subroutine check(condition, what)
    logical, intent(in) :: condition
    character(len=*), intent(in) :: what
    if (.not. condition) error stop what
  end subroutine

  subroutine report_pass()
    print '(a, i0, a, i0)', 'passed on rank ', rank, ' of ', ranks
  end subroutine
end module
