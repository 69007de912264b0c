// The command line after the command's name.
#pragma once

#include "cli/commands.h"
#include "collect/session.h"
#include "format/format.h"

struct options {
    struct session_options session;
    struct query query;
    const struct format *format;
    const char *output; // NULL for standard output
    // Of `top`.
    bool batch;
    uint64_t count; // of intervals; 0 for no limit
    uint64_t interval_ns;
    // What session.targets points to.
    pid_t *pids;
    pid_t *tids;
};

// argv[0] is the command's name, and argv must outlive the options. Returns -EINVAL for wrong
// usage; but argp itself ends the program on --help, and on an option that it does not know.
int options_parse(const struct command *command, int argc, char **argv, struct options *options,
                  struct error *error);
void options_clear(struct options *options);

static inline void options_clear_scoped(struct options *options)
{
    options_clear(options);
}
