// A second chance, when a run ends, for JIT frames that had no name in their own interval. Java
// writes its map only on request or at exit, and other runtimes buffer theirs.
#pragma once

#include "collect/code_source.h"
#include "profile/merge.h"

#define MAX_LATE_PROCESSES 256

struct late_names;

struct late_names *late_names_new(void);
void late_names_free(struct late_names *late);

// Notes an unnamed address. Returns the build id to give its frame's file, by which the process is
// known again, or NULL if there is no room for another process.
const char *late_names_defer(struct late_names *late, const struct code_source *source,
                             uint64_t address);

// Reads the maps for the last time, and warns in `profile` of what still has no name. Returns false
// if nothing was deferred.
bool late_names_resolve(struct late_names *late, struct profile *profile);

// After that: what gives a copy of `from` those names. Valid until the next call.
struct rewrite late_names_rewrite(struct late_names *late, const struct profile *from);
