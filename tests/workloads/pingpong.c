// The benchmark's context switches: each time that it is told to go, two threads on one CPU pass a
// byte back and forth. Usage: pingpong [MILLISECONDS]
#include "workload.h"

static int there[2], back[2];

NAMED void ping(int64_t ns)
{
    for (int64_t end = clock_ns(CLOCK_MONOTONIC) + ns; clock_ns(CLOCK_MONOTONIC) < end;) {
        for (int i = 0; i < 100; i++) {
            send_byte(there[1]);
            receive_byte(back[0]);
        }
    }
}

NAMED void pong(void)
{
    while (receive_byte(there[0]))
        send_byte(back[1]);
}

int main(int argc, char **argv)
{
    struct thread partner;

    CHECK(pipe(there) == 0 && pipe(back) == 0);
    pin(pthread_self(), allowed_cpu(0));
    start_thread(&partner, "pong", pong);
    while (await_go())
        TIMED(ping, argument(argc, argv, 1, 1000) * MILLISECOND);
    return 0;
}
