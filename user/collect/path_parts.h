// Paths as the BPF programs send them.
#pragma once

#include "bpf/types.h"

// The caller frees it.
char *path_from_parts(const struct path_parts *parts);
