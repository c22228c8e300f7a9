#include "io/filesystem.h"

#include <sys/statfs.h>

/* By statfs's f_type. The kernel's headers lack many of these numbers. */
static const struct {
    uint32_t type;
    struct filesystem filesystem;
} kinds[] = {
    {0x0000ef53, {.coherence = COHERENCE_LOCAL, .is_mappable = true}}, /* ext2, ext3, ext4 */
    {0x58465342, {.coherence = COHERENCE_LOCAL, .is_mappable = true}}, /* XFS */
    {0x9123683e, {.coherence = COHERENCE_LOCAL, .is_mappable = true}}, /* Btrfs */
    {0xf2f52010, {.coherence = COHERENCE_LOCAL, .is_mappable = true}}, /* F2FS */
    {0x01021994, {.coherence = COHERENCE_LOCAL, .is_mappable = true}}, /* tmpfs */
    {0x794c7630, {.coherence = COHERENCE_LOCAL, .is_mappable = true}}, /* overlayfs */
    {0x2fc12fc1, {.coherence = COHERENCE_LOCAL}},                      /* ZFS */
    {0xca451a4e, {.coherence = COHERENCE_LOCAL}},                      /* bcachefs */
    {0x858458f6, {.coherence = COHERENCE_LOCAL}},                      /* ramfs */
    {0x00004d44, {.coherence = COHERENCE_LOCAL}},                      /* FAT */
    {0x2011bab0, {.coherence = COHERENCE_LOCAL}},                      /* exFAT */
    {0x73717368, {.coherence = COHERENCE_LOCAL}},                      /* SquashFS */

    {0x0bd00bd0, {.coherence = COHERENCE_FULL}}, /* Lustre, even without `flock` */
    {0x47504653, {.coherence = COHERENCE_FULL}}, /* GPFS, by byte-range tokens */
    {0x00c36400, {.coherence = COHERENCE_FULL}}, /* CephFS, by capabilities */

    /* BeeGFS passes O_DIRECT on to its servers' disks, which need alignment. */
    {0x19830326, {.coherence = COHERENCE_EXACT_WRITES}},

    {0x00006969, {.coherence = COHERENCE_WHEN_DIRECT}}, /* NFS */
    {0xff534d42, {.coherence = COHERENCE_WHEN_DIRECT}}, /* SMB 1 */
    {0xfe534d42, {.coherence = COHERENCE_WHEN_DIRECT}}, /* SMB 2 and 3, perhaps with `cache=loose` */

    /* One number covers every daemon, and the promises are the daemon's. */
    {0x65735546, {.coherence = COHERENCE_UNKNOWN, .is_fuse = true}},
};

static struct filesystem look_up(int result, const struct statfs *status)
{
    for (size_t index = 0; result == 0 && index < LENGTH_OF(kinds); index++)
        if ((uint32_t)status->f_type == kinds[index].type)
            return kinds[index].filesystem;
    return (struct filesystem){.coherence = COHERENCE_UNKNOWN};
}

struct filesystem filesystem_of_descriptor(int descriptor)
{
    struct statfs status;
    return look_up(fstatfs(descriptor, &status), &status);
}

struct filesystem filesystem_of_path(const char *path)
{
    struct statfs status;
    return look_up(statfs(path, &status), &status);
}
