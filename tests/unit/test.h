// What every unit test needs: cmocka, and repeatable random numbers for property tests.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

// Declares a test that has no fixture.
#define TEST(name) static void name(__attribute__((unused)) void **state)

// A number below `limit`. The same seed gives the same sequence.
static inline uint64_t random_below(uint64_t *seed, uint64_t limit)
{
    *seed = *seed * 6364136223846793005U + 1442695040888963407U;
    return limit ? (*seed >> 24) % limit : 0;
}
