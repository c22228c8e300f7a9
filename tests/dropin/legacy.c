/* What MPICH and Open MPI offer beyond the standard: the conversions to Fortran, the calls that MPI 3.0
 * removed, and MPI_ERROR after success. Built with their headers, it also checks their extensions.
 *
 * run: 2
 */
#include "check.h"

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static void convert_handles(void)
{
    MPI_Comm comm;
    MPI_Request request;
    MPI_Status status;
    MPI_Fint fortran_status[sizeof status / sizeof(MPI_Fint)];
    char letters[5] = "word";
    int count;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    CHECK(MPI_Comm_f2c(MPI_Comm_c2f(comm)) == comm);
    CHECK(MPI_Type_f2c(MPI_Type_c2f(MPI_DOUBLE)) == MPI_DOUBLE);
    MPI_Isend("abc", 3, MPI_CHAR, 0, 9, comm, &request);
    request = MPI_Request_f2c(MPI_Request_c2f(request));
    MPI_Recv(letters, 5, MPI_CHAR, 0, 9, comm, &status);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQUAL(MPI_Status_c2f(&status, fortran_status), MPI_SUCCESS);
    memset(&status, 0, sizeof status);
    CHECK_EQUAL(MPI_Status_f2c(fortran_status, &status), MPI_SUCCESS);
    MPI_Get_count(&status, MPI_CHAR, &count);
    CHECK_EQUAL(count, 3);
    MPI_Comm_free(&comm);
}

enum completion { WAITALL, TESTALL, WAITSOME, TESTSOME, WAITANY, WAIT };

static int error_field_after_success(enum completion call)
{
    MPI_Request request;
    MPI_Status status = {.MPI_ERROR = -1};
    int count;
    int index;
    MPI_Irecv(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    MPI_Send(NULL, 0, MPI_INT, 0, 0, MPI_COMM_SELF);
    while (request != MPI_REQUEST_NULL) {
        if (call == WAITALL)
            MPI_Waitall(1, &request, &status);
        else if (call == TESTALL)
            MPI_Testall(1, &request, &count, &status);
        else if (call == WAITSOME || call == TESTSOME)
            (call == WAITSOME ? MPI_Waitsome : MPI_Testsome)(1, &request, &count, &index, &status);
        else if (call == WAITANY)
            MPI_Waitany(1, &request, &index, &status);
        else
            MPI_Wait(&request, &status);
    }
    return status.MPI_ERROR;
}

/* A call with one status returns the error, and leaves the field alone. */
static void check_error_fields(void)
{
    for (enum completion call = WAITALL; call <= WAIT; call++)
        CHECK_EQUAL(error_field_after_success(call), call < WAITANY ? MPI_SUCCESS : -1);
}

/* Open MPI's header defines these names only to refuse them. */
#undef MPI_Address
#undef MPI_Errhandler_create
#undef MPI_Errhandler_get
#undef MPI_Errhandler_set
#undef MPI_Type_extent
#undef MPI_Type_hindexed
#undef MPI_Type_hvector
#undef MPI_Type_lb
#undef MPI_Type_struct
#undef MPI_Type_ub
#ifdef OPEN_MPI
#undef MPI_LB
#undef MPI_UB
#define MPI_LB ((MPI_Datatype)&ompi_mpi_lb)
#define MPI_UB ((MPI_Datatype)&ompi_mpi_ub)
#endif

static void check_bounds(MPI_Datatype type, MPI_Aint lower, MPI_Aint upper)
{
    MPI_Aint value;
    MPI_Type_lb(type, &value);
    CHECK_EQUAL(value, lower);
    MPI_Type_ub(type, &value);
    CHECK_EQUAL(value, upper);
    MPI_Type_extent(type, &value);
    CHECK_EQUAL(value, upper - lower);
    MPI_Type_free(&type);
}

static void construct_types(void)
{
    MPI_Datatype type;
    MPI_Aint address;
    MPI_Address(&type, &address);
    CHECK_EQUAL(address, &type);
    MPI_Type_hvector(3, 1, (MPI_Aint)10, MPI_SHORT, &type);
    check_bounds(type, 0, 22);
    MPI_Type_hindexed(2, (int[]){1, 2}, (MPI_Aint[]){4, 16}, MPI_INT, &type);
    check_bounds(type, 4, 24);
    MPI_Type_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){-3, 0, 6}, (MPI_Datatype[]){MPI_LB, MPI_INT, MPI_UB},
                    &type);
    check_bounds(type, -3, 6);
}

/* A struct that ends with MPI_UB, as a member of another: its lower bound is no marker. */
static void nest_markers(void)
{
    MPI_Datatype inner;
    MPI_Datatype outer;
    int ones[] = {1, 1, 1};
    MPI_Type_struct(2, ones, (MPI_Aint[]){0, 12}, (MPI_Datatype[]){MPI_INT, MPI_UB}, &inner);
    MPI_Type_struct(3, ones, (MPI_Aint[]){0, 8, 24}, (MPI_Datatype[]){MPI_INT, inner, MPI_UB}, &outer);
    check_bounds(outer, 0, 24);
    MPI_Type_struct(3, ones, (MPI_Aint[]){0, 8, 16}, (MPI_Datatype[]){MPI_INT, inner, MPI_UB}, &outer);
    check_bounds(outer, 0, 20);
    MPI_Type_free(&inner);
    MPI_Type_struct(2, ones, (MPI_Aint[]){-4, 0}, (MPI_Datatype[]){MPI_LB, MPI_INT}, &inner);
    MPI_Type_struct(3, ones, (MPI_Aint[]){0, 8, 16}, (MPI_Datatype[]){MPI_INT, inner, MPI_INT}, &outer);
    check_bounds(outer, 4, 20);
    MPI_Type_free(&inner);
}

static int errors_seen;

static void count_error(MPI_Comm *comm, int *code, ...)
{
    errors_seen += *comm == MPI_COMM_WORLD && class_of(*code) == MPI_ERR_RANK;
}

static void handle_errors(void)
{
    MPI_Errhandler handler;
    MPI_Errhandler found;
    MPI_Errhandler_create(count_error, &handler);
    MPI_Errhandler_set(MPI_COMM_WORLD, handler);
    MPI_Errhandler_get(MPI_COMM_WORLD, &found);
    CHECK(found == handler);
    MPI_Send(NULL, 0, MPI_INT, world_size, 0, MPI_COMM_WORLD);
    CHECK_EQUAL(errors_seen, 1);
}

#if MPI_ABI_VERSION < 1
static void use_extensions(void)
{
    uint16_t half = 0x3c00; /* 1.0 */
    MPI_Allreduce(MPI_IN_PLACE, &half, 1, MPIX_C_FLOAT16, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(half, 0x4000);
    uint16_t bfloat = 0x3f80; /* 1.0 */
    MPI_Allreduce(MPI_IN_PLACE, &bfloat, 1, MPIX_BFLOAT16, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(bfloat, 0x4000);
    CHECK_EQUAL(MPIX_Query_rocm_support(), 0);
#ifdef OPEN_MPI
    extern __typeof__(MPI_Bcast_init) MPIX_Bcast_init;
    MPI_Request request;
    int value = world_rank;
    MPIX_Bcast_init(&value, 1, MPI_INT, 1, MPI_COMM_WORLD, MPI_INFO_NULL, &request);
    MPI_Start(&request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Request_free(&request);
    CHECK_EQUAL(value, 1);
#endif
}
#endif

int main(void)
{
    test_start();
    convert_handles();
    check_error_fields();
    construct_types();
    nest_markers();
#if MPI_ABI_VERSION < 1
    use_extensions();
#endif
    handle_errors();
    return test_end();
}
