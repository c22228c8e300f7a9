/* The commands of `dunlin` that have files of their own. Each gets the words after its name, which end with
 * NULL, and returns the exit status. */
#pragma once

enum { EXIT_USAGE = 2 };

int show_environment(char **arguments);
int show_status(char **arguments);
int run_doctor(char **arguments);

/* This one takes no words. */
int show_jobs(void);
