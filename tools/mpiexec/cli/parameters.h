/* Open MPI's MCA parameters, and the variables that other launchers read.
 *
 * Call these from a group's `finish`, when the whole command line is known, and let an option win over them.
 * `names` has spaces between synonyms, and the first that is set wins. An empty value counts as unset, and
 * the result is then NULL.
 *
 * A value that is found becomes the parser's current one: `typed` says where it came from, for messages, and
 * take_value returns it. So `if (find_variable(parser, "I_MPI_PERHOST")) set_ranks_per_host(parser);` works.
 */
#pragma once

#include "mpiexec/cli/parser.h"

/* Slurm puts this into other launchers' variables for extra arguments. It is not the user's wish. */
#define SLURMS_OWN_ARGUMENT "--external-launcher"

/* As its ranks see it: from its -env, or else from -genv or -x, or else from mpiexec's environment. */
const char *first_programs_variable(const struct options *options, const struct job_spec *spec,
                                    const char *name);

/* From an option that stands for it, or else the first program's. */
const char *find_variable(struct parser *parser, const char *names);

/* From --mca and its kin, or else from a variable with OMPI_MCA_, PRTE_MCA_ or PMIX_MCA_ before the name, or
 * else from --tune. */
const char *find_mca(struct parser *parser, const char *names);

/* Whether an MCA list of components, such as "^slurm,tm", rules out those for the allocation's scheduler. */
bool excludes_scheduler(const char *components, const struct allocation *allocation);

/* Takes the current value as a truth value: 1, true, yes, on or enable, or their opposites. */
bool take_truth(struct parser *parser);
