// A small order service with a flaw for a profiler to find: it talks to its bank while holding the
// lock on its ledger, so workers spend more time queueing for that lock than computing.

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

#define WORKERS 3
#define ORDERS_EACH 100
#define BANK_LATENCY_US 6000

// Keeps these small functions apart, as those of a real program would be.
#define SEPARATE __attribute__((noinline))

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;
static uint64_t ledger;

static SEPARATE uint64_t parse_order(uint64_t order)
{
    for (int i = 0; i < 1000000; i++)
        order = (order ^ (order >> 31)) * 31 + i;
    return order;
}

static SEPARATE uint64_t price_order(uint64_t order)
{
    for (int i = 0; i < 2000000; i++)
        order = (order ^ (order >> 29)) * 0xbf58476d1ce4e5b9 + 1;
    return order % 100;
}

static SEPARATE void call_bank(void)
{
    usleep(BANK_LATENCY_US);
}

static SEPARATE void record_payment(uint64_t price)
{
    pthread_mutex_lock(&ledger_lock);
    call_bank();
    ledger += price;
    pthread_mutex_unlock(&ledger_lock);
}

static void *serve_orders(void *unused)
{
    for (uint64_t order = 0; order < ORDERS_EACH; order++)
        record_payment(price_order(parse_order(order)));
    return unused;
}

int main(void)
{
    pthread_t workers[WORKERS];

    for (int i = 0; i < WORKERS; i++) {
        if (pthread_create(&workers[i], NULL, serve_orders, NULL) != 0) {
            fputs("orders: cannot start a thread\n", stderr);
            return 1;
        }
    }
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    printf("orders: served %d, worth %lu\n\n", WORKERS * ORDERS_EACH, ledger);
    return 0;
}
