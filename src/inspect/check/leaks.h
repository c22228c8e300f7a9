/* The communicators, datatypes, requests and windows that the program makes and never frees. */
#pragma once

/* The call that this thread is in has given the object to the program. Accepts NULL. */
void leaks_note(const void *object);

/* The library has made a request, perhaps where one of the program's was. */
void leaks_forget(const void *request);

void leaks_report(void);
