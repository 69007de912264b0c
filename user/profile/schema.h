// What a table holds. Merging and storing are written against these descriptions alone.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// A value that could not be measured. It is never shown as 0.
#define VALUE_UNKNOWN UINT64_MAX

#define MAX_KEYS 8
#define MAX_VALUES 24

enum key_kind {
    KEY_THREAD, // a thread_id
    KEY_STACK,  // a stack_id
    KEY_LABEL,  // a string_id
    KEY_NUMBER, // itself: an address, a PID, a histogram's bucket
};

enum unit {
    UNIT_COUNT,
    UNIT_NANOSECONDS,
    UNIT_BYTES,
};

enum merge_rule {
    MERGE_SUM,  // unknown if any part is unknown
    MERGE_MAX,  // of the known parts
    MERGE_LAST, // the latest known part
};

struct key_column {
    const char *name;
    enum key_kind kind;
};

struct value_column {
    const char *name;
    enum unit unit;
    enum merge_rule merge;
    bool estimated; // from samples, not counted
};

struct schema {
    const char *name;
    unsigned key_count;
    unsigned value_count;
    struct key_column keys[MAX_KEYS];
    struct value_column values[MAX_VALUES];
};
