#include "binary/perf_map.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/rooted_path.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

// Past either limit the oldest entries go, which can lose a name but never gives a wrong one.
#define MAX_UNREAD_BYTES (64 << 20)
#define MAX_HELD_BYTES (32U << 20)

#define MAX_NAME_BYTES 1023
#define CHUNK_BYTES (1 << 20)
#define FINGERPRINT_BYTES 4096
#define FILE_CLOCK_LAG_NS (20 * NS_PER_MS) // files are stamped with the time of the last tick

struct code_range {
    uint64_t start, end;
    size_t name; // in `text`, so a later entry has a larger one
};

struct perf_map {
    int root_fd;
    struct perf_map_writer writer;
    enum perf_map_state state;
    struct code_range *ranges; // sorted and disjoint
    char *text;

    struct stat seen;     // the file at the last refresh
    off_t position;       // how far it has been read
    uint64_t fingerprint; // of the bytes before `position`
    bool mid_line;        // `position` is inside a line that is being skipped
};

struct perf_map *perf_map_open(int root_fd, struct perf_map_writer writer)
{
    struct perf_map *map = xcalloc(1, sizeof *map);
    map->root_fd = root_fd;
    map->writer = writer;
    return map;
}

static void restart_at(struct perf_map *map, off_t position)
{
    arrfree(map->ranges);
    arrfree(map->text);
    map->position = position;
    map->mid_line = position > 0;
}

void perf_map_close(struct perf_map *map)
{
    if (map)
        restart_at(map, 0);
    free(map);
}

// Lays `newer` over `older`, both sorted and disjoint, and frees them.
static struct code_range *overlay(struct code_range *older, struct code_range *newer)
{
    struct code_range *result = NULL;
    arrsetcap(result, arrlenu(older) + arrlenu(newer));
    size_t old = 0;
    array_foreach (top, newer) {
        for (; old < arrlenu(older) && older[old].start < top->end; old++) {
            struct code_range before = older[old];
            if (before.end > top->start)
                before.end = top->start;
            if (before.start < before.end)
                arrput(result, before);
            if (older[old].end > top->end) {
                older[old].start = top->end;
                break;
            }
        }
        arrput(result, *top);
    }
    for (; old < arrlenu(older); old++)
        arrput(result, older[old]);
    arrfree(older);
    arrfree(newer);
    return result;
}

// Makes entries in the file's order sorted and disjoint. There must be at least one.
// NOLINTNEXTLINE(misc-no-recursion): each call halves `count`
static struct code_range *flatten(const struct code_range *entries, size_t count)
{
    size_t half = count / 2;
    if (half)
        return overlay(flatten(entries, half), flatten(entries + half, count - half));
    struct code_range *single = NULL;
    arrput(single, entries[0]);
    return single;
}

static bool parse_hex_field(char **cursor, uint64_t *value)
{
    if (!isxdigit((unsigned char)**cursor))
        return false;
    *value = strtoull(*cursor, cursor, 16);
    size_t blanks = strspn(*cursor, " \t");
    *cursor += blanks;
    return blanks > 0;
}

// A line is "START SIZE NAME".
static bool parse_line(struct perf_map *map, char *line, struct code_range *entry)
{
    uint64_t size;
    if (!parse_hex_field(&line, &entry->start) || !parse_hex_field(&line, &size))
        return false;
    entry->end = entry->start + size;
    size_t length = strnlen(line, MAX_NAME_BYTES);
    if (length && line[length - 1] == '\r')
        length--;
    if (entry->end <= entry->start || !length)
        return false;
    entry->name = arrlenu(map->text);
    line[length] = '\0';
    memcpy(arraddnptr(map->text, length + 1), line, length + 1);
    return true;
}

// Returns how many bytes it used, which is none if there is only the start of a line.
static size_t parse_chunk(struct perf_map *map, char *chunk, size_t size)
{
    SCOPED(arrfree) struct code_range *entries = NULL;
    char *line = chunk;
    for (char *end; (end = memchr(line, '\n', size - (size_t)(line - chunk))); line = end + 1) {
        *end = '\0';
        struct code_range entry;
        if (!map->mid_line && parse_line(map, line, &entry))
            arrput(entries, entry);
        map->mid_line = false;
    }
    if (entries)
        map->ranges = overlay(map->ranges, flatten(entries, arrlenu(entries)));
    if (line == chunk && size == CHUNK_BYTES) {
        map->mid_line = true;
        return size;
    }
    return (size_t)(line - chunk);
}

static void forget_oldest_quarter(struct perf_map *map)
{
    size_t cut = arrlenu(map->text) / 4;
    size_t kept = 0;
    array_foreach (range, map->ranges) {
        if (range->name >= cut)
            map->ranges[kept++] = (struct code_range){range->start, range->end, range->name - cut};
    }
    arrsetlen(map->ranges, kept);
    arrdeln(map->text, 0, cut);
}

static void read_until(struct perf_map *map, int fd, off_t end)
{
    SCOPED(free) char *chunk = xrealloc(NULL, CHUNK_BYTES);
    while (map->position < end) {
        ssize_t size = pread(fd, chunk, CHUNK_BYTES, map->position);
        size_t used = size > 0 ? parse_chunk(map, chunk, (size_t)size) : 0;
        if (!used)
            return;
        map->position += (off_t)used;
        while (perf_map_memory_bytes(map) > MAX_HELD_BYTES)
            forget_oldest_quarter(map);
    }
}

// Hashes the first and the last bytes before `end`. Java writes its map anew into the same file.
static uint64_t fingerprint(int fd, off_t end)
{
    char bytes[2][FINGERPRINT_BYTES] = {0};
    off_t size = end < FINGERPRINT_BYTES ? end : FINGERPRINT_BYTES;
    if (pread(fd, bytes[0], (size_t)size, 0) < 0 ||
        pread(fd, bytes[1], (size_t)size, end - size) < 0)
        return 0;
    return XXH3_64bits(bytes, sizeof bytes);
}

static bool was_only_appended_to(const struct perf_map *map, int fd, const struct stat *now)
{
    return now->st_dev == map->seen.st_dev && now->st_ino == map->seen.st_ino &&
           now->st_size >= map->position && fingerprint(fd, map->position) == map->fingerprint;
}

static enum perf_map_state judge(const struct perf_map_writer *writer, const struct stat *file)
{
    if (file->st_uid != writer->uid && file->st_uid != 0)
        return PERF_MAP_FOREIGN;
    // Some file systems keep only whole seconds.
    uint64_t fraction_ns = file->st_mtim.tv_nsec ? (uint64_t)file->st_mtim.tv_nsec : NS_PER_S;
    uint64_t written_ns = (uint64_t)file->st_mtim.tv_sec * NS_PER_S + fraction_ns;
    return written_ns + FILE_CLOCK_LAG_NS < writer->start_ns ? PERF_MAP_STALE : PERF_MAP_READ;
}

enum perf_map_state perf_map_state(const struct perf_map *map)
{
    return map->state;
}

void perf_map_refresh(struct perf_map *map)
{
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%u.map", map->writer.pid);
    SCOPED(close) int fd = open_in_root(map->root_fd, path);
    struct stat now;
    if (fd < 0 || fstat(fd, &now) < 0)
        return;
    map->state = judge(&map->writer, &now);
    if (map->state != PERF_MAP_READ)
        return;
    if (!was_only_appended_to(map, fd, &now))
        restart_at(map, 0);
    if (now.st_size - map->position > MAX_UNREAD_BYTES)
        restart_at(map, now.st_size - MAX_UNREAD_BYTES);
    if (now.st_size > map->position)
        read_until(map, fd, now.st_size);
    map->seen = now;
    map->fingerprint = fingerprint(fd, map->position);
}

static int compare_with_range(const void *key, const void *element)
{
    uint64_t address = *(const uint64_t *)key;
    const struct code_range *range = element;
    return address < range->start ? -1 : address >= range->end;
}

const char *perf_map_name(const struct perf_map *map, uint64_t address)
{
    if (!map->ranges)
        return NULL;
    const struct code_range *range =
        bsearch(&address, map->ranges, arrlenu(map->ranges), sizeof *range, compare_with_range);
    return range ? map->text + range->name : NULL;
}

size_t perf_map_memory_bytes(const struct perf_map *map)
{
    return sizeof *map + arrlenu(map->ranges) * sizeof *map->ranges + arrlenu(map->text);
}
