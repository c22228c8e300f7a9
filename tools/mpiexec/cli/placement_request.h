/* What the files of placement options share. placement_options.c has their table. */
#pragma once

#include "mpiexec/cli/parameters.h"

/* Open MPI's and Hydra's options (map_options.c). They are noted as they come, since each depends on the
 * others. One that has a fixed meaning, such as --bycore, has the value of the option that replaces it as its
 * `info_key`; in that, "%s" stands for its own value. */
void note_map_by(struct parser *parser);
void note_rank_by(struct parser *parser);
void note_bind_to(struct parser *parser);
void note_cpu_set(struct parser *parser);
void note_rank_file(struct parser *parser);
void note_rank_map(struct parser *parser);

/* What an option or a parameter sets. */
enum subject { MAPPING, RANKING, BINDING, CPU_SET, WIDTH, MODIFIER, GPUS, SUBJECTS };

/* A job has one placement, so this quits if an earlier program has given the subject only other values. */
void require_same_placement(const struct parser *parser, enum subject subject, const char *value);

/* Adds what their parameters and variables say, and sets the mapping and the binding. False if nothing has
 * chosen the CPUs. */
bool apply_map_options(struct parser *parser);

/* Intel MPI's options and variables (pin_options.c). */
void note_pin_properties(struct parser *parser);
void set_cpu_bind(struct parser *parser);
void apply_per_host_variable(struct parser *parser);
void apply_pin_variables(struct parser *parser);

/* The position of a word, in any case, in a list with spaces between; or -1. */
int position_in(const char *word, const char *words);

/* Keeps a text from malloc until mpiexec ends. */
const char *keep_text(char *text);

/* A list of the kernel's or of logical numbers, such as "0,4-5", with an item for each number: "0 4 5". From
 * malloc, or NULL if it is malformed. In it, -1 becomes the item for a rank that is not bound. */
char *itemize_numbers(const char *list);
