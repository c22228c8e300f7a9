/* A folder of the test's own, and the ways that the tests open and inspect files in it. */
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include "check.h"

#define OK(call) CHECK_ERROR(call, MPI_SUCCESS)

/* For a function that stands in for one of libc's. */
#define VISIBLE __attribute__((visibility("default")))

static char scratch_folder[4096];

/* All ranks move into it. */
static inline void scratch_enter(void)
{
    if (world_rank == 0) {
        const char *parent = getenv("TMPDIR");
        snprintf(scratch_folder, sizeof scratch_folder, "%s/dunlin-io-XXXXXX", parent ? parent : "/tmp");
        CHECK(mkdtemp(scratch_folder));
    }
    MPI_Bcast(scratch_folder, sizeof scratch_folder, MPI_CHAR, 0, MPI_COMM_WORLD);
    CHECK_EQUAL(chdir(scratch_folder), 0);
}

/* Fails if any file was left behind, the library's or the test's. */
static inline void scratch_leave(void)
{
    CHECK_EQUAL(chdir("/"), 0);
    MPI_Barrier(MPI_COMM_WORLD);
    if (world_rank == 0)
        CHECK_EQUAL(rmdir(scratch_folder), 0);
}

static inline MPI_Info info_of(const char *key, const char *value)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, key, value);
    return info;
}

static inline void set_hint(MPI_File file, const char *key, int value)
{
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    MPI_Info info = info_of(key, text);
    OK(MPI_File_set_info(file, info));
    MPI_Info_free(&info);
}

static inline MPI_File open_file(const char *name, int mode)
{
    MPI_File file;
    OK(MPI_File_open(MPI_COMM_WORLD, name, mode, MPI_INFO_NULL, &file));
    return file;
}

/* It is named "data". */
static inline MPI_File open_temporary(void)
{
    return open_file("data", MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE);
}

/* Commits a datatype with a new extent, and frees the old one. */
static inline MPI_Datatype with_extent(MPI_Datatype datatype, MPI_Aint extent)
{
    MPI_Datatype resized;
    MPI_Type_create_resized(datatype, 0, extent, &resized);
    MPI_Type_commit(&resized);
    MPI_Type_free(&datatype);
    return resized;
}

/* The file goes round-robin to `ranks` ranks, `run` bytes at a time. */
static inline void view_round_robin(MPI_File file, int run, int ranks)
{
    MPI_Datatype filetype;
    MPI_Type_contiguous(run, MPI_BYTE, &filetype);
    filetype = with_extent(filetype, (MPI_Aint)run * ranks);
    OK(MPI_File_set_view(file, (MPI_Offset)run * world_rank, MPI_BYTE, filetype, "native", MPI_INFO_NULL));
    MPI_Type_free(&filetype);
}

static inline int count_of(const MPI_Status *status, MPI_Datatype datatype)
{
    int count;
    MPI_Get_count(status, datatype, &count);
    return count;
}

/* Reads "data" without MPI, once all ranks have come here and before any goes on. Returns its length. */
static inline ssize_t read_plainly(void *bytes, size_t capacity)
{
    MPI_Barrier(MPI_COMM_WORLD);
    int descriptor = open("data", O_RDONLY);
    ssize_t length = read(descriptor, bytes, capacity);
    CHECK(length >= 0);
    close(descriptor);
    MPI_Barrier(MPI_COMM_WORLD);
    return length;
}

static inline bool last_error_mentions(int error_class, const char *words)
{
    char text[MPI_MAX_ERROR_STRING];
    int length;
    MPI_Error_string(error_class, text, &length);
    return strstr(text, words);
}
