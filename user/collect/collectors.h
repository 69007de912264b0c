// The collectors that one run uses, and the order of a drain.
#pragma once

#include "collect/census.h"

struct collectors {
    struct machinery *machinery;
    struct census census;
    struct running_collector *running;
};

// Loads and attaches what the options ask for. collectors_close is due even if it fails.
int collectors_open(struct collectors *collectors, struct machinery *machinery,
                    struct error *error);
void collectors_close(struct collectors *collectors);

// Starts the profile.
int collectors_begin(struct collectors *collectors, struct error *error);

// Ends an interval, and gives its raw profile (see drain.h) and its end on CLOCK_MONOTONIC.
int collectors_drain(struct collectors *collectors, bool last, struct profile **raw,
                     uint64_t *ended_ns, struct error *error);
