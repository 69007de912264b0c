// Names of JIT code, from the /tmp/perf-PID.map that a runtime writes.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct perf_map;

struct perf_map_writer {
    uint32_t pid; // as the process knows itself
    uint32_t uid;
    uint64_t start_ns; // since the Unix epoch
};

// Anyone can put a file in /tmp, and one may be left from an earlier process with the same PID.
enum perf_map_state {
    PERF_MAP_ABSENT,
    PERF_MAP_FOREIGN, // owned by neither the writer's user nor root
    PERF_MAP_STALE,   // last written before the writer started
    PERF_MAP_READ,
};

// `root_fd` is the process's root directory, borrowed until perf_map_close. The file need not
// exist yet.
struct perf_map *perf_map_open(int root_fd, struct perf_map_writer writer);
void perf_map_close(struct perf_map *map);

// Reads the whole lines that were added since the last call.
void perf_map_refresh(struct perf_map *map);

// Of the last file that a refresh found.
enum perf_map_state perf_map_state(const struct perf_map *map);

// The newest entry that covers `address`, or NULL. Valid until the next refresh.
const char *perf_map_name(const struct perf_map *map, uint64_t address);

size_t perf_map_memory_bytes(const struct perf_map *map);
