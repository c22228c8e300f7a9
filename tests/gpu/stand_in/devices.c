/* Starts the driver, and describes its devices. */
#include <dlfcn.h>
#include <stdio.h>

#include "contexts.h"

int device_count;

cuda_result cuInit(unsigned flags)
{
    /* From now on it has memory and threads that nothing frees. */
    dlopen(CUDA_LIBRARY, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
    ENTER(NEEDS_NOTHING);
    REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
    device_count = (int)minimum(setting("STAND_IN_DEVICES", 2), STAND_IN_MOST_DEVICES);
    return device_count > 0 ? CUDA_OK : CUDA_ERROR_NO_DEVICE;
}

cuda_result cuDriverGetVersion(int *version)
{
    ENTER(NEEDS_NOTHING);
    *version = (int)setting("STAND_IN_VERSION", 13000);
    return CUDA_OK;
}

cuda_result cuDeviceGetCount(int *count)
{
    ENTER(NEEDS_INIT);
    *count = device_count;
    return CUDA_OK;
}

cuda_result cuDeviceGet(int *device, int ordinal)
{
    ENTER(NEEDS_INIT);
    REQUIRE(is_device(ordinal), CUDA_ERROR_INVALID_DEVICE);
    *device = ordinal;
    return CUDA_OK;
}

cuda_result cuDeviceGetName(char *name, int length, int device)
{
    ENTER(NEEDS_INIT);
    REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
    REQUIRE(length > 0, CUDA_ERROR_INVALID_VALUE);
    snprintf(name, length, "Stand-in GPU");
    return CUDA_OK;
}

cuda_result cuDeviceGetAttribute(int *value, unsigned attribute, int device)
{
    static const int values[][2] = {{CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 4},
                                    {CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY, true},
                                    {CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, true},
                                    {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 9},
                                    {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 0},
                                    {CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY, true},
                                    {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, true},
                                    {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, true}};
    ENTER(NEEDS_INIT);
    REQUIRE(is_device(device), CUDA_ERROR_INVALID_DEVICE);
    for (int i = 0; i < (int)LENGTH_OF(values); i++) {
        if (values[i][0] == (int)attribute) {
            *value = values[i][1];
            return CUDA_OK;
        }
    }
    return CUDA_ERROR_INVALID_VALUE;
}

bool devices_are_peers(int device, int other)
{
    return device != other && setting("STAND_IN_PEERS", true);
}

cuda_result cuDeviceCanAccessPeer(int *can_access, int device, int peer)
{
    ENTER(NEEDS_INIT);
    REQUIRE(is_device(device) && is_device(peer), CUDA_ERROR_INVALID_DEVICE);
    *can_access = devices_are_peers(device, peer);
    return CUDA_OK;
}
