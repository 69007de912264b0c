#include "store/reader.h"

#include "base/array.h"
#include "store/decoder.h"
#include "store/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

struct reader {
    const char *path;
    int fd;
    uint64_t scanned; // where the next chunk starts
    bool finished;
    struct stored_interval *intervals;
    size_t next; // the first interval that the decoder has not seen
    struct decoder *decoder;
    struct profile *into;
    uint8_t *frame;
    uint8_t *payload;
};

static int cannot_read(const struct reader *reader, struct error *error)
{
    return error_from_errno(error, "cannot read %s", reader->path);
}

// Puts the file's name, and the place of any damage, around the cause in `error`.
static int refuse(const struct reader *reader, int status, uint64_t offset, struct error *error)
{
    struct error cause = *error;
    if (status != -EBADMSG || !offset)
        return error_set(error, -status, "cannot read %s: %s", reader->path, cause.text);
    if (offset == FILE_HEADER_BYTES)
        return error_set(error, EBADMSG, "%s is damaged in its first interval: %s", reader->path,
                         cause.text);
    return error_set(error, EBADMSG,
                     "%s is damaged at byte %" PRIu64 ": %s. `head -c %" PRIu64
                     "` copies the intervals before that",
                     reader->path, offset, cause.text, offset);
}

// After a power cut, some filesystems leave zeros where the last writes should have been.
static bool only_zeros_from(const struct reader *reader, uint64_t offset)
{
    static const uint8_t zeros[1 << 16];
    uint8_t bytes[sizeof zeros];
    ssize_t size = 0;
    while ((size = pread(reader->fd, bytes, sizeof bytes, (off_t)offset)) > 0 &&
           memcmp(bytes, zeros, (size_t)size) == 0)
        offset += (uint64_t)size;
    return size == 0;
}

// One recording may follow the end of another.
static int scan_sequel(struct reader *reader, struct error *error)
{
    uint8_t header[FILE_HEADER_BYTES];
    ssize_t size = pread(reader->fd, header, sizeof header, (off_t)reader->scanned);
    if (size < 0)
        return cannot_read(reader, error);
    if (file_header_check(header, (size_t)size, error) < 0)
        return refuse(reader, -EBADMSG, reader->scanned, error);
    reader->scanned += sizeof header;
    reader->finished = false;
    return 1;
}

// Returns 1 if there was another whole chunk.
static int scan_chunk(struct reader *reader, uint64_t file_size, struct error *error)
{
    uint8_t header[CHUNK_HEADER_BYTES];
    struct stored_interval found = {.offset = reader->scanned};
    if (reader->finished)
        return found.offset < file_size ? scan_sequel(reader, error) : 0;
    if (found.offset + sizeof header > file_size)
        return 0;
    ssize_t size = pread(reader->fd, header, sizeof header, (off_t)found.offset);
    if (size < (ssize_t)sizeof header)
        return size < 0 ? cannot_read(reader, error) : 0;
    if (chunk_header_parse(header, &found.chunk, error) < 0)
        return only_zeros_from(reader, found.offset)
                   ? 0
                   : refuse(reader, -EBADMSG, found.offset, error);
    uint64_t end = found.offset + sizeof header + found.chunk.packed_bytes;
    if (end > file_size)
        return 0;
    reader->scanned = end;
    reader->finished = found.chunk.kind == CHUNK_END;
    if (found.chunk.kind == CHUNK_INTERVAL)
        arrput(reader->intervals, found);
    return 1;
}

int reader_refresh(struct reader *reader, struct error *error)
{
    struct stat status;
    if (fstat(reader->fd, &status) < 0)
        return cannot_read(reader, error);
    int result = 1;
    while (result > 0)
        result = scan_chunk(reader, (uint64_t)status.st_size, error);
    return result;
}

static int check_header(const struct reader *reader, struct error *error)
{
    struct stat status;
    uint8_t header[FILE_HEADER_BYTES];
    if (fstat(reader->fd, &status) < 0)
        return cannot_read(reader, error);
    if (!S_ISREG(status.st_mode))
        return error_set(error, EINVAL, "cannot read %s: a recording must be a regular file",
                         reader->path);
    ssize_t size = pread(reader->fd, header, sizeof header, 0);
    if (size < 0)
        return cannot_read(reader, error);
    int result = file_header_check(header, (size_t)size, error);
    return result < 0 ? refuse(reader, result, 0, error) : 0;
}

// Takes the descriptor, which is -1 if it could not be had.
static int open_owned(int fd, const char *path, struct reader **reader, struct error *error)
{
    if (fd < 0)
        return error_from_errno(error, "cannot read %s", path);
    SCOPED(reader_close) struct reader *opened = xcalloc(1, sizeof *opened);
    *opened = (struct reader){path, fd, .scanned = FILE_HEADER_BYTES, .decoder = decoder_new()};
    int status = check_header(opened, error);
    if (status == 0)
        status = reader_refresh(opened, error);
    if (status == 0)
        *reader = TAKE(opened);
    return status;
}

int reader_open(const char *path, struct reader **reader, struct error *error)
{
    return open_owned(open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK), path, reader,
                      error);
}

int reader_open_fd(int fd, const char *path, struct reader **reader, struct error *error)
{
    return open_owned(fcntl(fd, F_DUPFD_CLOEXEC, 0), path, reader, error);
}

void reader_finish(struct reader *reader)
{
    if (reader->decoder)
        decoder_free(TAKE(reader->decoder));
    arrfree(reader->frame);
    arrfree(reader->payload);
}

void reader_close(struct reader *reader)
{
    reader_finish(reader);
    arrfree(reader->intervals);
    close(reader->fd);
    free(reader);
}

const char *reader_path(const struct reader *reader)
{
    return reader->path;
}

enum recording_state reader_state(const struct reader *reader)
{
    if (reader->finished)
        return RECORDING_FINISHED;
    return writer_is_at_work(reader->fd) ? RECORDING_IN_PROGRESS : RECORDING_CUT_SHORT;
}

const struct stored_interval *reader_intervals(const struct reader *reader)
{
    return reader->intervals;
}

bool reader_has_read(const struct reader *reader, const struct schema *schema)
{
    return decoder_has_read(reader->decoder, schema);
}

void reader_set_target(struct reader *reader, struct profile *into)
{
    reader->into = into;
    decoder_set_target(reader->decoder, into);
}

static int decode_next(struct reader *reader, struct error *error)
{
    const struct stored_interval *interval = &reader->intervals[reader->next++];
    size_t size = interval->chunk.packed_bytes;
    arrsetlen(reader->frame, size);
    ssize_t got =
        pread(reader->fd, reader->frame, size, (off_t)(interval->offset + CHUNK_HEADER_BYTES));
    if (got < 0)
        return cannot_read(reader, error);
    if ((size_t)got < size)
        return error_set(error, EIO, "%s shrank while it was being read", reader->path);
    if (interval->chunk.flags & CHUNK_STARTS_SEGMENT)
        decoder_start_segment(reader->decoder);
    int status = chunk_unpack(reader->frame, size, &reader->payload, error);
    if (status == 0)
        status = decoder_read(reader->decoder, reader->payload, arrlenu(reader->payload), error);
    return status < 0 ? refuse(reader, status, interval->offset, error) : 0;
}

// Intervals that are skipped may define what later ones use, unless a segment starts between.
static int skip_to(struct reader *reader, size_t position, struct error *error)
{
    size_t first = position;
    while (first > reader->next && !(reader->intervals[first].chunk.flags & CHUNK_STARTS_SEGMENT))
        first--;
    reader->next = first;
    if (first == position)
        return 0;
    int status = 0;
    decoder_set_target(reader->decoder, NULL);
    while (reader->next < position && status == 0)
        status = decode_next(reader, error);
    decoder_set_target(reader->decoder, reader->into);
    return status;
}

int reader_read(struct reader *reader, size_t position, struct error *error)
{
    int status = skip_to(reader, position, error);
    return status < 0 ? status : decode_next(reader, error);
}
