// Tells waiting for work from waiting that delays something. docs/commands.md states the rule.
#pragma once

#include "analysis/samples.h"

// Moves the idle waits out of `*samples`, and returns them as a growable array.
struct sample *idle_waits_take(const struct profile *profile, struct sample **samples);

// Whether so little happened besides idle waits that they are the whole story.
bool only_idleness(const struct profile *profile, const struct sample *others);

// Whether a user function's name says that it takes a lock.
bool name_takes_lock(const char *function);
