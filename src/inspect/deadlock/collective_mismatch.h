/* Finds the collectives whose ranks disagree on their signature (coll/schedule/signature.h).
 *
 * Such ranks wait for each other in vain. A rank that has waited for a while sends its signature to those
 * that it waits for. Each compares them with its own once it has reached that collective, and answers only if
 * the wait is hopeless. The collective is then called off, with an error that names both sides.
 */
#pragma once

void mismatch_prepare(void);

/* Asks about this process's pending collectives; each rank is asked about each once. */
void mismatch_ask(void);

/* Deals with the questions that came before this process had reached their collectives. */
void mismatch_answer(void);

/* Drops those that are left. */
void mismatch_finish(void);
