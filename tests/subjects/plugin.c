// A library for the workload `plugins`. The build names its one function.
#include "tests/workloads/workload.h"

#ifndef WORK
#define WORK work
#endif

void run_plugin(int64_t ns);

NAMED void WORK(int64_t ns)
{
    burn(ns);
}

void run_plugin(int64_t ns)
{
    WORK(ns);
}
