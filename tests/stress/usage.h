/* What a rank holds between two rounds, when the program itself holds nothing. The driver judges it. */
#pragma once

#include "check.h"
#include "heap_use.h"

#include <dirent.h>
#include <malloc.h>
#include <sys/stat.h>

struct usage {
    int64_t heap;     /* bytes from malloc */
    int64_t resident; /* bytes of private memory */
    int64_t shared;   /* bytes in the files in memory that it has open */
    int64_t mapped;   /* bytes of shared mappings */
    int64_t descriptors;
};

static void measure_descriptors(struct usage *usage)
{
    DIR *folder = opendir("/proc/self/fd");
    CHECK(folder);
    for (struct dirent *entry; (entry = readdir(folder));) {
        struct stat file;
        if (entry->d_name[0] == '.' || fstatat(dirfd(folder), entry->d_name, &file, 0) != 0)
            continue;
        usage->descriptors++;
        if (S_ISREG(file.st_mode) && file.st_nlink == 0)
            usage->shared += file.st_blocks * 512;
    }
    closedir(folder);
}

static int64_t private_bytes(void)
{
    FILE *file = fopen("/proc/self/statm", "r");
    int64_t resident, shared;
    CHECK(file);
    CHECK_EQUAL(fscanf(file, "%*s %" SCNd64 " %" SCNd64, &resident, &shared), 2);
    fclose(file);
    return (resident - shared) * sysconf(_SC_PAGESIZE);
}

static int64_t bytes_mapped_shared(void)
{
    FILE *file = fopen("/proc/self/maps", "r");
    CHECK(file);
    uint64_t start, end, total = 0;
    char sharing;
    while (fscanf(file, "%" SCNx64 "-%" SCNx64 " %*3c%c%*[^\n]", &start, &end, &sharing) == 3)
        total += sharing == 's' ? end - start : 0;
    fclose(file);
    return (int64_t)total;
}

static void report_usage(int round, int children)
{
    malloc_trim(0);
    struct usage usage = {
        .heap = heap_bytes_in_use(), .resident = private_bytes(), .mapped = bytes_mapped_shared()};
    measure_descriptors(&usage);
    printf("round %d rank %d children %d heap %" PRId64 " resident %" PRId64 " shared %" PRId64
           " mapped %" PRId64 " descriptors %" PRId64 "\n",
           round, world_rank, children, usage.heap, usage.resident, usage.shared, usage.mapped,
           usage.descriptors);
    fflush(stdout);
}
