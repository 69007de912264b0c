#include "profile/wait_reason.h"

#include <string.h>

static const char *const names[WAIT_REASON_COUNT] = {
    [WAIT_RUN_QUEUE] = "run queue", [WAIT_LOCK] = "lock",
    [WAIT_DISK] = "disk",           [WAIT_NETWORK] = "network",
    [WAIT_PIPE] = "pipe",           [WAIT_POLL] = "poll",
    [WAIT_SLEEP] = "sleep",         [WAIT_PAGE_FAULT] = "page fault",
    [WAIT_CHILD] = "child",         [WAIT_STOPPED] = "stopped",
    [WAIT_OTHER] = "other",
};

const char *wait_reason_name(enum wait_reason reason)
{
    return names[reason];
}

enum wait_reason wait_reason_from_name(const char *name)
{
    for (enum wait_reason reason = 0; reason < WAIT_REASON_COUNT; reason++) {
        if (strcmp(names[reason], name) == 0)
            return reason;
    }
    return WAIT_OTHER;
}
