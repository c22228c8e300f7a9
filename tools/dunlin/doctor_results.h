/* What the doctor's job has found (doctor/records.h), and how that is printed. */
#pragma once

#include "doctor/records.h"
#include "os/compiler.h"

struct finding {
    int host;
    int position; /* among its host's */
    enum verdict verdict;
    char *subject;
    char *sentence;
};

struct link_result {
    int hosts[2]; /* the lower first */
    enum link_state state;
    struct speed speed;
    const char *ways[2]; /* as seen from each; may be empty */
};

struct host_result {
    char *name; /* NULL until it has reported */
    int finding_count;
};

/* All zeros at first. It lasts until the command ends. */
struct results {
    struct host_result *hosts;
    int host_count;
    struct finding *findings;
    int finding_count;
    struct link_result *links; /* each end's at first; print_links joins them */
    int link_count;

    int hosts_done;
    bool has_broken_link;
    bool is_stuck;

    bool prints_all;       /* nothing is summed up or left out */
    int printed[VERDICTS]; /* lines */
};

/* doctor_results.c */

/* Ends the command if it is NULL. */
void *require(void *memory);

/* False if the line is no record. */
bool results_take(struct results *results, const char *line);

const char *host_name(const struct results *results, int host);

/* The hosts that are marked, as in "node[1-4,7],gpu2". It comes from malloc. */
char *host_list(const struct results *results, const bool *is_listed);

void print_line(struct results *results, enum verdict verdict, const char *subject, const char *format, ...)
    PRINTF_LIKE(4);

/* doctor_findings.c */

void print_findings(struct results *results);

/* doctor_links.c */

void print_links(struct results *results);
