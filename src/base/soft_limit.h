/* The standard's "soft" limit on a number of processes: triplets such as "2:10:2", with commas between. */
#pragma once

/* The greatest number up to `limit` that the text allows; 0 if it allows none or is malformed. */
int soft_count(const char *text, int limit);
