// Starts the command that is to be profiled.
#pragma once

#include "base/error.h"

#include <sys/resource.h>
#include <sys/types.h>

// The command gets no blocked signal and `open_files` as its limit, whatever we did to our own.
// Returns once it has exec'd, or fails if it could not.
int launch(char *const *command, const struct rlimit *open_files, pid_t *pid, struct error *error);
