#include "collect/namer.h"

#include "base/array.h"
#include "base/hash.h"
#include "collect/drain.h"
#include "collect/file_names.h"
#include "profile/merge.h"

struct open_file {
    UT_hash_handle hh; // in order of last use, the oldest first
    uint32_t number;
    uint64_t last_used;
    struct file_names *names;
};

struct namer {
    struct code_files *files;
    const struct kernel_symbols *kernel;
    size_t limit_bytes;
    struct open_file *open;
    uint64_t intervals;
};

// Where in `frames` the named frames for one raw frame are.
struct expansion {
    uint32_t first;
    uint32_t count; // 0 until it is named
};

struct naming {
    struct namer *namer;
    const struct profile *raw;
    struct expansion *expansions; // by raw frame
    frame_id *frames;
};

struct namer *namer_new(struct code_files *files, const struct kernel_symbols *kernel,
                        size_t limit_bytes)
{
    struct namer *namer = xcalloc(1, sizeof *namer);
    *namer = (struct namer){.files = files, .kernel = kernel, .limit_bytes = limit_bytes};
    return namer;
}

static void free_open_file(struct open_file *file)
{
    file_names_close(file->names);
    free(file);
}

void namer_free(struct namer *namer)
{
    HASH_RELEASE_ALL(namer->open, free_open_file);
    free(namer);
}

static struct open_file *take_out(struct namer *namer, uint32_t number)
{
    struct open_file *file = NULL;
    HASH_FIND(hh, namer->open, &number, sizeof number, file);
    if (file)
        HASH_DELETE(hh, namer->open, file);
    return file;
}

static void close_file(void *namer, uint32_t number)
{
    struct open_file *file = take_out(namer, number);
    if (file)
        free_open_file(file);
}

static struct file_names *names_of(struct namer *namer, uint32_t number)
{
    struct open_file *file = take_out(namer, number);
    if (!file) {
        file = xcalloc(1, sizeof *file);
        file->number = number;
        file->names = file_names_open(code_files_source(namer->files, number));
    }
    if (file->last_used != namer->intervals)
        file_names_refresh(file->names);
    file->last_used = namer->intervals;
    HASH_ADD(hh, namer->open, number, sizeof number, file);
    return file->names;
}

static frame_id name_kernel_frame(const struct namer *namer, struct profile *into,
                                  struct frame frame)
{
    const char *name = kernel_symbols_name(namer->kernel, frame.offset);
    frame.file = profile_add_file(into, "[kernel]", "");
    frame.function = profile_add_string(into, name ? name : "[unnamed kernel code]");
    return profile_add_frame(into, &frame);
}

static struct expansion expand(struct naming *naming, struct profile *into, frame_id id)
{
    struct expansion *expansion = &naming->expansions[id];
    if (expansion->count)
        return *expansion;
    const struct frame *raw = profile_frame(naming->raw, id);
    expansion->first = (uint32_t)arrlenu(naming->frames);
    if (raw->role == ROLE_KERNEL)
        arrput(naming->frames, name_kernel_frame(naming->namer, into, *raw));
    else
        file_names_add_frames(names_of(naming->namer, raw->file), raw, into, &naming->frames);
    expansion->count = (uint32_t)arrlenu(naming->frames) - expansion->first;
    return *expansion;
}

static stack_id name_stack(void *context, struct profile *into, stack_id id)
{
    struct naming *naming = context;
    struct stack raw = profile_stack(naming->raw, id);
    SCOPED(arrfree) frame_id *frames = NULL;
    for (uint32_t i = 0; i < raw.depth; i++) {
        struct expansion expansion = expand(naming, into, raw.frames[i]);
        for (uint32_t k = 0; k < expansion.count; k++)
            arrput(frames, naming->frames[expansion.first + k]);
    }
    string_id incomplete = profile_add_string(into, profile_string(naming->raw, raw.incomplete));
    return profile_add_stack(into, &(struct stack){frames, (uint32_t)arrlenu(frames), incomplete});
}

static void pass_on_warnings(const struct namer *namer, struct profile *into)
{
    for (struct open_file *file = namer->open; file; file = file->hh.next) {
        SCOPED(free)
        char *warning =
            file->last_used == namer->intervals ? file_names_warning(file->names) : NULL;
        if (warning)
            add_warning(into, warning);
    }
}

static void keep_within_limit(struct namer *namer)
{
    size_t bytes = 0;
    for (struct open_file *file = namer->open; file; file = file->hh.next)
        bytes += file_names_memory_bytes(file->names);
    while (bytes > namer->limit_bytes && namer->open) {
        bytes -= file_names_memory_bytes(namer->open->names);
        close_file(namer, namer->open->number);
    }
}

struct profile *namer_name(struct namer *namer, const struct profile *raw)
{
    namer->intervals++;
    SCOPED(free)
    struct expansion *expansions = xcalloc(profile_counts(raw).frames, sizeof *expansions);
    struct naming naming = {.namer = namer, .raw = raw, .expansions = expansions};
    struct profile *named = profile_new();
    profile_merge_rewritten(named, raw,
                            &(struct rewrite){.map_stack = name_stack, .context = &naming});
    arrfree(naming.frames);
    pass_on_warnings(namer, named);
    keep_within_limit(namer);
    code_files_forget(namer->files, namer->intervals, close_file, namer);
    return named;
}
