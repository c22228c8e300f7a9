/* Finds the collectives whose ranks disagree on their signature (coll/schedule/signature.h).
 *
 * Such ranks would wait for each other for ever. A rank that has waited for a while sends its signature to
 * those that it waits for. Each compares them with its own once it has reached that collective, and answers
 * only if the wait can never end. The collective is then cancelled, with an error that names both sides.
 */
#pragma once

void mismatch_prepare(void);

/* Queries the ranks that this process's collectives wait for, each rank once for each collective. */
void mismatch_query(void);

/* Answers the queries that came before this process had reached their collectives. */
void mismatch_answer(void);

/* Drops the unanswered queries. */
void mismatch_finish(void);
