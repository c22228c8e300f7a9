/* libfabric, for EFA, Slingshot and Omni-Path. */
#pragma once

#include "transport/fabric/library.h"

extern INTERNAL const struct fabric_library ofi_library;
