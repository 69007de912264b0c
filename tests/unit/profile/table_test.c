#include "profile/table.h"

#include "tests/unit/test.h"

static const struct schema schema = {
    .name = "test",
    .key_count = 2,
    .value_count = 3,
    .keys = {{"a", KEY_NUMBER}, {"b", KEY_NUMBER}},
    .values = {{"sum", UNIT_COUNT, MERGE_SUM},
               {"max", UNIT_COUNT, MERGE_MAX},
               {"last", UNIT_COUNT, MERGE_LAST}},
};

static void add(struct table *table, uint64_t key, uint64_t value)
{
    table_add(table, (uint64_t[]){7, key}, (uint64_t[]){value, value, value});
}

static void assert_row(const struct table *table, uint64_t key, const uint64_t expected[3])
{
    const uint64_t *values = table_find(table, (uint64_t[]){7, key});
    assert_non_null(values);
    assert_memory_equal(values, expected, 3 * sizeof *expected);
}

TEST(values_merge_by_their_rules)
{
    struct table *table = table_new(&schema);
    add(table, 1, 5);
    add(table, 2, 1);
    add(table, 1, 3);
    assert_int_equal(table_rows(table), 2);
    assert_row(table, 1, (uint64_t[]){8, 5, 3});
    assert_int_equal(table_total(table, 0), 9);
    assert_int_equal(table_total(table, 1), 5);
    assert_null(table_find(table, (uint64_t[]){8, 1}));
    table_free(table);
}

TEST(an_unknown_part_spoils_only_a_sum)
{
    struct table *table = table_new(&schema);
    add(table, 1, 5);
    add(table, 1, VALUE_UNKNOWN);
    add(table, 2, VALUE_UNKNOWN);
    add(table, 2, 0);
    assert_row(table, 1, (uint64_t[]){VALUE_UNKNOWN, 5, 5});
    assert_row(table, 2, (uint64_t[]){VALUE_UNKNOWN, 0, 0});
    table_free(table);
}

TEST(a_missing_table_reads_as_empty)
{
    assert_int_equal(table_rows(NULL), 0);
    assert_int_equal(table_total(NULL, 0), 0);
    assert_null(table_find(NULL, (uint64_t[]){7, 1}));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_merge_by_their_rules),
        cmocka_unit_test(an_unknown_part_spoils_only_a_sum),
        cmocka_unit_test(a_missing_table_reads_as_empty),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
