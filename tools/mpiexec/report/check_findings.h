/* Merges the findings of --check from all ranks, and formats them. */
#pragma once

#include "mpiexec/common/support.h"
#include "wire/observation_protocol.h"

struct findings {
    struct finding *items;
    int count;
    int errors;
};

/* Reads the fields of an ENTRY_FINDING from a rank of a job of this size. */
void findings_read(struct findings *findings, int size, int rank, struct reader *entry);

/* From malloc. `job_name` follows "the check". It frees the items. */
char *findings_format(struct findings *findings, int size, const char *job_name);
