/* What UCX tells only in print: its settings, its resources, and the lanes of an endpoint. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "transport/ucx/module/internal.h"

/* The caller frees the text. NULL on failure. */
static char *text_of(void (*print)(const void *subject, FILE *stream), const void *subject)
{
    char *text = NULL;
    size_t length;
    FILE *stream = open_memstream(&text, &length);
    if (!stream)
        return NULL;
    print(subject, stream);
    if (fclose(stream) == 0)
        return text;
    free(text);
    return NULL;
}

static bool prints(void (*print)(const void *subject, FILE *stream), const void *subject, const char *words)
{
    char *text = text_of(print, subject);
    bool is_there = text && strstr(text, words);
    free(text);
    return is_there;
}

/* Each line is UCX_NAME=VALUE. */
static void print_settings(const void *settings, FILE *stream)
{
    fputc('\n', stream);
    ucp_config_print(settings, stream, NULL, UCS_CONFIG_PRINT_CONFIG);
}

char *ucx_setting(const ucp_config_t *settings, const char *name)
{
    char start[64];
    int length = snprintf(start, sizeof start, "\nUCX_%s=", name);
    char *text = text_of(print_settings, settings);
    const char *line = text ? strstr(text, start) : NULL;
    char *value = line ? strndup(line + length, strcspn(line + length, "\n")) : NULL;
    free(text);
    return value;
}

/* A resource's line is like "# resource 5 : md 4 dev 3 flags -- rc_mlx5/mlx5_0:1". */
static void print_resources(const void *context, FILE *stream)
{
    ucp_context_print_info((ucp_context_h)context, stream);
}

bool ucx_uses_device(const char *name)
{
    char ending[UCX_DEVICE_NAME_LIMIT + sizeof "/\n"];
    snprintf(ending, sizeof ending, "/%s\n", name);
    return prints(print_resources, ucx.context, ending);
}

bool ucx_has_transport(const char *name)
{
    char start[32];
    snprintf(start, sizeof start, " %s/", name);
    return prints(print_resources, ucx.context, start);
}

/* Only reliable connections have gets and puts. */
uint64_t ucx_find_card_domains(void)
{
    uint64_t domains = 0;
    char *text = text_of(print_resources, ucx.context);
    char *rest = text;
    for (const char *line; (line = strsep(&rest, "\n"));) {
        const char *domain = strstr(line, " md ");
        if (domain && (strstr(line, " -- rc_") || strstr(line, " -- dc_")))
            domains |= UINT64_C(1) << strtoul(domain + strlen(" md "), NULL, 10) % 64;
    }
    free(text);
    return domains;
}

/* A lane's line is like "# lane[0]: 5:rc_mlx5/mlx5_0:1.0 md[4] -> md[4]/ib rma_bw#0 amo#0 am". */
static void print_lanes(const void *endpoint, FILE *stream)
{
    ucp_ep_print_info((ucp_ep_h)endpoint, stream);
}

bool ucx_has_card_lane(ucp_ep_h endpoint)
{
    return prints(print_lanes, endpoint, ":rc_") || prints(print_lanes, endpoint, ":dc_");
}

bool ucx_has_atomic_lane(ucp_ep_h endpoint)
{
    return prints(print_lanes, endpoint, " amo#");
}
