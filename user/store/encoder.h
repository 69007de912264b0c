// Turns intervals into chunks. Its memory is bounded: once it has seen enough names and stacks, it
// forgets them and starts a new segment.
#pragma once

#include "profile/profile.h"

// Any interval can be folded until it fits in this.
#define SMALLEST_CHUNK_ROOM 4096

struct encoder;

struct encoder *encoder_new(void);
void encoder_free(struct encoder *encoder);
DEFINE_SCOPED(struct encoder *, encoder_free)

// Appends a chunk to the growable array `*bytes`. If that would take more than `room` bytes, or
// pass a limit of the format, it returns false and leaves no trace.
bool encoder_append(struct encoder *encoder, const struct profile *interval, size_t room,
                    uint8_t **bytes);

// The same, but gives up as much detail as it must to fit. See store/fold.h.
bool encoder_append_fitted(struct encoder *encoder, const struct profile *interval, size_t room,
                           uint8_t **bytes);
