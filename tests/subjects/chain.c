// chain [MILLISECONDS]: computes in main > outer > inner, then sleeps there briefly.
#include "tests/workloads/workload.h"

#ifdef FAR_CODE
// The linker puts this between the two segments of code.
char large_bss[256 << 20];
#define PLACED __attribute__((section(".far")))
#else
#define PLACED
#endif

void outer(int64_t ns);
NAMED PLACED void inner(int64_t ns);

__attribute__((noinline)) void outer(int64_t ns)
{
    TIMED(inner, ns);
}

NAMED PLACED void inner(int64_t ns)
{
    burn(ns);
    usleep(10000);
}

int main(int argc, char **argv)
{
    await_go();
    outer(argument(argc, argv, 1, 80) * MILLISECOND);
    return 0;
}
