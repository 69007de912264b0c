// Makes each awkward kind of frame, between two stops at which a tracer starts and ends.
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static volatile int size = 100;

static void on_signal(int number)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    size += number;
}

static void take_signal(int flags)
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = flags};
    sigaction(SIGUSR1, &action, NULL);
    (void)raise(SIGUSR1);
}

__attribute__((noinline)) static void realign_stack(void)
{
    _Alignas(64) char aligned[64];
    char *variable = alloca(size);
    (void)snprintf(aligned, sizeof(aligned), "%d %x", size, size);
    (void)snprintf(variable, size, "%s", aligned);
    size += variable[0];
}

static void *do_nothing(void *argument)
{
    return argument;
}

__attribute__((noinline, noreturn)) static void finish(void)
{
    (void)raise(SIGSTOP);
    _exit(0);
}

int main(void)
{
    static char signal_stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = signal_stack, .ss_size = sizeof(signal_stack)}, NULL);
    (void)raise(SIGSTOP);

    realign_stack();
    take_signal(0);
    take_signal(SA_ONSTACK);
    pthread_t thread;
    pthread_create(&thread, NULL, do_nothing, NULL);
    pthread_join(thread, NULL);
    if (vfork() == 0) // NOLINT(*.vfork)
        _exit(0);
    finish();
}
