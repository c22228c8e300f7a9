/* The doctor's check of NVIDIA's driver, and of Dunlin's kernels on each GPU. */
#include <dlfcn.h>
#include <errno.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "doctor/doctor.h"
#include "memory/cuda_abi.h"
#include "memory/cuda_probe.h"

enum { NO_DEVICE = 100, DEVICE_UNAVAILABLE = 46, DRIVER_MISMATCH = 803 };
enum { TRIAL_VALUES = 16 * KIB, NAME_BYTES = 100 };

/* The library starts no CUDA, and so has no need of the first three. */
#define DOCTOR_FUNCTIONS(X)                                                                                  \
    X(cuInit, , (unsigned flags))                                                                            \
    X(cuDeviceGetCount, , (int *count))                                                                      \
    X(cuDeviceGetName, , (char *name, int room, int device))                                                 \
    CUDA_FUNCTIONS(X)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): these are parts of a declaration. */
#define MEMBER(name, suffix, parameters) cuda_result(*name) parameters;
#define FIND(name, suffix, parameters) *(void **)&driver.name = dlsym(library, #name #suffix);

static struct {
    DOCTOR_FUNCTIONS(MEMBER)
} driver;

struct trial {
    cuda_result result; /* of the doctor's own calls */
    int error;          /* of the library's */
    bool is_right;
};

static const char *text_of(cuda_result result)
{
    const char *text = NULL;
    driver.cuGetErrorString(result, &text);
    return text ? text : "unknown error";
}

static cuda_result copy(cuda_address to, cuda_address from, size_t bytes)
{
    cuda_result result = driver.cuMemcpyAsync(to, from, bytes, CUDA_LEGACY_STREAM);
    return result ? result : driver.cuStreamSynchronize(CUDA_LEGACY_STREAM);
}

/* The library adds one half of the memory to the other, for which it loads all its kernels. */
static struct trial add_on_device(cuda_address memory)
{
    static int values[2 * TRIAL_VALUES];
    for (int i = 0; i < 2 * TRIAL_VALUES; i++)
        values[i] = i;
    struct trial trial = {.result = copy(memory, (uintptr_t)values, sizeof values), .is_right = true};
    if (trial.result)
        return trial;
    trial.error =
        MPI_Reduce_local((int *)memory + TRIAL_VALUES, (int *)memory, TRIAL_VALUES, MPI_INT, MPI_SUM);
    if (!trial.error)
        trial.result = copy((uintptr_t)values, memory, sizeof values);
    for (int i = 0; i < TRIAL_VALUES; i++)
        trial.is_right &= values[i] == 2 * i + TRIAL_VALUES;
    return trial;
}

/* Releasing the context frees the memory. */
static struct trial try_device(int device)
{
    cuda_context context;
    cuda_address memory;
    struct trial trial = {.result = driver.cuDevicePrimaryCtxRetain(&context, device)};
    if (trial.result)
        return trial;
    trial.result = driver.cuCtxPushCurrent(context);
    if (!trial.result) {
        trial.result = driver.cuMemAlloc(&memory, sizeof(int) * 2 * TRIAL_VALUES);
        if (!trial.result)
            trial = add_on_device(memory);
        driver.cuCtxPopCurrent(&context);
    }
    driver.cuDevicePrimaryCtxRelease(device);
    return trial;
}

/* True if the kernels work on it. Otherwise it gets a line of its own. */
static bool examine_device(int ordinal, char name[NAME_BYTES])
{
    char text[MPI_MAX_ERROR_STRING];
    int device;
    struct trial trial = {.result = driver.cuDeviceGet(&device, ordinal)};
    if (!trial.result)
        trial.result = driver.cuDeviceGetName(name, NAME_BYTES, device);
    if (!trial.result)
        trial = try_device(device);
    if (trial.result == DEVICE_UNAVAILABLE || trial.result == CUDA_OUT_OF_MEMORY)
        report(VERDICT_ABSENT, "GPU", "%d (%s) is busy or full, and was not tried: %s", ordinal, name,
               text_of(trial.result));
    else if (trial.result)
        report(VERDICT_BROKEN, "GPU", "%d (%s) fails: %s; see what nvidia-smi says of it", ordinal, name,
               text_of(trial.result));
    else if (trial.error)
        report(VERDICT_BROKEN, "GPU",
               "%d (%s) does not run Dunlin's kernels, which need compute capability 5.0 and the driver's "
               "libnvidia-ptxjitcompiler: %s",
               ordinal, name, cause_of(trial.error, text));
    else if (!trial.is_right)
        report(VERDICT_BROKEN, "GPU", "%d (%s) gives wrong sums; see what nvidia-smi says of it", ordinal,
               name);
    return !trial.result && !trial.error && trial.is_right;
}

/* A name is listed once for each run of devices that have it. */
static void examine_devices(const char *release, int count)
{
    char names[KIB] = "";
    char previous[NAME_BYTES] = "";
    int working = 0;
    for (int ordinal = 0; ordinal < count; ordinal++) {
        char name[NAME_BYTES] = "unnamed";
        if (!examine_device(ordinal, name))
            continue;
        size_t length = strlen(names);
        if (strcmp(name, previous) != 0)
            snprintf(names + length, sizeof names - length, "%s%s", length ? ", " : "", name);
        memcpy(previous, name, sizeof name);
        working++;
    }
    if (working > 0)
        report(VERDICT_OK, "GPU", "%s loads, and Dunlin's kernels run on %d of %d device%s (%s)", release,
               working, count, count == 1 ? "" : "s", names);
}

static void start_cuda(const char *release)
{
    int count = 0;
    cuda_result result = driver.cuInit(0);
    if (!result)
        result = driver.cuDeviceGetCount(&count);
    if (result == NO_DEVICE || (!result && count == 0))
        report(VERDICT_ABSENT, "GPU",
               "%s finds no device; if the host has one, ask the scheduler for it, and check "
               "CUDA_VISIBLE_DEVICES",
               release);
    else if (result)
        report(VERDICT_BROKEN, "GPU", "%s does not start: %s; %s", release, text_of(result),
               result == DRIVER_MISMATCH ? "after an upgrade, reboot to load the matching kernel module"
                                         : "see whether nvidia-smi works");
    else
        examine_devices(release, count);
}

static void try_gpus(void)
{
    void *library = dlopen(CUDA_LIBRARY, RTLD_LAZY);
    if (!library) {
        report(VERDICT_ABSENT, "GPU", "NVIDIA's %s does not load; only buffers on a GPU need it",
               CUDA_LIBRARY);
        return;
    }
    int version = 0;
    enum cuda_fitness fitness = cuda_judge(library, &version);
    char release[NAME_BYTES];
    snprintf(release, sizeof release, "the driver of CUDA %d.%d", version / 1000, version % 1000 / 10);
    DOCTOR_FUNCTIONS(FIND)
    if (fitness == CUDA_IS_STUB)
        report(VERDICT_ABSENT, "GPU",
               "%s is the toolkit's stub, and no driver; to use a GPU, take its folder off LD_LIBRARY_PATH",
               CUDA_LIBRARY);
    else if (fitness == CUDA_IS_TOO_OLD)
        report(VERDICT_BROKEN, "GPU",
               "%s is too old for buffers on a GPU; install release 525 (CUDA 12.0) or later", release);
    else
        start_cuda(release);
}

/* A child tries them, since a driver that does not suit the host may crash. */
void examine_gpus(void)
{
    pid_t child = fork();
    if (child == 0) {
        try_gpus();
        _exit(0);
    }
    int status;
    if (child < 0 || waitpid(child, &status, 0) != child)
        report(VERDICT_BROKEN, "GPU", "cannot be tried: %s", strerror(errno));
    else if (status != 0)
        report(VERDICT_BROKEN, "GPU", "crashes as it starts; see whether nvidia-smi works");
}
