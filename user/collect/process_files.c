#include "collect/process_files.h"

#include "base/array.h"
#include "base/rooted_path.h"
#include "binary/unwind_table.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>

#define DELETED " (deleted)"

struct code_range {
    uint64_t start, end, offset;
    const char *path; // "" for anonymous memory
};

// A line of /proc/PID/maps is "START-END PERMISSIONS OFFSET DEVICE INODE PATH".
static bool parse_code_range(char *line, struct code_range *range)
{
    char *fields[5];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = strsep(&line, " ");
    if (!line || strlen(fields[1]) != 4 || fields[1][2] != 'x')
        return false;
    char *end = NULL;
    range->start = strtoull(fields[0], &end, 16);
    range->end = strtoull(end + 1, NULL, 16);
    range->offset = strtoull(fields[2], NULL, 16);
    line[strcspn(line, "\n")] = '\0';
    range->path = fields[1][3] == 's' ? "" : line + strspn(line, " ");
    return true;
}

static uint64_t bytes_with_rules(const struct unwind_table *table, uint64_t from, uint64_t to)
{
    const struct unwind_row *rows = (const void *)table->words;
    const struct unwind_rule *rules = (const void *)(table->words + table->row_count);
    uint64_t bytes = 0;
    for (uint32_t i = 0; i + 1 < table->row_count; i++) {
        uint64_t start = MAX(from, rows[i].offset);
        uint64_t end = MIN(to, rows[i + 1].offset);
        if (start < end && rules[rows[i].rule].kind > RULE_UNSUPPORTED)
            bytes += end - start;
    }
    return bytes;
}

static int open_mapped(pid_t pid, int root_fd, const struct code_range *range)
{
    SCOPED(free)
    char *mapped =
        xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, pid, range->start, range->end);
    int fd = open_regular(mapped);
    return fd >= 0 || strstr(range->path, DELETED) ? fd : open_in_root(root_fd, range->path);
}

static void examine_file(struct process_file *file, pid_t pid, int root_fd,
                         const struct code_range *range)
{
    struct error error;
    struct names *names = NULL;
    SCOPED(close) int fd = open_mapped(pid, root_fd, range);
    if (fd < 0 || names_open(fd, &(struct file_origin){range->path, root_fd}, &names, &error) < 0) {
        file->problem = xstrdup(fd < 0 ? strerror(-fd) : error.text);
        return;
    }
    file->names = names_sources(names);
    file->warning = names_warning(names) ? xstrdup(names_warning(names)) : NULL;
    file->code_bytes = file->names.code_end - file->names.code_start;
    names_close(names);
    struct unwind_table table;
    if (unwind_table_compile(fd, &table, &error) == 0) {
        file->unwindable_bytes =
            bytes_with_rules(&table, file->names.code_start, file->names.code_end);
        unwind_table_release(&table);
    }
}

// The last number of NSpid is the one that the process knows itself by.
static bool has_perf_map(pid_t pid, int root_fd)
{
    SCOPED(free) char *status_path = xasprintf("/proc/%d/status", pid);
    SCOPED(fclose) FILE *status = fopen(status_path, "re");
    char line[256];
    while (status && fgets(line, sizeof line, status)) {
        if (strncmp(line, "NSpid:\t", 7) == 0)
            pid = (pid_t)strtol(strrchr(line, '\t'), NULL, 10);
    }
    SCOPED(free) char *path = xasprintf("/tmp/perf-%d.map", pid);
    SCOPED(close) int fd = open_in_root(root_fd, path);
    return fd >= 0;
}

static void add_range(struct process_file **files, pid_t pid, int root_fd,
                      const struct code_range *range)
{
    bool is_jit = !range->path[0] || strncmp(range->path, "[anon", 5) == 0;
    if (!is_jit && range->path[0] == '[')
        return; // the kernel's own
    const char *path = is_jit ? JIT_PATH : range->path;
    array_foreach (known, *files) {
        if (strcmp(known->path, path) == 0)
            return;
    }
    struct process_file file = {.path = xstrdup(path)};
    if (is_jit)
        file.names.symbols = has_perf_map(pid, root_fd) ? SYMBOLS_ALL : SYMBOLS_NONE;
    else
        examine_file(&file, pid, root_fd, range);
    arrput(*files, file);
}

int examine_process_files(pid_t pid, struct process_file **files, struct error *error)
{
    SCOPED(free) char *maps_path = xasprintf("/proc/%d/maps", pid);
    SCOPED(free) char *root_path = xasprintf("/proc/%d/root", pid);
    SCOPED(fclose) FILE *maps = fopen(maps_path, "re");
    if (!maps && errno == ENOENT)
        return error_set(error, ESRCH, "no such process: PID %d", pid);
    if (!maps)
        return error_from_errno(error, "cannot read the mappings of PID %d (try sudo)", pid);
    SCOPED(close) int root_fd = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    SCOPED(free) char *line = NULL;
    size_t size = 0;
    struct code_range range;
    while (getline(&line, &size, maps) > 0) {
        if (parse_code_range(line, &range))
            add_range(files, pid, root_fd, &range);
    }
    return 0;
}

void process_files_free(struct process_file *files)
{
    array_foreach (file, files) {
        free(file->path);
        free(file->problem);
        free(file->warning);
    }
    arrfree(files);
}
