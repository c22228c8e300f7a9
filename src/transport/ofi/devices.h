/* The cards that libfabric drives, as the kernel lists them, and which of its domains a rank uses. */
#pragma once

#include "transport/fabric/library.h"
#include "transport/ofi/module.h"

/* As `fit` in struct fabric_library. */
enum fabric_fit ofi_fit(void);

bool host_has_efa(void);
bool host_has_slingshot(void);
bool host_has_soft_roce(void);

/* NULL if a card is ready and DUNLIN_INTERFACES allows it, or else a sentence that says what is in the way.
 */
const char *ofi_obstacle(void);

/* Of the domains that DUNLIN_INTERFACES allows, that of the nearest card, or else of the best interface. */
int ofi_choose_domain(const struct ofi_domain *domains, int count, int local_rank);
