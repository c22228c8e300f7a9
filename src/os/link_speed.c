#include "os/link_speed.h"

#include <dirent.h>
#include <net/if.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/kernel_file.h"

#define FOLDER "/sys/class/net/%s"
#define LOWER_PREFIX "lower_"

/* The kernel stacks interfaces no deeper. */
enum { DEPTH_LIMIT = 8, PATH_LIMIT = 64 + IF_NAMESIZE };

static bool has_entry(const char *interface, const char *entry)
{
    char path[PATH_LIMIT];
    return snprintf(path, sizeof path, FOLDER "/%s", interface, entry) < (int)sizeof path &&
           access(path, F_OK) == 0;
}

static DIR *open_folder(const char *interface, const char *entry)
{
    char path[PATH_LIMIT];
    return snprintf(path, sizeof path, FOLDER "/%s", interface, entry) < (int)sizeof path ? opendir(path)
                                                                                          : NULL;
}

/* An unknown speed reads as -1, with or without its sign. */
static int64_t stated_speed(const char *interface)
{
    char text[32];
    kernel_file_read(text, sizeof text, FOLDER "/speed", interface);
    int64_t speed = strtoll(text, NULL, 10);
    return speed > 0 && speed <= INT32_MAX ? speed : 0;
}

/* Older kernels state no speed for IPoIB. Its port has a rate, such as "100 Gb/sec (4X EDR)". */
static int64_t infiniband_speed(const char *interface)
{
    char text[64];
    DIR *devices = open_folder(interface, "device/infiniband");
    if (!devices)
        return 0;
    kernel_file_read(text, sizeof text, FOLDER "/dev_port", interface);
    long port = strtol(text, NULL, 10) + 1;
    int64_t speed = 0;
    for (const struct dirent *device; !speed && (device = readdir(devices));) {
        kernel_file_read(text, sizeof text, FOLDER "/device/infiniband/%s/ports/%ld/rate", interface,
                         device->d_name, port);
        speed = 1000 * strtoll(text, NULL, 10);
    }
    closedir(devices);
    return speed;
}

static int64_t speed_at(const char *interface, int depth);

/* -1 if it lies on no other interface. */
static int64_t fastest_below(const char *interface, int depth)
{
    DIR *folder = depth < DEPTH_LIMIT ? open_folder(interface, "") : NULL;
    if (!folder)
        return -1;
    int64_t fastest = -1;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (strncmp(entry->d_name, LOWER_PREFIX, strlen(LOWER_PREFIX)) == 0)
            fastest = maximum(fastest, speed_at(entry->d_name + strlen(LOWER_PREFIX), depth + 1));
    closedir(folder);
    return fastest;
}

/* A bond states the sum of its active links. A VLAN or a bridge is as fast as the fastest card below it. A
 * tunnel, and a bridge's port to a container or a guest, state a speed that no wire has. */
static int64_t speed_at(const char *interface, int depth)
{
    int64_t speed = has_entry(interface, "bonding") ? stated_speed(interface) : 0;
    if (speed > 0)
        return speed;
    speed = fastest_below(interface, depth);
    if (speed >= 0)
        return speed;
    if (depth > 0 ? !has_entry(interface, "device") : has_entry(interface, "tun_flags"))
        return 0;
    speed = stated_speed(interface);
    return speed > 0 ? speed : infiniband_speed(interface);
}

int64_t link_speed_of(const char *interface)
{
    return speed_at(interface, 0);
}
