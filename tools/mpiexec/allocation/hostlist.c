#include "mpiexec/allocation/hostlist.h"

#include <ctype.h>
#include <search.h>

#include "mpiexec/common/text.h"
#include "mpiexec/link/frame.h"

#define DIGITS "0123456789"

enum { NAME_LIMIT = 255, DIGIT_LIMIT = 9, ENTRY_LIMIT = HOST_LIMIT / 8 };

static bool is_host_name(const char *name)
{
    for (const char *next = name; *next; next++)
        if (!isalnum((unsigned char)*next) && !strchr("._-:@%", *next))
            return false;
    return name[0] && name[0] != '-' && !strstr(name, "@-") && strlen(name) <= NAME_LIMIT;
}

static int compare_names(const void *left, const void *right)
{
    return strcasecmp(left, right);
}

static char *add_host(struct host_list *list, const char *name)
{
    if (!is_host_name(name))
        return format_text("\"%.*s\" is not a host name%s", NAME_LIMIT, name,
                           name[0] && strchr("+^!", name[0]) ? "; list the hosts to use by their names" : "");
    if (list->count >= ENTRY_LIMIT)
        return format_text("there are more than %d hosts", list->count);
    char *copy = copy_unless_empty(name);
    char *const *first = tsearch(copy, &list->names, compare_names);
    require(first, "get memory");
    list->entries = grow(list->entries, list->count, sizeof *list->entries);
    list->entries[list->count++] =
        (struct host_entry){.name = copy, .slots = 1, .is_bare = true, .is_repeat = *first != copy};
    return NULL;
}

static char *set_slots(struct host_list *list, const char *text)
{
    struct host_entry *entry = &list->entries[list->count - 1];
    entry->is_bare = false;
    if (parse_integer(text, 1, RANK_LIMIT, &entry->slots))
        return NULL;
    return format_text("\"%s\" is not a number of slots", text);
}

char *host_list_add(struct host_list *list, const char *name, const char *slots)
{
    char *problem = add_host(list, name);
    if (problem)
        return problem;
    return slots ? set_slots(list, slots) : format_text("no number of slots follows %s", name);
}

/* An IPv6 address needs brackets to be given slots. */
static char *add_host_and_slots(struct host_list *list, char *word)
{
    char *colon = strchr(word, ':');
    char *bracket = word[0] == '[' ? strchr(word, ']') : NULL;
    if (bracket && (!bracket[1] || bracket[1] == ':')) {
        colon = bracket[1] ? bracket + 1 : NULL;
        *bracket = '\0';
        word++;
    } else if (colon != strrchr(word, ':')) {
        colon = NULL;
    }
    if (colon)
        *colon = '\0';
    char *problem = add_host(list, word);
    return problem || !colon ? problem : set_slots(list, colon + 1);
}

char *host_list_parse(struct host_list *list, const char *text)
{
    char *copy = format_text("%s", text);
    char *problem = NULL;
    for (char *rest = copy; rest && !problem;)
        problem = add_host_and_slots(list, strsep(&rest, ","));
    free(copy);
    return problem;
}

static char *set_user(struct host_entry *entry, const char *user)
{
    if (!is_host_name(user))
        return format_text("\"%.*s\" is not a user's name", NAME_LIMIT, user);
    free(entry->user);
    entry->user = copy_unless_empty(user);
    return NULL;
}

static char *set_key(struct host_list *list, const char *key, const char *value)
{
    struct host_entry *entry = &list->entries[list->count - 1];
    if (is_among(key, "slots cpu count"))
        return set_slots(list, value);
    if (is_among(key, "max_slots max-slots slots_max slots-max max_cpu max-cpu cpu_max cpu-max max_count "
                      "max-count count_max count-max"))
        return parse_integer(value, 1, RANK_LIMIT, &entry->max_slots)
                   ? NULL
                   : format_text("\"%s\" is not a number of slots", value);
    if (is_among(key, "user username user_name user-name"))
        return set_user(entry, value);
    if (strcmp(key, "port") == 0)
        return parse_integer(value, 1, UINT16_MAX, &entry->port) ? NULL
                                                                 : format_text("\"%s\" is not a port", value);
    if (strcmp(key, "ifhn") == 0)
        return format_text("ifhn= is not supported; name the network with -iface");
    if (strcmp(key, "binding") == 0)
        return format_text("binding= is not supported; use -bind-to user:CPU,... or --rankfile");
    return format_text("\"%s\" is not understood; the keys are slots, max_slots, user and port", key);
}

/* As in Open MPI, max_slots is also the default for slots. */
static char *apply_max_slots(struct host_entry *entry)
{
    if (entry->is_bare)
        entry->slots = entry->max_slots;
    entry->is_bare = false;
    return entry->slots > entry->max_slots ? format_text("there are more slots than max_slots allows") : NULL;
}

char *host_list_parse_line(struct host_list *list, char *line)
{
    char *rest;
    char *host = strtok_r(line, BLANKS, &rest);
    char *problem = host ? add_host_and_slots(list, host) : NULL;
    for (const char *key; host && !problem && (key = strtok_r(NULL, BLANKS "=", &rest));) {
        const char *value = strtok_r(NULL, BLANKS "=", &rest);
        problem = value ? set_key(list, key, value)
                        : format_text("\"%s\" is not understood; write HOST, HOST:N or HOST slots=N", key);
    }
    if (host && !problem && list->entries[list->count - 1].max_slots)
        problem = apply_max_slots(&list->entries[list->count - 1]);
    return problem;
}

/* Merges consecutive lines for one host, so that a file with a line per slot stays below ENTRY_LIMIT. */
static void merge_last_entries(struct host_list *list)
{
    if (list->count < 2)
        return;
    struct host_entry *last = &list->entries[list->count - 1];
    struct host_entry *before = last - 1;
    if (strcasecmp(before->name, last->name) != 0 || before->slots > RANK_LIMIT - last->slots ||
        before->max_slots || last->max_slots || last->user || last->port)
        return;
    before->slots += last->slots;
    before->merged_lines++;
    before->is_bare = false;
    free(last->name);
    list->count--;
}

char *host_list_parse_lines(struct host_list *list, const char *text, size_t length,
                            host_line_parser *parse_line)
{
    if (memchr(text, '\0', length))
        return format_text("it is not plain text; save it as UTF-8");
    char *copy = memcpy(allocate(length + 1, 1), text, length);
    char *rest = copy + (skip_byte_order_mark(copy) - copy);
    bool names_host = false;
    int number = 0;
    char *problem = NULL;
    for (; rest && !problem; number++) {
        char *line = text_cut_line(&rest);
        int count_before = list->count;
        if (strstr(line, "//"))
            *strstr(line, "//") = '\0';
        problem = parse_line(list, line);
        names_host |= list->count > count_before;
        merge_last_entries(list);
    }
    free(copy);
    return problem || names_host ? explain(problem, "line %d", number) : format_text(NAMES_NO_HOST);
}

static bool read_digits(const char **text, int *value)
{
    size_t length = strspn(*text, DIGITS);
    if (length == 0 || length > DIGIT_LIMIT)
        return false;
    *value = (int)strtol(*text, NULL, 10);
    *text += length;
    return true;
}

bool parse_range(const char **text, int *first, int *last)
{
    if (!read_digits(text, first))
        return false;
    *last = *first;
    if (**text != '-')
        return true;
    ++*text;
    return read_digits(text, last) && *last >= *first;
}

/* Replaces the first bracket by each of its numbers in turn. Names never grow, which bounds the depth. */
static char *expand(struct host_list *list, const char *pattern) /* NOLINT(misc-no-recursion) */
{
    const char *opening = strchr(pattern, '[');
    const char *closing = opening ? strchr(opening, ']') : NULL;
    if (!closing || opening - pattern > NAME_LIMIT)
        return add_host(list, pattern);
    char *problem = NULL;
    for (const char *next = opening; next < closing && !problem;) {
        int width = (int)strspn(++next, DIGITS);
        int first = 0;
        int last = 0;
        if (!parse_range(&next, &first, &last) || (*next != ',' && next != closing))
            return format_text("\"%s\" has a malformed range", pattern);
        for (int number = first; number <= last && !problem; number++) {
            char *name =
                format_text("%.*s%0*d%s", (int)(opening - pattern), pattern, width, number, closing + 1);
            problem = expand(list, name);
            free(name);
        }
    }
    return problem;
}

static char *set_slurm_slots(struct host_list *list, int index, const char *tasks)
{
    for (const char *next = tasks; *next; next += *next == ',') {
        int slots = 0;
        int repeats = 1;
        bool is_valid = read_digits(&next, &slots) && slots > 0 && slots <= RANK_LIMIT;
        if (is_valid && starts_with(next, "(x")) {
            next += 2;
            is_valid = read_digits(&next, &repeats) && *next++ == ')';
        }
        if (!is_valid)
            return format_text("\"%s\" is not a list of task counts", tasks);
        while (repeats-- > 0 && index < list->count)
            list->entries[index++].slots = slots;
    }
    return NULL;
}

char *host_list_parse_ranges(struct host_list *list, const char *nodes, const char *tasks)
{
    int count_before = list->count;
    char *problem = NULL;
    do {
        size_t length = 0;
        for (bool is_inside = false; nodes[length] && (is_inside || nodes[length] != ','); length++)
            is_inside = nodes[length] == '[' || (is_inside && nodes[length] != ']');
        char *pattern = format_text("%.*s", (int)length, nodes);
        problem = expand(list, pattern);
        free(pattern);
        nodes += length;
    } while (!problem && *nodes++);
    return problem || !tasks ? problem : set_slurm_slots(list, count_before, tasks);
}

/* Whether `name` is `full` without its domain. A numeric address has no short form. */
static bool is_short_form(const char *name, const char *full)
{
    size_t length = strlen(name);
    return strncasecmp(name, full, length) == 0 && full[length] == '.' && name[strspn(name, DIGITS ".")];
}

const struct host_entry *host_list_find(const struct host_list *list, const char *name)
{
    for (int index = 0; index < list->count; index++)
        if (strcasecmp(list->entries[index].name, name) == 0)
            return &list->entries[index];
    const struct host_entry *similar = NULL;
    int similar_count = 0;
    for (int index = 0; index < list->count; index++) {
        const struct host_entry *entry = &list->entries[index];
        if (!entry->is_repeat && (is_short_form(name, entry->name) || is_short_form(entry->name, name))) {
            similar = entry;
            similar_count++;
        }
    }
    return similar_count == 1 ? similar : NULL;
}

struct host_entry *host_list_add_copy(struct host_list *list, const struct host_entry *entry)
{
    const char *problem = add_host(list, entry->name);
    if (problem)
        quit(STATUS_USAGE, "%s", problem);
    struct host_entry *added = &list->entries[list->count - 1];
    struct host_entry copy = *entry;
    copy.name = added->name;
    copy.is_repeat = added->is_repeat;
    copy.user = copy_unless_empty(entry->user);
    *added = copy;
    return added;
}

void host_list_remove_first(struct host_list *list)
{
    struct host_list rest = {0};
    for (int index = 1; index < list->count; index++)
        host_list_add_copy(&rest, &list->entries[index]);
    host_list_free(list);
    *list = rest;
}

static void keep_name(void *name)
{
    (void)name;
}

void host_list_free(struct host_list *list)
{
    tdestroy(list->names, keep_name);
    for (int i = 0; i < list->count; i++) {
        free(list->entries[i].name);
        free(list->entries[i].user);
    }
    free(list->entries);
    *list = (struct host_list){0};
}
