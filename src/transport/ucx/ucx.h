/* UCX, for InfiniBand and RoCE. */
#pragma once

#include "transport/fabric/library.h"

extern INTERNAL const struct fabric_library ucx_library;
