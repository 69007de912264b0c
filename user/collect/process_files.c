#include "collect/process_files.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/rooted_path.h"
#include "binary/unwind_table.h"
#include "collect/jit_names.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>

#define DELETED " (deleted)"
#define JIT_PATH "[jit]"
#define START_TIME_FIELD 22 // of /proc/PID/stat, where the second is the name

struct examination {
    pid_t pid;
    pid_t tid; // of a thread that still has the process's memory
    int root_fd;
    struct debuginfod *debuginfod;
};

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

static int open_mapped(const struct examination *process, const struct code_range *range)
{
    SCOPED(free)
    char *mapped = xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, process->tid, range->start,
                             range->end);
    int fd = open_regular(mapped);
    return fd >= 0 || strstr(range->path, DELETED) ? fd
                                                   : open_in_root(process->root_fd, range->path);
}

static void examine_file(struct process_file *file, const struct examination *process,
                         const struct code_range *range)
{
    struct error error;
    struct names *names = NULL;
    SCOPED(close) int fd = open_mapped(process, range);
    struct file_origin origin = {range->path, process->root_fd, process->debuginfod};
    if (fd < 0 || names_open(fd, &origin, &names, &error) < 0) {
        file->problem = xstrdup(fd < 0 ? strerror(-fd) : error.text);
        return;
    }
    file->names = names_sources(names);
    file->warning = names_warning(names) ? xstrdup(names_warning(names)) : NULL;
    file->code_bytes = file->names.code_end - file->names.code_start;
    names_close(names);
    struct unwind_table table;
    if (unwind_table_compile(fd, &table, &error) < 0) {
        free(file->warning);
        file->warning = xasprintf("stacks end there: %s", error.text);
        return;
    }
    file->unwindable_bytes = bytes_with_rules(&table, file->names.code_start, file->names.code_end);
    unwind_table_release(&table);
}

static FILE *open_proc(pid_t pid, const char *name)
{
    SCOPED(free) char *path = xasprintf("/proc/%d/%s", pid, name);
    return fopen(path, "re");
}

// The last of NSpid is the number that it knows itself by, and the last of Uid owns its files.
static void read_identity(struct stack_owner *owner)
{
    SCOPED(fclose) FILE *status = open_proc((pid_t)owner->pid, "status");
    char line[256];
    while (status && fgets(line, sizeof line, status)) {
        if (strncmp(line, "NSpid:\t", 7) == 0)
            owner->own_pid = (uint32_t)strtoul(strrchr(line, '\t'), NULL, 10);
        else if (strncmp(line, "Uid:\t", 5) == 0)
            owner->uid = (uint32_t)strtoul(strrchr(line, '\t'), NULL, 10);
    }
}

static void read_name_and_start(struct stack_owner *owner)
{
    SCOPED(fclose) FILE *stat = open_proc((pid_t)owner->pid, "stat");
    char text[1024] = {0};
    if (!stat || fread(text, 1, sizeof text - 1, stat) == 0)
        return;
    const char *name = strchr(text, '('), *field = strrchr(text, ')');
    if (!name || !field)
        return;
    snprintf(owner->process, sizeof owner->process, "%.*s", (int)(field - name - 1), name + 1);
    for (int number = 2; field && number < START_TIME_FIELD; number++)
        field = strchr(field + 1, ' ');
    if (field)
        owner->start_ns = strtoull(field, NULL, 10) * (NS_PER_S / (uint64_t)sysconf(_SC_CLK_TCK));
}

// By the same code as a profile, which refuses some maps.
static void examine_jit(struct process_file *file, const struct examination *process)
{
    uint32_t pid = (uint32_t)process->pid;
    struct stack_owner owner = {.pid = pid, .own_pid = pid, .tid = (uint32_t)process->tid};
    read_identity(&owner);
    read_name_and_start(&owner);
    struct code_source source = code_source_of_jit(&owner);
    struct jit_names *names = jit_names_open(&source);
    jit_names_refresh(names);
    if (jit_names_has_map(names))
        file->names.symbols = SYMBOLS_ALL;
    else
        file->warning = jit_names_advice(names);
    jit_names_close(names);
    code_source_release(&source);
}

static void add_range(struct process_file **files, const struct examination *process,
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
        examine_jit(&file, process);
    else
        examine_file(&file, process, range);
    arrput(*files, file);
}

DEFINE_SCOPED(DIR *, closedir)

// A main thread that has exited shows no mappings, though the others run on.
static pid_t thread_with_memory(pid_t pid)
{
    SCOPED(free) char *path = xasprintf("/proc/%d/task", pid);
    SCOPED(closedir) DIR *threads = opendir(path);
    for (const struct dirent *entry = NULL; threads && (entry = readdir(threads));) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        SCOPED(fclose) FILE *maps = tid ? open_proc(tid, "maps") : NULL;
        if (maps && fgetc(maps) != EOF)
            return tid;
    }
    return pid;
}

int examine_process_files(pid_t pid, struct debuginfod *debuginfod, struct process_file **files,
                          struct error *error)
{
    pid_t tid = thread_with_memory(pid);
    SCOPED(fclose) FILE *maps = open_proc(tid, "maps");
    if (!maps && errno == ENOENT)
        return error_set(error, ESRCH, "no such process: PID %d", pid);
    if (!maps)
        return error_from_errno(error, "cannot read the mappings of PID %d (try sudo)", pid);
    SCOPED(free) char *root_path = xasprintf("/proc/%d/root", tid);
    SCOPED(close) int root_fd = open(root_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct examination process = {pid, tid, root_fd, debuginfod};
    SCOPED(free) char *line = NULL;
    size_t size = 0;
    struct code_range range;
    while (getline(&line, &size, maps) > 0) {
        if (parse_code_range(line, &range))
            add_range(files, &process, &range);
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
