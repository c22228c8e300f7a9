#include "mpiexec/head/launch.h"

#include <unistd.h>

#include "base/setting_table.h"
#include "base/soft_limit.h"
#include "mpiexec/head/pmi_server.h"
#include "wire/control_protocol.h"

static char *apply_soft_limit(struct app *app, const char *soft)
{
    int best = soft_count(soft, app->count);
    if (best == 0)
        return format_text("the soft limit \"%s\" allows no number of ranks from 1 to %d", soft, app->count);
    app->count = best;
    return NULL;
}

int launch_universe_size(const struct cluster *cluster, int size)
{
    const struct options *options = cluster->options;
    int slots = options->hosts.count > 0 ? job_map_count_slots(cluster, &options->hosts) : options->cpus;
    return options->universe_size ? options->universe_size : (int)maximum(slots, size);
}

char *launch_count_ranks(const struct cluster *cluster, struct job_spec *spec)
{
    int64_t size = 0;
    int64_t local_size = 0;
    for (struct app *app = spec->apps; app < spec->apps + spec->count; app++) {
        const char *soft = words_value(&app->info, "soft");
        if (app->count == 0)
            app->count =
                spec->count > 1 && app->hosts.count == 0 ? 1 : job_map_count_slots(cluster, &app->hosts);
        if (!words_value(&app->info, "maxprocs"))
            words_take(&app->info, format_text("maxprocs=%d", app->count));
        if (cluster->options->tolerates_faults)
            words_set(&app->info, CONTROL_TOLERANCE_KEY, "ulfm");
        char *problem = soft ? apply_soft_limit(app, soft) : NULL;
        if (problem)
            return problem;
        size += app->count;
        local_size += app->hosts.count + cluster->options->hosts.count == 0 ? app->count : 0;
    }
    if (size > RANK_LIMIT)
        return format_text("a job can have at most %d ranks", RANK_LIMIT);
    /* The agent makes the exact check, but only after gigabytes may have gone into describing the job. */
    int limit = cluster->options->descriptor_limit;
    if (limit && local_size > limit)
        return format_text("%d ranks on one host need more than the %d descriptors that `ulimit -Hn` allows",
                           (int)local_size, limit);
    return job_map_check(cluster, spec);
}

struct launch *launch_create(struct cluster *cluster, struct job_spec *spec, int number, struct job_id id)
{
    struct launch *launch = allocate(1, sizeof *launch);
    *launch = (struct launch){
        .number = number, .id = id, .spec = *spec, .rank_without_init = -1, .signal_time = FOREVER};
    launch->map = job_map_create(cluster, spec);
    launch->size = launch->map.size;
    launch->members = allocate(launch->size, sizeof *launch->members);
    for (int rank = 0; rank < launch->size; rank++) {
        const struct place *place = &launch->map.places[rank];
        launch->members[rank] = (struct member){.host = place->host, .app = place->app, .awaited = -1};
    }
    launch->running = launch->size;
    *spec = (struct job_spec){0};
    return launch;
}

static void put_settings(struct writer *writer, const struct words *overrides)
{
    struct words assignments = {0};
    for (const struct setting *setting = setting_table; setting < setting_table + SETTING_COUNT; setting++) {
        const char *value = words_value(overrides, setting->name);
        if (value || getenv(setting->name))
            words_set(&assignments, setting->name, value ? value : getenv(setting->name));
    }
    put_words(writer, &assignments);
    words_free(&assignments);
}

static void put_hosts(struct writer *writer, const struct launch *launch)
{
    bool spans_hosts = false;
    for (int rank = 0; rank < launch->size; rank++)
        spans_hosts |= launch->members[rank].host != launch->members[0].host;
    put_number(writer, spans_hosts);
    for (int rank = 0; spans_hosts && rank < launch->size; rank++)
        put_number(writer, launch->members[rank].host);
}

/* A command is its description (wire/control_protocol.h), home, folder, path, ABI, words, variables and
 * withheld variables. */
static void put_command(struct writer *writer, const struct options *options, const struct launch *launch,
                        int index, int universe_size, const char *parent_text)
{
    const struct app *app = &launch->spec.apps[index];
    const char *home = launch->spec.home;
    const char *wdir = words_value(&app->info, "wdir");
    char *folder =
        wdir && wdir[0] != '/' ? format_text("%s/%s", home, wdir) : format_text("%s", wdir ? wdir : home);
    struct words variables = {0};
    if (wdir || parent_text)
        words_set(&variables, "PWD", folder);
    words_assign_all(&variables, &options->environment);
    words_assign_all(&variables, &app->environment);

    struct writer description = {0};
    put_raw(&description, &launch->id, sizeof launch->id);
    put_number(&description, launch->size);
    put_number(&description, index);
    put_number(&description, universe_size);
    put_text(&description, parent_text);
    put_settings(&description, &variables);
    put_words(&description, &app->info);
    put_hosts(&description, launch);
    require(!description.failed, "get memory");

    put_bytes(writer, description.bytes, description.length);
    put_text(writer, home);
    put_text(writer, folder);
    put_text(writer, words_value(&app->info, "path"));
    put_text(writer, app->abi);
    put_words(writer, &app->words);
    put_words(writer, &variables);
    put_words(writer, &app->withheld);
    free(description.bytes);
    words_free(&variables);
    free(folder);
}

void launch_start(struct cluster *cluster, const struct launch *launch, int universe_size,
                  const char *parent_text)
{
    struct writer common = {0};
    put_number(&common, launch->number);
    put_number(&common, launch->size);
    put_number(&common, launch->spec.count);
    for (int index = 0; index < launch->spec.count; index++)
        put_command(&common, cluster->options, launch, index, universe_size, parent_text);

    require(!common.failed, "get memory");
    struct host_job *jobs = job_map_split(cluster, &launch->map, launch->number != FIRST_JOB);
    for (int host = LOCAL_HOST; host < cluster->count; host++) {
        if (jobs[host].count == 0)
            continue;
        size_t start = frame_begin(&cluster->outbox, FRAME_START, host);
        put_raw(&cluster->outbox, common.bytes, common.length);
        put_host_job(&cluster->outbox, &jobs[host]);
        frame_end(&cluster->outbox, start);
    }
    job_map_free_split(cluster, jobs);
    free(common.bytes);
}

void launch_free(struct launch *launch)
{
    for (int rank = 0; rank < launch->size; rank++) {
        free(launch->members[rank].address.bytes);
        free(launch->members[rank].fault_message.bytes);
        free(launch->members[rank].process.function);
        rank_wait_clear(&launch->members[rank].wait);
    }
    pmi_server_free(launch);
    free(launch->members);
    free(launch->map.places);
    job_spec_free(&launch->spec);
    free(launch);
}
