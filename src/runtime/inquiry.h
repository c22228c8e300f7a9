/* MPI_Get_version, MPI_Get_library_version, MPI_Get_processor_name, MPI_Wtime, MPI_Wtick and MPI_Pcontrol. */
#pragma once

int inquire_version(int *version, int *subversion);
int inquire_library_version(char *version, int *length);
int inquire_processor_name(char *name, int *length);
double inquire_time(void);
double inquire_tick(void);

/* MPI_Pcontrol means something to profiling libraries alone. */
int ignore_profiling_level(int level);
