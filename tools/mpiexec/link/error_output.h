/* What a command that starts agents prints, kept to explain why a host is lost. */
#pragma once

#include "mpiexec/common/event_loop.h"

struct error_output {
    struct watch watch;
    struct queue tail; /* the latest bytes, with blanks for control characters */
    struct writer line;
    void (*line_ended)(struct error_output *output, const char *line); /* or NULL */
};

/* Starts afresh, and returns the descriptor for the command. */
int error_output_open(struct error_output *output);

/* Takes in what has been written so far. */
void error_output_read(struct error_output *output);

/* The text, followed by a colon and the tail if there is one. From malloc. */
char *error_output_quote(const struct error_output *output, const char *text);

void error_output_close(struct error_output *output);
