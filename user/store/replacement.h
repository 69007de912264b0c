// A file beside another, which takes its place in one step. Where the filesystem allows, it has no
// name until then, so that even SIGKILL leaves nothing behind.
#pragma once

#include "base/error.h"

#include <stdbool.h>

// A file's place, which holds even if the working directory is removed or renamed.
struct file_place {
    const char *path; // for messages
    int directory;
    char *name;
};

// Follows symbolic links, so that the file is replaced and not the link.
int file_place_open(struct file_place *place, const char *path, struct error *error);
void file_place_close(struct file_place *place);
// Whether the file that is there is still this one.
bool file_place_holds(const struct file_place *place, int fd);

struct replacement {
    const struct file_place *place;
    char name[40];
    bool named;
};

// Returns a descriptor for the caller to close. The file has the owner and mode of `original`.
int replacement_open(struct replacement *replacement, const struct file_place *place, int original,
                     struct error *error);
// Fails if `original` is no longer in its place.
int replacement_commit(struct replacement *replacement, int fd, int original, struct error *error);
// Removes it, unless it was committed.
void replacement_drop(struct replacement *replacement);
