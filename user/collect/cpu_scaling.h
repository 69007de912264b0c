// Scales an interval's CPU samples to the CPU time that the kernel counted.
//
// Samples say where time went, but not exactly how much: there is chance in their number, some
// fall in time that a hypervisor stole, and the kernel skips others without saying so.
#pragma once

#include "profile/table.h"

// Adds the rows of `samples` to `scaled`; both are cpu tables. A thread that ran for at least
// `enough_ns` is scaled to its own total in `threads`. The rest are scaled together, if they add up
// to that: each alone has so few samples that those with none would be lost.
void scale_samples(const struct table *samples, const struct table *threads, uint64_t enough_ns,
                   struct table *scaled);
