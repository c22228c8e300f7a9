#include "mpiexec/placement/job_spec.h"

struct section *plan_add_section(struct plan *plan)
{
    plan->sections = grow(plan->sections, plan->count, sizeof *plan->sections);
    return &plan->sections[plan->count++];
}

void plan_free(struct plan *plan)
{
    for (struct section *section = plan->sections; plan->count-- > 0; section++) {
        words_free(&section->words);
        words_free(&section->environment);
        words_free(&section->info);
        free(section->abi);
        host_list_free(&section->hosts);
    }
    free(plan->sections);
    free(plan->home);
    *plan = (struct plan){0};
}
