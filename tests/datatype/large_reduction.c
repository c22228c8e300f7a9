/* A user's operation on more elements than an int can count.
 *
 * run: 1
 * not with device buffers: the operation expects the program's own addresses, not those of a copy
 */
#include "check.h"

static MPI_Count values_seen;

/* NOLINTBEGIN(readability-non-const-parameter): the standard fixes these types. */
static void count_elements_large(void *in, void *inout, MPI_Count *count, MPI_Datatype *type)
{
    int size;
    CHECK_EQUAL(MPI_Type_size(*type, &size), MPI_SUCCESS);
    CHECK_EQUAL(MPI_Aint_diff((MPI_Aint)inout, (MPI_Aint)in), 1);
    values_seen += *count;
}

static void count_elements(void *in, void *inout, int *count, MPI_Datatype *type)
{
    count_elements_large(in, inout, &(MPI_Count){*count}, type);
}
/* NOLINTEND(readability-non-const-parameter) */

/* All elements are at one address, so this needs no memory. */
int main(void)
{
    MPI_Datatype stacked;
    MPI_Op ops[2];
    char bytes[2];
    test_start();
    MPI_Type_create_resized(MPI_BYTE, 0, 0, &stacked);
    MPI_Type_commit(&stacked);
    MPI_Op_create(count_elements, true, &ops[0]);
    MPI_Op_create_c(count_elements_large, true, &ops[1]);
    for (int i = 0; i < 2; i++) {
        values_seen = 0;
        MPI_Reduce_local_c(&bytes[0], &bytes[1], 5000000000, stacked, ops[i]);
        CHECK_EQUAL(values_seen, 5000000000);
        MPI_Op_free(&ops[i]);
    }
    MPI_Type_free(&stacked);
    return test_end();
}
