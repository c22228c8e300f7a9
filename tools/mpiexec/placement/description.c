#include "mpiexec/placement/description.h"

enum { CELL_SIZE = 64, MARGIN = 18 };

static const char *plural(int count)
{
    return count == 1 ? "" : "s";
}

static int count_in_mask(const struct topology *topology, struct run run, const struct cpu_mask *mask)
{
    int count = 0;
    for (int position = run.first; position < run.end; position++)
        count += cpu_mask_has(mask, cpu_number(topology, position));
    return count;
}

static void print_list(FILE *stream, const char *noun, const struct cpu_mask *numbers)
{
    char *list = cpu_mask_format(numbers);
    fprintf(stream, "%s%s %s", noun, plural(cpu_mask_count(numbers)), list);
    free(list);
}

static void print_objects(FILE *stream, const struct topology *topology, enum level level,
                          const struct cpu_mask *cpus)
{
    struct runs objects = topology_objects(topology, level, topology_whole(topology));
    struct cpu_mask numbers = {0};
    for (int i = 0; i < objects.count; i++)
        if (count_in_mask(topology, objects.items[i], cpus) > 0)
            cpu_mask_add(&numbers, i);
    print_list(stream, level_names[level], &numbers);
    free(objects.items);
}

char *describe_seat(const struct topology *topology, const struct seat *seat)
{
    char *text;
    FILE *stream = text_open(&text);
    if (cpu_mask_count(&seat->cpus) == 0) {
        struct cpu_mask all = {0};
        topology_add_to_mask(topology, topology_whole(topology), &all);
        print_list(stream, "CPU", &all);
        fputs(" (not bound)", stream);
    } else {
        print_list(stream, "CPU", &seat->cpus);
        fputs(" (", stream);
        print_objects(stream, topology, LEVEL_SOCKET, &seat->cpus);
        fputs(", ", stream);
        print_objects(stream, topology, LEVEL_CORE, &seat->cpus);
        fputs(")", stream);
    }
    if (seat->gpus)
        fprintf(stream, ", GPU%s %s", strchr(seat->gpus, ',') ? "s" : "", seat->gpus);
    text_close(stream);
    return text;
}

char *describe_host(const char *name, const struct topology *topology, int ranks)
{
    static const enum level levels[] = {LEVEL_SOCKET, LEVEL_NUMA, LEVEL_CORE};
    char *text;
    FILE *stream = text_open(&text);
    fprintf(stream, "%s: %d rank%s; ", name, ranks, plural(ranks));
    for (size_t i = 0; i < LENGTH_OF(levels); i++) {
        int count = topology_count(topology, levels[i]);
        fprintf(stream, "%d %s%s, ", count, level_names[levels[i]], plural(count));
    }
    fprintf(stream, "%d CPU%s", topology->count, plural(topology->count));
    text_close(stream);
    return text;
}

struct drawing {
    FILE *stream;
    const struct topology *topology;
    struct runs cores;
    char (*cells)[CELL_SIZE]; /* for each core */
    int cell_width;
};

/* "." for no rank, "3/4" for ranks that divide its threads, and "*" for ranks that share a CPU. */
static void fill_cell(char cell[CELL_SIZE], const struct topology *topology, struct run core,
                      const struct host_job *job, const struct seat *seats)
{
    int length = 0;
    int taken = 0;
    for (int i = 0; i < job->count && length < CELL_SIZE; i++) {
        int threads = count_in_mask(topology, core, &seats[i].cpus);
        if (threads > 0)
            length +=
                snprintf(cell + length, CELL_SIZE - length, "%s%d", length ? "/" : "", job->ranks[i].rank);
        taken += threads;
    }
    if (length == 0 || length >= CELL_SIZE || taken > core.end - core.first)
        snprintf(cell, CELL_SIZE, "%s", length == 0 ? "." : "*");
}

static void draw_row(const struct drawing *drawing, int first, int end, bool shows_ranks)
{
    fputs(shows_ranks ? "rank" : "core", drawing->stream);
    for (int core = first; core < end; core++) {
        enum level boundary = topology_boundary(drawing->topology, drawing->cores.items[core].first);
        fputs(core > first && boundary == LEVEL_NUMA ? " |" : "", drawing->stream);
        if (shows_ranks)
            fprintf(drawing->stream, " %*s", drawing->cell_width, drawing->cells[core]);
        else
            fprintf(drawing->stream, " %*d", drawing->cell_width, core);
    }
    fputs("\n", drawing->stream);
}

/* A row ends with its socket, or else at the coarsest boundary in the second half of what fits. */
static int find_row_end(const struct drawing *drawing, int first, int columns)
{
    int best = first + 1;
    enum level best_level = LEVELS;
    for (int end = first + 1, width = MARGIN + 1 + drawing->cell_width; width <= columns; end++) {
        if (end == drawing->cores.count)
            return end;
        enum level level = topology_boundary(drawing->topology, drawing->cores.items[end].first);
        if (level == LEVEL_SOCKET)
            return end;
        if (level <= best_level || 2 * (best - first) < end - first) {
            best = end;
            best_level = level;
        }
        width += 1 + drawing->cell_width + (level == LEVEL_NUMA ? 2 : 0);
    }
    return best;
}

char *draw_host(const struct topology *topology, const struct host_job *job, const struct seat *seats,
                int columns)
{
    char *text;
    struct drawing drawing = {.stream = text_open(&text),
                              .topology = topology,
                              .cores = topology_objects(topology, LEVEL_CORE, topology_whole(topology))};
    drawing.cells = allocate(drawing.cores.count, CELL_SIZE);
    drawing.cell_width = snprintf(NULL, 0, "%d", drawing.cores.count - 1);
    for (int core = 0; core < drawing.cores.count; core++) {
        fill_cell(drawing.cells[core], topology, drawing.cores.items[core], job, seats);
        drawing.cell_width = (int)maximum(drawing.cell_width, (int64_t)strlen(drawing.cells[core]));
    }
    for (int first = 0, end, socket = 0; first < drawing.cores.count; first = end) {
        end = find_row_end(&drawing, first, columns);
        if (first == 0 || topology_boundary(topology, drawing.cores.items[first].first) == LEVEL_SOCKET)
            fprintf(drawing.stream, "  socket %-5d", socket++);
        else
            fprintf(drawing.stream, "%*s", MARGIN - (int)strlen("core"), "");
        draw_row(&drawing, first, end, false);
        fprintf(drawing.stream, "%*s", MARGIN - (int)strlen("rank"), "");
        draw_row(&drawing, first, end, true);
    }
    text_close(drawing.stream);
    free(drawing.cells);
    free(drawing.cores.items);
    return text;
}
