// Names of JIT code, from the /tmp/perf-PID.map that a runtime writes.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct perf_map;

// `root_fd` is the process's root directory, borrowed until perf_map_close, and `pid` the number
// that the process knows itself by. The file need not exist yet.
struct perf_map *perf_map_open(int root_fd, uint32_t pid);
void perf_map_close(struct perf_map *map);

// Reads the whole lines that were added since the last call.
void perf_map_refresh(struct perf_map *map);

// The newest entry that covers `address`, or NULL. Valid until the next refresh.
const char *perf_map_name(const struct perf_map *map, uint64_t address);

size_t perf_map_memory_bytes(const struct perf_map *map);
