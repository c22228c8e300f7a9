/* The arithmetic of the reals of 16 bits in the kernels.
 *
 * run: 2
 */
#include "../datatype/halves.h"

#include "device.h"

static void reduce(const uint16_t *in, uint16_t *inout, MPI_Datatype type, MPI_Op op)
{
    size_t bytes = VALUES * sizeof *in;
    void *left = device_duplicate(FROM_DEVICE, in, bytes);
    void *right = device_duplicate(FROM_DEVICE, inout, bytes);
    MPI_Reduce_local(left, right, VALUES, type, op);
    device_copy(inout, right, bytes);
    device_free(FROM_DEVICE, left);
    device_free(FROM_DEVICE, right);
}

int main(void)
{
    test_start();
    device_start(0);
    check_all_arithmetic();
    CHECK(!has_stand_in() || stand_in_calls("cuLaunchKernel") > 0);
    return test_end();
}
