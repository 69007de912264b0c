// Facts about this machine.
#pragma once

#include <stdbool.h>

#define KERNEL_BTF "/sys/kernel/btf/vmlinux"

bool host_has_capability(unsigned capability);
bool host_has_tracepoint(const char *name);

// How many threads exist, in all namespaces; 0 if unknown.
unsigned host_thread_count(void);

// The number in a file such as a sysctl's, or `fallback`.
long host_read_number(const char *path, long fallback);
