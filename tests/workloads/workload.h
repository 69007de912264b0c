// What workloads share: their own clocks, and how they talk to a test.
//
// A workload sets itself up, calls await_go(), works, and prints one line of JSON for each
// function or thread that it timed. tools/harness/workload.py is the other end.
#pragma once

#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define MILLISECOND 1000000L
#define SECOND (1000 * MILLISECOND)

// A function that tests look for: never inlined, cloned or merged with its twin.
#if __has_attribute(noipa)
#define NAMED static __attribute__((noipa))
#else
#define NAMED static __attribute__((noinline))
#endif
#define HELPER static inline __attribute__((unused))

#define CHECK(condition) check(condition, #condition)

HELPER void check(bool holds, const char *condition)
{
    if (!holds)
        err(1, "failed: %s", condition);
}

HELPER long argument(int argc, char **argv, int index, long fallback)
{
    return index < argc ? strtol(argv[index], NULL, 10) : fallback;
}

HELPER int64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    CHECK(clock_gettime(clock, &now) == 0);
    return now.tv_sec * SECOND + now.tv_nsec;
}

struct clocks {
    int64_t wall_ns, cpu_ns, runq_ns;
    struct rusage usage;
};

HELPER int64_t run_queue_ns(void)
{
    char text[96] = "";
    int fd = open("/proc/thread-self/schedstat", O_RDONLY);
    CHECK(fd >= 0 && read(fd, text, sizeof(text) - 1) > 0);
    close(fd);
    return strtoll(text + strcspn(text, " "), NULL, 10);
}

// The calling thread's clocks, all of one moment: read again if it was preempted between them.
HELPER struct clocks read_clocks(void)
{
    struct clocks now;
    do {
        now.runq_ns = run_queue_ns();
        CHECK(getrusage(RUSAGE_THREAD, &now.usage) == 0);
        now.cpu_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
        now.wall_ns = clock_ns(CLOCK_MONOTONIC);
    } while (now.runq_ns != run_queue_ns());
    return now;
}

HELPER void report(const char *name, pid_t tid, const struct clocks *from, const struct clocks *to)
{
    dprintf(STDOUT_FILENO,
            "{\"name\": \"%s\", \"pid\": %d, \"tid\": %d, \"start_ns\": %ld, \"wall_ns\": %ld, "
            "\"cpu_ns\": %ld, \"runq_ns\": %ld, \"voluntary_switches\": %ld, "
            "\"involuntary_switches\": %ld, \"minor_faults\": %ld}\n",
            name, getpid(), tid, from->wall_ns, to->wall_ns - from->wall_ns,
            to->cpu_ns - from->cpu_ns, to->runq_ns - from->runq_ns,
            to->usage.ru_nvcsw - from->usage.ru_nvcsw, to->usage.ru_nivcsw - from->usage.ru_nivcsw,
            to->usage.ru_minflt - from->usage.ru_minflt);
}

// Calls a function, and reports the call under the function's name.
#define TIMED(function, ...)                       \
    do {                                           \
        struct clocks from_ = read_clocks();       \
        function(__VA_ARGS__);                     \
        struct clocks to_ = read_clocks();         \
        report(#function, gettid(), &from_, &to_); \
    } while (0)

// Reports an instant: for telling a test that something has happened, and in which thread.
HELPER void announce(const char *name)
{
    struct clocks now = read_clocks();
    report(name, gettid(), &now, &now);
}

// Announces "ready" and waits for a byte. False if standard input has ended instead, as it
// already has when no test is there to wait for.
HELPER bool await_go(void)
{
    char byte;
    announce("ready");
    return read(STDIN_FILENO, &byte, 1) == 1;
}

// Computes in the caller's own frame until `clock` has advanced by `ns`.
HELPER __attribute__((always_inline)) void spin_on(clockid_t clock, int64_t ns)
{
    for (int64_t end = clock_ns(clock) + ns; clock_ns(clock) < end;) {
        for (int i = 0; i < 200000; i++)
            __asm__ volatile("");
    }
}

HELPER __attribute__((always_inline)) void burn(int64_t cpu_ns)
{
    spin_on(CLOCK_THREAD_CPUTIME_ID, cpu_ns);
}

HELPER void sleep_ns(int64_t ns)
{
    struct timespec left = {ns / SECOND, ns % SECOND};
    while (nanosleep(&left, &left) != 0)
        CHECK(errno == EINTR);
}

// The `index`th of the CPUs that the process may use.
HELPER int allowed_cpu(int index)
{
    cpu_set_t allowed;
    CHECK(sched_getaffinity(getpid(), sizeof(allowed), &allowed) == 0);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &allowed) && index-- == 0)
            return cpu;
    }
    errx(1, "this workload needs more CPUs");
}

HELPER void pin(pthread_t thread, int cpu)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(cpu, &only);
    CHECK(pthread_setaffinity_np(thread, sizeof(only), &only) == 0);
}

// A thread whose whole life is timed.
struct thread {
    const char *name;
    void (*run)(void);
    pthread_t handle;
    pid_t tid;
    struct clocks birth, death;
};

HELPER void *thread_main(void *self)
{
    struct thread *thread = self;
    thread->tid = gettid();
    CHECK(pthread_setname_np(pthread_self(), thread->name) == 0);
    thread->run();
    thread->death = read_clocks();
    return NULL;
}

HELPER void start_thread(struct thread *thread, const char *name, void (*run)(void))
{
    *thread = (struct thread){.name = name, .run = run, .birth.wall_ns = clock_ns(CLOCK_MONOTONIC)};
    CHECK(pthread_create(&thread->handle, NULL, thread_main, thread) == 0);
}

// Reports the thread's life under its name.
HELPER void join_thread(struct thread *thread)
{
    CHECK(pthread_join(thread->handle, NULL) == 0);
    report(thread->name, thread->tid, &thread->birth, &thread->death);
}

HELPER void send_byte(int fd)
{
    CHECK(write(fd, "", 1) == 1);
}

// False at the end of the stream.
HELPER bool receive_byte(int fd)
{
    char byte;
    ssize_t size = read(fd, &byte, 1);
    CHECK(size >= 0);
    return size == 1;
}
