// Time by stack. Stacks with the same functions are one, and each reason for waiting has its row.
#pragma once

#include "analysis/timing.h"

// Every stack, with all of its frames. The rows are in no order.
struct section *stack_table_add(const struct timing *timing, const char *key);

// The heaviest stacks among `samples`, cut down to the frames that tell a person most.
struct section *top_stacks_add(const struct timing *timing, const struct sample *samples,
                               const char *title, size_t limit);
