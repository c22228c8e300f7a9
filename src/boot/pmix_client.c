/* The PMIx client, over a libpmix that is loaded at run time. */
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/error.h"
#include "boot/pmi.h"
#include "boot/pmix_abi.h"
#include "os/ancestors.h"
#include "os/large_stack.h"

#define LIBRARY "libpmix.so.2"

static struct x_functions pmix;
static struct x_process self;

/* The launcher's own copy is preferred: it matches the server, and may be outside the loader's path. */
static int load_library(void)
{
    static char path[PATH_MAX];
    void *handle = ancestors_find_mapping("/" LIBRARY, path) ? dlopen(path, RTLD_NOW) : NULL;
    if (!handle)
        handle = dlopen(LIBRARY, RTLD_NOW);
#define LOAD(name) (*(void **)&pmix.name = dlsym(handle, "PMIx_" #name))
    if (handle && LOAD(Init) && LOAD(Finalize) && LOAD(Abort) && LOAD(Put) && LOAD(Commit) && LOAD(Fence) &&
        LOAD(Get) && LOAD(Error_string))
        return MPI_SUCCESS;
    return fail(MPI_ERR_OTHER,
                "the launcher speaks PMIx, but its library cannot be loaded (%s); add the folder of " LIBRARY
                " to LD_LIBRARY_PATH, or use Dunlin's mpiexec or srun --mpi=pmi2",
                dlerror());
}

static int check(int status, const char *function)
{
    return status == 0 ? MPI_SUCCESS
                       : fail(MPI_ERR_OTHER, "%s failed: %s", function, pmix.Error_string(status));
}

static int get_value(uint32_t rank, const char *key, struct x_value **value)
{
    struct x_process owner = self;
    owner.rank = rank;
    return pmix.Get(&owner, key, NULL, 0, value);
}

static int get_number(uint32_t rank, const char *key)
{
    struct x_value *value;
    if (get_value(rank, key, &value) != 0)
        return -1;
    int number = value->type == X_TYPE_UINT32 && value->uint32 <= INT_MAX ? (int)value->uint32 : -1;
    free(value);
    return number;
}

static int start_library(void *unused)
{
    (void)unused;
    int error = load_library();
    return error ? error : check(pmix.Init(&self, NULL, 0), "PMIx_Init");
}

static int open_client(struct pmi_task *task)
{
    int error = large_stack_call(start_library, NULL);
    if (error)
        return error;
    task->rank = (int)self.rank;
    task->size = get_number(X_RANK_WILDCARD, X_KEY_JOB_SIZE);
    task->universe_size = get_number(X_RANK_WILDCARD, X_KEY_UNIVERSE_SIZE);
    task->app_number = get_number(self.rank, X_KEY_APP_NUMBER);
    return MPI_SUCCESS;
}

static int put(const char *key, const char *text)
{
    struct x_value value = {.type = X_TYPE_STRING, .string = text};
    int error = check(pmix.Put(X_SCOPE_GLOBAL, key, &value), "PMIx_Put");
    return error ? error : check(pmix.Commit(), "PMIx_Commit");
}

static int fence(void)
{
    struct x_info collect = {.key = X_KEY_COLLECT_DATA, .value = {.type = X_TYPE_BOOL, .flag = true}};
    return check(pmix.Fence(NULL, 0, &collect, 1), "PMIx_Fence");
}

static int get(int rank, const char *key, char text[PMI_TEXT_LIMIT])
{
    struct x_value *value;
    int error = check(get_value(rank, key, &value), "PMIx_Get");
    if (error)
        return error;
    char *string = value->type == X_TYPE_STRING ? (char *)value->string : NULL;
    snprintf(text, PMI_TEXT_LIMIT, "%s", string ? string : "?");
    free(string);
    free(value);
    return MPI_SUCCESS;
}

static void abort_job(int code)
{
    pmix.Abort(code, "", NULL, 0);
}

static int stop_library(void *unused)
{
    (void)unused;
    return pmix.Finalize(NULL, 0);
}

static void close_client(void)
{
    large_stack_call(stop_library, NULL);
}

const struct pmi pmix_client = {open_client, put, fence, get, abort_job, close_client};
