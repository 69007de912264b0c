#include "collect/cpu_scaling.h"

#include "base/memory.h"
#include "profile/tables.h"

#define POOL UINT64_MAX // in place of a thread

enum {
    GROUP_COUNTED_NS,
    GROUP_SAMPLED_NS
};

static const struct schema groups_schema = {
    .key_count = 1,
    .value_count = 2,
    .keys = {{"thread", KEY_NUMBER}},
    .values = {{"counted_ns", UNIT_NANOSECONDS, MERGE_SUM},
               {"sampled_ns", UNIT_NANOSECONDS, MERGE_SUM}},
};

static uint64_t group_of(const struct table *threads, uint64_t thread, uint64_t enough_ns)
{
    const uint64_t *totals = table_find(threads, &thread);
    return totals && totals[THREAD_CPU_NS] >= enough_ns ? thread : POOL;
}

void scale_samples(const struct table *samples, const struct table *threads, uint64_t enough_ns,
                   struct table *scaled)
{
    SCOPED(table_free) struct table *groups = table_new(&groups_schema);
    for (size_t row = 0; row < table_rows(threads); row++) {
        uint64_t group = group_of(threads, table_keys(threads, row)[0], enough_ns);
        table_add(groups, &group, (uint64_t[]){table_values(threads, row)[THREAD_CPU_NS], 0});
    }
    for (size_t row = 0; row < table_rows(samples); row++) {
        uint64_t group = group_of(threads, table_keys(samples, row)[SAMPLE_THREAD], enough_ns);
        table_add(groups, &group, (uint64_t[]){0, table_values(samples, row)[SAMPLE_NS]});
    }
    for (size_t row = 0; row < table_rows(samples); row++) {
        const uint64_t *keys = table_keys(samples, row);
        const uint64_t *values = table_values(samples, row);
        const uint64_t *group =
            table_find(groups, &(uint64_t){group_of(threads, keys[SAMPLE_THREAD], enough_ns)});
        uint64_t ns = values[SAMPLE_NS];
        if (ns && group[GROUP_COUNTED_NS] >= enough_ns)
            ns = (uint64_t)((unsigned __int128)ns * group[GROUP_COUNTED_NS] /
                            group[GROUP_SAMPLED_NS]);
        table_add(scaled, keys, (uint64_t[]){ns, values[SAMPLE_COUNT]});
    }
}
