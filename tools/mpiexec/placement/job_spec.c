#include "mpiexec/placement/job_spec.h"

struct app *job_spec_add_app(struct job_spec *spec)
{
    spec->apps = grow(spec->apps, spec->count, sizeof *spec->apps);
    return &spec->apps[spec->count++];
}

void job_spec_free(struct job_spec *spec)
{
    for (struct app *app = spec->apps; spec->count-- > 0; app++) {
        words_free(&app->words);
        words_free(&app->environment);
        words_free(&app->withheld);
        words_free(&app->info);
        free(app->abi);
        host_list_free(&app->hosts);
    }
    free(spec->apps);
    free(spec->home);
    *spec = (struct job_spec){0};
}
