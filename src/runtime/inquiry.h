/* Inquiries about the library, the host, the time and support for GPUs; and MPI_Pcontrol. */
#pragma once

int inquire_version(int *version, int *subversion);
int inquire_library_version(char *version, int *length);
int inquire_processor_name(char *name, int *length);
double inquire_time(void);
double inquire_tick(void);

/* `type` is one of the MPIX_GPU_SUPPORT_ constants. The first gives 1 or 0, and needs no lock. */
int inquire_gpu(int type);
int inquire_gpu_support(int type, int *is_supported);

/* MPI_Pcontrol means something to profiling libraries alone. */
int ignore_profiling_level(int level);
