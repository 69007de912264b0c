// What changed between two profiles, with the old one scaled to the duration of the new.
#pragma once

#include "analysis/query.h"
#include "analysis/report.h"
#include "analysis/samples.h"

// The report's duration and quality are the new profile's. Both profiles must outlive it. It fails
// only for a query that diff_check refuses.
int diff_report(const struct profile *old, const struct profile *new, enum measures measures,
                const struct query *query, struct report **report, struct error *error);

int diff_check(const struct query *query, struct error *error);
