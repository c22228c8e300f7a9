/* Finds the communicators, datatypes, requests and windows that the program creates and never frees. */
#pragma once

/* Records an object that the current call returns to the program. Accepts NULL. */
void leaks_record(const void *object);

/* Clears the record at a new request's index, which may be that of a request that the program has freed. */
void leaks_forget(const void *request);

void leaks_report(void);
