// Names the frames of one ELF file, or of one process's JIT code, and remembers the answers.
#pragma once

#include "collect/code_source.h"
#include "profile/profile.h"

struct file_names;

// Borrows the source, which is NULL for a file that has been forgotten. Never fails: what cannot be
// named gets its module and offset.
struct file_names *file_names_open(const struct code_source *source);
void file_names_close(struct file_names *names);

// Catches up with changes to the file. Call it before each interval's frames.
void file_names_refresh(struct file_names *names);

// Adds the frame, and any calls inlined in it, to a profile and to the growable array `frames`.
void file_names_add_frames(struct file_names *names, const struct frame *raw, struct profile *into,
                           frame_id **frames);

// What the user should know about this file's names, or NULL. The caller frees it.
char *file_names_warning(const struct file_names *names);

size_t file_names_memory_bytes(const struct file_names *names);
