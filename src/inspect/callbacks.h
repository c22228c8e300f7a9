/* What the checks and the deadlock detector need of the runtime. */
#pragma once

#include "os/compiler.h"

struct inspect_callbacks {
    /* Whether a thread that is outside MPI may yet call it while another thread is inside. */
    bool (*allows_other_callers)(void);
};

extern INTERNAL struct inspect_callbacks inspect_callbacks;
