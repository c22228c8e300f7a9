/* What a program may ask about the library and the machine. */
#pragma once

int inquire_version(int *version, int *subversion);
int inquire_library_version(char *version, int *length);
int inquire_processor_name(char *name, int *length);
double inquire_time(void);
double inquire_tick(void);

/* MPI_Pcontrol means something to profiling libraries alone. */
int ignore_profiling_level(int level);
