/* Loads libfabric's provider, and starts it with Dunlin's settings. */
#include "transport/ofi/ofi.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "transport/ofi/devices.h"
#include "transport/ofi/process_state.h"

/* Libfabric reads these as it loads and starts. Each is set for that long, unless the user has set it. */
static const struct preference {
    const char *name;
    const char *value;
} preferences[] = {
    /* See set_cache. */
    {"FI_MR_CUDA_CACHE_MONITOR_ENABLED", "0"},
    {"FI_EFA_MR_CACHE_ENABLE", "0"},

    /* Dunlin has shared memory of its own. Theirs rules out sleeping, and leaves files after a crash. */
    {"FI_EFA_ENABLE_SHM_TRANSFER", "0"},
    {"PSM2_DEVICES", "self,hfi"},

    /* PSM would take over the handlers of fatal signals, bind the rank anew, and listen on a TCP port. */
    {"IPATH_NO_BACKTRACE", "1"},
    {"HFI_NO_CPUAFFINITY", "1"},
    {"FI_PSM2_NAME_SERVER", "0"},

    /* Before Linux 5.13 or rdma-core 35, a fork would abort the process. Later, this has no effect. */
    {"FI_EFA_FORK_SAFE", "1"},

    /* It would make a CUDA context, to pin its own buffers. */
    {"FI_CXI_DISABLE_HOST_REGISTER", "1"},

    /* Each step of making a connection would wait for up to 10 ms. */
    {"FI_OFI_RXM_CM_PROGRESS_INTERVAL", "1000"},

    /* 16 KiB of data and their label would take two packets. */
    {"FI_OFI_RXM_BUFFER_SIZE", "16448"},
};

/* Asking makes no context. */
static bool uses_first_gpu(void *driver)
{
    int (*initialize)(unsigned) = dlsym(driver, "cuInit");
    int (*count_devices)(int *) = dlsym(driver, "cuDeviceGetCount");
    int (*current_device)(int *) = dlsym(driver, "cuCtxGetDevice");
    int number;
    if (current_device && current_device(&number) == 0)
        return number == 0;
    return initialize && count_devices && initialize(0) == 0 && count_devices(&number) == 0 && number == 1;
}

/* Only a card takes device memory. EFA's provider tries out the first GPU as soon as it may use CUDA. */
static enum ofi_gpu_use gpu_use(void)
{
    void *driver = ofi_fit() != FIT_NONE ? dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!driver)
        return OFI_NO_GPU;
    bool is_first = uses_first_gpu(driver);
    dlclose(driver);
    return is_first ? OFI_FIRST_GPU : host_has_efa() ? OFI_NO_GPU : OFI_ANY_GPU;
}

/* Libfabric's cache of registrations patches libc's code, or takes the userfaultfd that Dunlin's own needs.
 * But without one, Slingshot pins a buffer for each message. There it gets its driver's monitor, which does
 * neither. */
static bool set_cache(void)
{
    if (host_has_slingshot() && access("/dev/kdreg2", R_OK | W_OK) == 0)
        return setenv("FI_MR_CACHE_MONITOR", "kdreg2", false) == 0;
    return setenv("FI_MR_CACHE_MONITOR", "disabled", false) == 0 &&
           setenv("FI_MR_CACHE_MAX_COUNT", "0", false) == 0;
}

/* Rxm gives its completion queue 256 entries for each peer that it is told to expect, and fails if the device
 * has no queue that long. Soft-RoCE's have 32767 entries, and those of mlx5 4 million.
 * Without a shared receive queue, it also pins 2 MiB for each peer. */
static bool set_expected_peers(int job_size)
{
    enum { ON_SOFT_ROCE = 127, LIBFABRICS_DEFAULT = 1024, ON_MLX5 = 16383, LARGE_JOB = 64 };
    char text[16];
    int64_t peers =
        minimum(maximum(job_size, LIBFABRICS_DEFAULT), host_has_soft_roce() ? ON_SOFT_ROCE : ON_MLX5);
    snprintf(text, sizeof text, "%d", (int)peers);
    return setenv("FI_UNIVERSE_SIZE", text, false) == 0 &&
           (job_size <= LARGE_JOB || setenv("FI_OFI_RXM_USE_SRX", "1", false) == 0);
}

/* Left to itself, libfabric loads and starts the driver of every kind of GPU. */
static bool set_preferences(const struct ofi_choices *choices)
{
    for (size_t index = 0; index < LENGTH_OF(preferences); index++)
        if (setenv(preferences[index].name, preferences[index].value, false) != 0)
            return false;
    return set_cache() && setenv("FI_HMEM", choices->gpu_use == OFI_NO_GPU ? "system" : "cuda", false) == 0;
}

static const char *start(const char *folder, const struct fabric_user *user, struct fabric_port *port)
{
    const char *failure = user->is_named ? NULL : ofi_obstacle();
    if (failure)
        return failure;
    struct ofi_choices choices = {.choose_domain = ofi_choose_domain, .gpu_use = gpu_use()};
    /* The last port is for pings; see base/tcp_ports.c. */
    struct port_range range;
    if (settings_port_range(&range) && !getenv("FI_TCP_PORT_LOW_RANGE")) {
        choices.first_port = range.first;
        choices.ports = (int)maximum(range.last - range.first, 1);
    }
    struct process_state before;
    failure = "out of memory for libfabric's settings";
    if (!process_state_save(&before))
        return failure;
    const struct ofi_module *module = set_preferences(&choices) && set_expected_peers(user->job_size)
                                          ? fabric_module_load(&ofi_library, folder, &failure)
                                          : NULL;
    if (module)
        failure = module->open(&choices, user, port);
    process_state_restore(&before);
    return failure;
}

const struct fabric_library ofi_library = {"ofi", "libfabric", TRANSPORT_OFI, ofi_fit, start};
