/* The control variables that tell how a rank reaches others.
 *
 * run: 2
 */
#include "check.h"

#define OK(call) CHECK_EQUAL(call, MPI_SUCCESS)

static char text[1024];

static int open_variable(const char *name, MPI_Group *group, MPI_T_cvar_handle *handle)
{
    int index, count = sizeof text;
    OK(MPI_T_cvar_get_index(name, &index));
    int error = MPI_T_cvar_handle_alloc(index, group, handle, &count);
    CHECK_EQUAL(count, sizeof text);
    return error;
}

static bool says(const char *name, MPI_Group *group, const char *expected)
{
    MPI_T_cvar_handle handle;
    OK(open_variable(name, group, &handle));
    OK(MPI_T_cvar_read(handle, text));
    OK(MPI_T_cvar_handle_free(&handle));
    return strcmp(text, expected) == 0;
}

static int write_to(const char *name, const char *value)
{
    MPI_T_cvar_handle handle;
    OK(open_variable(name, NULL, &handle));
    return MPI_T_cvar_write(handle, value);
}

static void test_before_init(void)
{
    CHECK(says("fabric_tried", NULL, "no") && says("fabric_library", NULL, ""));
    CHECK(says("fabric_candidates", NULL, "") && says("ofi_obstacle", NULL, "MPI has not been initialized"));
    CHECK_EQUAL(write_to("fabric_tried", "yes"), MPI_T_ERR_CVAR_SET_NOT_NOW);
    CHECK_EQUAL(write_to("fabric_library", "ucx"), MPI_T_ERR_CVAR_SET_NEVER);
}

static void test_fabric(void)
{
    CHECK_EQUAL(write_to("fabric_tried", "no"), MPI_T_ERR_INVALID);
    OK(write_to("fabric_tried", "yes"));
    CHECK(says("fabric_tried", NULL, "yes"));
    CHECK_EQUAL(says("fabric_library", NULL, "ucx"), says("ucx_obstacle", NULL, ""));
    CHECK_EQUAL(says("fabric_library", NULL, "ofi"), says("ofi_obstacle", NULL, ""));
}

static void test_peer(void)
{
    int other = 1 - world_rank;
    MPI_Group world, peer;
    MPI_T_cvar_handle handle;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &other, &peer);
    MPI_Sendrecv(NULL, 0, MPI_BYTE, other, 0, NULL, 0, MPI_BYTE, other, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK(!says("peer_transport", &peer, "") && strstr("shm tcp ucx ofi", text));
    if (says("peer_transport", &peer, "shm"))
        CHECK(says("peer_device", &peer, "") && says("peer_encryption", &peer, ""));
    MPI_Barrier(MPI_COMM_WORLD);

    CHECK_EQUAL(open_variable("peer_device", NULL, &handle), MPI_T_ERR_INVALID);
    CHECK_EQUAL(open_variable("peer_device", &(MPI_Group){MPI_GROUP_EMPTY}, &handle), MPI_T_ERR_INVALID);
    OK(open_variable("peer_device", &peer, &handle));
    MPI_Group_free(&peer);
    MPI_Group_free(&world);
    CHECK_EQUAL(MPI_T_cvar_read(handle, text), MPI_T_ERR_INVALID_HANDLE);
    OK(MPI_T_cvar_handle_free(&handle));
}

int main(void)
{
    int provided;
    OK(MPI_T_init_thread(MPI_THREAD_SINGLE, &provided));
    test_before_init();
    test_start();
    test_fabric();
    test_peer();
    OK(MPI_T_finalize());
    return test_end();
}
