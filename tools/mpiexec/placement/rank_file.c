#include "mpiexec/placement/rank_file.h"

#include "mpiexec/common/text.h"
#include "mpiexec/link/frame.h"
#include "mpiexec/placement/cpu_lists.h"

enum { NO_HOST = -1 };

static struct fixed_rank *find_rank(struct mapping *mapping, int rank)
{
    while (mapping->fixed_count <= rank) {
        mapping->fixed = grow(mapping->fixed, mapping->fixed_count, sizeof *mapping->fixed);
        mapping->fixed[mapping->fixed_count++].host = NO_HOST;
    }
    return &mapping->fixed[rank];
}

static char *set_host(struct mapping *mapping, struct fixed_rank *fixed, const char *name)
{
    struct host_list *hosts = &mapping->named_hosts;
    fixed->is_relative = strncasecmp(name, "+n", 2) == 0;
    if (fixed->is_relative)
        return parse_integer(name + 2, 0, HOST_LIMIT, &fixed->host)
                   ? NULL
                   : format_text("\"%s\" is not +n and a number", name);
    for (fixed->host = hosts->count - 1; fixed->host >= 0; fixed->host--)
        if (strcasecmp(hosts->entries[fixed->host].name, name) == 0)
            return NULL;
    fixed->host = hosts->count;
    return host_list_add(hosts, name, "1");
}

static char *parse_line(struct mapping *mapping, char *line)
{
    char *rest;
    const char *words[6] = {strtok_r(line, BLANKS "=", &rest)};
    if (!words[0])
        return NULL;
    for (size_t i = 1; i < LENGTH_OF(words); i++)
        words[i] = strtok_r(NULL, BLANKS "=", &rest);
    int rank;
    bool has_slot = words[4] && (strcmp(words[3], "slot") == 0 || strcmp(words[3], "slots") == 0);
    if (strcmp(words[0], "rank") != 0 || !words[2] || (words[3] && !has_slot) || words[5] ||
        !parse_integer(words[1], 0, RANK_LIMIT - 1, &rank))
        return format_text("write rank N=HOST slot=CORES");
    if (has_slot && !cpu_list_is_slot(words[4]))
        return format_text("\"%s\" is neither cores, as in 0-3, nor a socket's cores, as in 1:0-3", words[4]);
    struct fixed_rank *fixed = find_rank(mapping, rank);
    if (fixed->host != NO_HOST)
        return format_text("rank %d has a line already", rank);
    fixed->cpus = copy_unless_empty(words[4]);
    return set_host(mapping, fixed, words[2]);
}

char *rank_file_parse(struct mapping *mapping, const char *text, size_t length)
{
    if (memchr(text, '\0', length))
        return format_text("it is not plain text; save it as UTF-8");
    char *copy = format_text("%s", skip_byte_order_mark(text));
    char *problem = NULL;
    int number = 0;
    for (char *rest = copy; rest && !problem; number++)
        problem = parse_line(mapping, text_cut_line(&rest));
    free(copy);
    if (problem)
        return explain(problem, "line %d", number);
    for (int rank = 0; rank < maximum(mapping->fixed_count, 1); rank++)
        if (find_rank(mapping, rank)->host == NO_HOST)
            return format_text("rank %d has no line", rank);
    return NULL;
}

static bool add_ranks(struct mapping *mapping, int first_host, int hosts, int ranks_on_each)
{
    if ((int64_t)hosts * ranks_on_each > RANK_LIMIT - mapping->fixed_count)
        return false;
    for (int i = 0; i < hosts * ranks_on_each; i++)
        *find_rank(mapping, mapping->fixed_count) =
            (struct fixed_rank){.host = first_host + i / ranks_on_each, .is_relative = true};
    return true;
}

char *rank_map_parse(struct mapping *mapping, const char *text)
{
    static const char vector[] = "(vector,";
    bool is_vector = starts_with(text, vector);
    char *copy = format_text("%s", text + (is_vector ? strlen(vector) : 0));
    int numbers[3] = {0, 1, 1};
    int count = 0;
    bool is_good = true;
    char *rest;
    for (char *word = strtok_r(copy, "(), ", &rest); word && is_good; word = strtok_r(NULL, "(), ", &rest)) {
        is_good = parse_integer(word, count > 0, HOST_LIMIT, &numbers[count]);
        count = is_vector ? (count + 1) % (int)LENGTH_OF(numbers) : 0;
        is_good = is_good && (count > 0 || add_ranks(mapping, numbers[0], numbers[1], numbers[2]));
    }
    free(copy);
    mapping->repeats_fixed = true;
    return is_good && count == 0 && mapping->fixed_count > 0
               ? NULL
               : format_text("write the positions of hosts, as in 0,1,1, or (vector,(FIRST,HOSTS,RANKS))");
}
