#include "mpiexec/placement/job_spec.h"

struct section *job_spec_add_section(struct job_spec *job_spec)
{
    job_spec->sections = grow(job_spec->sections, job_spec->count, sizeof *job_spec->sections);
    return &job_spec->sections[job_spec->count++];
}

void job_spec_free(struct job_spec *job_spec)
{
    for (struct section *section = job_spec->sections; job_spec->count-- > 0; section++) {
        words_free(&section->words);
        words_free(&section->environment);
        words_free(&section->info);
        free(section->abi);
        host_list_free(&section->hosts);
    }
    free(job_spec->sections);
    free(job_spec->home);
    *job_spec = (struct job_spec){0};
}
