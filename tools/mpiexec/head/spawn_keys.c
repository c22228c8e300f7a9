#include "mpiexec/head/spawn_keys.h"

#include "mpiexec/allocation/host_file.h"

static const char *first_value(const struct app *app, const char *key, const char *synonym)
{
    const char *value = words_value(&app->info, key);
    return value ? value : words_value(&app->info, synonym);
}

/* A line is NAME=VALUE, or the name of one of mpiexec's variables. */
static char *set_variables(struct app *app, const char *key)
{
    char *lines = copy_unless_empty(words_value(&app->info, key));
    char *problem = NULL;
    for (char *rest = lines; rest && !problem;) {
        const char *line = strsep(&rest, "\n");
        if (line[0] == '=')
            problem = format_text("the info key %s has \"%s\", which names no variable", key, line);
        else if (strchr(line, '='))
            words_assign(&app->environment, line);
        else if (getenv(line))
            words_set(&app->environment, line, getenv(line));
    }
    free(lines);
    return problem;
}

/* Both MPICH and Open MPI have this key, so the program's ABI decides what a bare name means. */
static char *read_host_file(struct host_list *hosts, const char *path, const struct app *app,
                            const char *home, const struct options *options)
{
    char *whole = path[0] == '/' ? format_text("%s", path) : format_text("%s/%s", home, path);
    char *problem = host_file_read(hosts, whole);
    if (!problem && !(app->abi && strcmp(app->abi, "mpich") == 0))
        host_file_fill_slots(hosts, OPEN_MPI_DEFAULT_SLOTS, &options->allocation.hosts);
    free(whole);
    return problem;
}

/* With both keys, the file only says how to log in to the hosts. */
static char *choose_hosts(struct app *app, const char *home, const struct options *options)
{
    const char *names = first_value(app, "host", "hosts");
    names = names ? names : words_value(&app->info, "add-host");
    const char *path = first_value(app, "hostfile", "add-hostfile");
    struct host_list file = {0};
    char *problem = path ? read_host_file(names ? &file : &app->hosts, path, app, home, options) : NULL;
    if (!problem && names)
        problem = host_list_parse(&app->hosts, names);
    if (!problem && names)
        host_file_copy_logins(&app->hosts, &file);
    host_list_free(&file);
    return problem;
}

char *spawn_keys_apply(struct app *app, const char *home, const struct options *options)
{
    char *problem = set_variables(app, "env");
    if (!problem)
        problem = set_variables(app, "ompi_param");
    return problem ? problem : choose_hosts(app, home, options);
}
