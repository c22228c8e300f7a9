#include "inspect/check/findings.h"

#include <search.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "boot/control_socket.h"
#include "inspect/allocation.h"
#include "inspect/call_sites.h"

struct finding {
    enum severity severity;
    int64_t unreported;
    char headline[3 * SITE_NAME_LIMIT];
};

static void *findings;

static int compare_findings(const void *left, const void *right)
{
    return strcmp(((const struct finding *)left)->headline, ((const struct finding *)right)->headline);
}

/* A failure to send is ignored: a broken control socket means that the job is ending. */
static void report(struct finding *finding, const char *example)
{
    struct writer message = control_socket_message(CONTROL_OBSERVED);
    put_number(&message, ENTRY_FINDING);
    put_number(&message, finding->severity);
    put_text(&message, finding->headline);
    put_text(&message, example);
    put_wide(&message, finding->unreported);
    if (message.failed)
        error_fatal("out of memory for a finding of --check");
    control_socket_send(&message);
    finding->unreported = 0;
}

void finding_add(enum severity severity, const char *example, const char *headline_format, ...)
{
    struct finding key = {.severity = severity, .unreported = 1};
    va_list arguments;
    va_start(arguments, headline_format);
    vsnprintf(key.headline, sizeof key.headline, headline_format, arguments);
    va_end(arguments);
    struct finding **known = tfind(&key, &findings, compare_findings);
    if (known) {
        (*known)->unreported++;
        return;
    }
    struct finding *finding = require_memory(malloc(sizeof *finding));
    *finding = key;
    require_memory(tsearch(finding, &findings, compare_findings));
    if (control_socket_descriptor >= 0)
        report(finding, example);
    else
        error_print("%s: %s%s%s", severity_name(severity), key.headline, example[0] ? "; " : "", example);
}

static void report_node(const void *node, VISIT visit, int depth)
{
    (void)depth;
    struct finding *finding = *(struct finding *const *)node;
    if ((visit == postorder || visit == leaf) && finding->unreported > 0)
        report(finding, "");
}

void findings_report(void)
{
    if (control_socket_descriptor < 0)
        return;
    control_socket_send_kind(CONTROL_OBSERVED);
    twalk(findings, report_node);
}
