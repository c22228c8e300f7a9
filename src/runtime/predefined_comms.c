#include "runtime/predefined_comms.h"

#include "comm/communicator.h"
#include "comm/group_allgather.h"
#include "datatype/datatype.h"
#include "object/attribute.h"
#include "object/errhandler.h"
#include "object/info_env.h"

static int copy_datatype_attributes(struct datatype *from, struct datatype *to)
{
    return attributes_copy(from, &from->attributes, to, &to->attributes);
}

static int clear_datatype_attributes(struct datatype *datatype)
{
    return attributes_clear(datatype, &datatype->attributes);
}

int predefined_comms_prepare(void)
{
    datatype_callbacks = (struct datatype_callbacks){copy_datatype_attributes, clear_datatype_attributes};
    group_call_prepare();
    int error = errhandler_prepare();
    return error ? error : environment_prepare();
}

static int open_predefined(uint32_t index)
{
    struct comm *comm = comm_predefined(index);
    object_revive(comm);
    errhandler_attach(&comm->owner, errhandler_initial());
    return comm_set_name(comm, abi_predefined[OBJECT_COMM][index].name);
}

int predefined_comms_open(void)
{
    int error = open_predefined(COMM_WORLD);
    if (!error)
        error = open_predefined(COMM_SELF);
    return error ? error : environment_add_job();
}

static int clear_predefined(struct comm *comm)
{
    int error = comm_prepare_free(comm);
    if (error)
        errhandler_blame(&comm->owner);
    return error;
}

int predefined_comms_close(void)
{
    struct comm *self = comm_predefined(COMM_SELF);
    struct comm *world = comm_predefined(COMM_WORLD);
    int error = clear_predefined(self);
    if (!error)
        error = clear_predefined(world);
    object_retire(self);
    object_retire(world);
    return error;
}
