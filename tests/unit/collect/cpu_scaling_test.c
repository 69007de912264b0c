#include "tests/unit/test.h"

#include "base/memory.h"
#include "collect/cpu_scaling.h"
#include "profile/tables.h"

#define PERIOD UINT64_C(1000)
#define ENOUGH (8 * PERIOD)

static void add_thread(struct table *threads, uint64_t thread, uint64_t cpu_ns)
{
    table_add(threads, &thread, (uint64_t[THREAD_COLUMNS]){[THREAD_CPU_NS] = cpu_ns});
}

static void add_samples(struct table *samples, uint64_t thread, uint64_t stack, uint64_t count)
{
    table_add(samples, (uint64_t[]){thread, 0, stack}, (uint64_t[]){count * PERIOD, count});
}

static uint64_t time_of(const struct table *table, uint64_t thread, uint64_t stack)
{
    return table_find(table, (uint64_t[]){thread, 0, stack})[SAMPLE_NS];
}

TEST(a_busy_thread_is_scaled_to_its_own_time_and_a_few_samples_are_left_alone)
{
    SCOPED(table_free) struct table *threads = table_new(&threads_schema);
    SCOPED(table_free) struct table *samples = table_new(&cpu_schema);
    SCOPED(table_free) struct table *scaled = table_new(&cpu_schema);
    add_thread(threads, 1, 20 * PERIOD); // half of its samples fell in stolen time
    add_samples(samples, 1, 1, 30);
    add_samples(samples, 1, 2, 10);
    add_thread(threads, 2, PERIOD / 10);
    add_samples(samples, 2, 1, 1);
    scale_samples(samples, threads, ENOUGH, scaled);
    assert_int_equal(time_of(scaled, 1, 1), 15 * PERIOD);
    assert_int_equal(time_of(scaled, 1, 2), 5 * PERIOD);
    assert_int_equal(time_of(scaled, 2, 1), PERIOD);
    assert_int_equal(table_total(scaled, SAMPLE_COUNT), 41);
}

TEST(threads_too_short_to_be_sampled_lose_no_time)
{
    uint64_t seed = 5;
    SCOPED(table_free) struct table *threads = table_new(&threads_schema);
    SCOPED(table_free) struct table *samples = table_new(&cpu_schema);
    SCOPED(table_free) struct table *scaled = table_new(&cpu_schema);
    for (uint64_t thread = 0; thread < 1000; thread++) {
        uint64_t cpu_ns = random_below(&seed, PERIOD / 2);
        add_thread(threads, thread, cpu_ns);
        if (random_below(&seed, PERIOD) < cpu_ns)
            add_samples(samples, thread, 1, 1);
    }
    scale_samples(samples, threads, ENOUGH, scaled);
    uint64_t counted = table_total(threads, THREAD_CPU_NS);
    assert_in_range(table_total(scaled, SAMPLE_NS), counted - table_rows(scaled), counted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_busy_thread_is_scaled_to_its_own_time_and_a_few_samples_are_left_alone),
        cmocka_unit_test(threads_too_short_to_be_sampled_lose_no_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
