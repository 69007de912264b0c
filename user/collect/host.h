// What this machine allows.
#pragma once

#include "base/error.h"

#include <stdbool.h>

// Fails, naming the one thing that is missing, if bpfprof cannot profile here.
int host_check(struct error *error);

bool host_has_tracepoint(const char *name);

// How many threads exist, in all namespaces; 0 if unknown.
unsigned host_thread_count(void);

// The number in a file such as a sysctl's, or `fallback`.
long host_read_number(const char *path, long fallback);
