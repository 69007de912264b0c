#include "store/recorder.h"

#include "profile/merge.h"
#include "store/chunk.h"
#include "store/compaction.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

// Sizes, in hundredths of the cap. The file and its copy exist side by side, so they share it.
enum {
    REWRITE_FROM = 60, // a rewrite keeps pace with the file, so as to end when that has grown by...
    REWRITE_OVER = 4,
    FILE_LIMIT = 66,
    COPY_BUDGET = 26,
    COPY_LIMIT = 100 - FILE_LIMIT,
    FOLDED_INTERVAL = 20, // for one that is too large as it is
};

// An interval with more rows than this is written early.
#define MAX_PENDING_ROWS 40000

struct recorder {
    struct recorder_options options;
    struct file_place place;
    int claimed_fd; // until the writer takes it
    bool created;
    struct writer writer;
    struct profile *pending;
    struct compaction *compaction;
    unsigned rewrites;
};

static uint64_t part_of_cap(const struct recorder *recorder, unsigned hundredths)
{
    return recorder->options.max_bytes / 100 * hundredths;
}

static int claim(struct recorder *recorder, struct error *error)
{
    const int flags = O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    const char *path = recorder->options.path;
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_set(error, EINVAL, "cannot record to %s: it is not a regular file", path);
    recorder->claimed_fd = open(path, flags | O_CREAT | O_EXCL, 0666);
    recorder->created = recorder->claimed_fd >= 0;
    if (!recorder->created && errno == EEXIST) {
        if (!recorder->options.force)
            return error_set(error, EEXIST,
                             "%s exists: give another name, or --force to replace it", path);
        recorder->claimed_fd = open(path, flags);
    }
    if (recorder->claimed_fd < 0)
        return error_from_errno(error, "cannot write to %s", path);
    if (writer_lock(recorder->claimed_fd) < 0)
        return error_set(error, EBUSY, "another bpfprof is recording to %s", path);
    return file_place_open(&recorder->place, path, error);
}

int recorder_open(const struct recorder_options *options, struct recorder **recorder,
                  struct error *error)
{
    SCOPED(recorder_close) struct recorder *opened = xcalloc(1, sizeof *opened);
    *opened = (struct recorder){*options, .place.directory = -1, .claimed_fd = -1};
    int status = claim(opened, error);
    if (status == 0)
        *recorder = TAKE(opened);
    return status;
}

static void drop_compaction(struct recorder *recorder)
{
    if (recorder->compaction)
        compaction_free(TAKE(recorder->compaction));
}

void recorder_close(struct recorder *recorder)
{
    if (recorder->created && recorder->claimed_fd >= 0)
        unlink(recorder->options.path);
    drop_compaction(recorder);
    if (recorder->pending)
        profile_free(recorder->pending);
    writer_close(&recorder->writer);
    close_scoped(&recorder->claimed_fd);
    file_place_close(&recorder->place);
    free(recorder);
}

static int rewrite_up_to(struct recorder *recorder, uint64_t offset, struct error *error)
{
    int status = 0;
    if (!recorder->compaction)
        status = compaction_start(&recorder->place, recorder->writer.fd,
                                  part_of_cap(recorder, COPY_BUDGET),
                                  part_of_cap(recorder, COPY_LIMIT), &recorder->compaction, error);
    if (status == 0)
        status = compaction_advance(recorder->compaction, offset, &recorder->writer, error);
    if (status != 0)
        drop_compaction(recorder);
    recorder->rewrites += status > 0;
    return status < 0 ? status : 0;
}

// Spreading the work keeps each step short, so that the cost is even and a stop is prompt.
static int keep_pace(struct recorder *recorder, struct error *error)
{
    uint64_t size = recorder->writer.size;
    uint64_t from = part_of_cap(recorder, REWRITE_FROM);
    if (size <= from)
        return 0;
    double due = (double)(size - from) / (double)part_of_cap(recorder, REWRITE_OVER);
    return rewrite_up_to(recorder, (uint64_t)(due * (double)size), error);
}

static int write_folded(struct recorder *recorder, const struct profile *interval, uint64_t limit,
                        struct error *error)
{
    int status = writer_append(&recorder->writer, interval, limit, FIT_ANYHOW, error);
    if (status == 0)
        return error_set(error, EFBIG, "%s cannot be kept within --max-size",
                         recorder->options.path);
    return status < 0 ? status : 0;
}

static int write_pending(struct recorder *recorder, struct error *error)
{
    SCOPED(profile_free) struct profile *interval = TAKE(recorder->pending);
    struct writer *writer = &recorder->writer;
    int status =
        writer_append(writer, interval, part_of_cap(recorder, FILE_LIMIT), FIT_WHOLE, error);
    if (status != 0)
        return status < 0 ? status : keep_pace(recorder, error);
    if (writer->size > part_of_cap(recorder, FILE_LIMIT - FOLDED_INTERVAL))
        status = rewrite_up_to(recorder, UINT64_MAX, error);
    if (status < 0)
        return status;
    return write_folded(recorder, interval, writer->size + part_of_cap(recorder, FOLDED_INTERVAL),
                        error);
}

static int start_writing(struct recorder *recorder, struct error *error)
{
    if (recorder->claimed_fd < 0)
        return 0;
    return writer_start(&recorder->writer, take_fd(&recorder->claimed_fd), recorder->options.path,
                        error);
}

int recorder_add(struct recorder *recorder, const struct profile *interval, struct error *error)
{
    int status = start_writing(recorder, error);
    if (status < 0)
        return status;
    if (!recorder->pending)
        recorder->pending = profile_new();
    profile_merge(recorder->pending, interval);
    // Intervals are never quite their nominal length, so this goes by the nearest end.
    uint64_t length_ns =
        profile_span(recorder->pending).duration_ns + profile_span(interval).duration_ns / 2;
    bool due = length_ns >= recorder->options.interval_ns ||
               profile_rows(recorder->pending) > MAX_PENDING_ROWS;
    return due ? write_pending(recorder, error) : 0;
}

int recorder_finish(struct recorder *recorder, struct error *error)
{
    drop_compaction(recorder);
    int status = start_writing(recorder, error);
    if (status == 0 && recorder->pending)
        status = write_folded(recorder, recorder->pending,
                              recorder->options.max_bytes - CHUNK_HEADER_BYTES, error);
    return status < 0 ? status : writer_finish(&recorder->writer, error);
}

uint64_t recorder_size(const struct recorder *recorder)
{
    return recorder->writer.size;
}

unsigned recorder_rewrites(const struct recorder *recorder)
{
    return recorder->rewrites;
}
