#include "collect/late_names.h"

#include "base/array.h"
#include "base/interner.h"
#include "collect/drain.h"
#include "collect/jit_names.h"

#include <inttypes.h>

struct late_process {
    struct code_source source;
    struct interner addresses;
    char **functions; // by an address's id, once resolved
};

struct late_names {
    struct interner build_ids;
    struct late_process *processes; // by a build id's number
    const struct profile *from;
};

struct late_names *late_names_new(void)
{
    return xcalloc(1, sizeof(struct late_names));
}

void late_names_free(struct late_names *late)
{
    array_foreach (process, late->processes) {
        code_source_release(&process->source);
        interner_clear(&process->addresses);
        array_foreach (function, process->functions)
            free(*function);
        arrfree(process->functions);
    }
    arrfree(late->processes);
    interner_clear(&late->build_ids);
    free(late);
}

const char *late_names_defer(struct late_names *late, const struct code_source *source,
                             uint64_t address)
{
    char build_id[32];
    size_t length = (size_t)snprintf(build_id, sizeof build_id, "%016" PRIx64 "%08" PRIx32,
                                     source->jit_start_ns, source->jit_pid);
    uint32_t id = 0;
    if (!interner_find(&late->build_ids, build_id, length, &id)) {
        if (source->root_fd < 0 || arrlenu(late->processes) == MAX_LATE_PROCESSES)
            return NULL;
        id = interner_add(&late->build_ids, build_id, length);
        arrput(late->processes, (struct late_process){.source = code_source_copy(source)});
    }
    interner_add(&late->processes[id].addresses, &address, sizeof address);
    return interner_bytes(&late->build_ids, id);
}

static void resolve_process(struct late_process *process, struct profile *profile)
{
    struct jit_names *names = jit_names_open(&process->source);
    jit_names_refresh(names);
    bool missed = false;
    for (uint32_t id = 0; id < interner_count(&process->addresses); id++) {
        const uint64_t *address = interner_bytes(&process->addresses, id);
        const char *name = jit_names_find(names, *address);
        arrput(process->functions, xstrdup(name ? name : UNNAMED_JIT_CODE));
        missed |= !name;
    }
    if (missed) {
        SCOPED(free) char *advice = jit_names_advice(names);
        add_warning(profile, advice);
    }
    jit_names_close(names);
}

bool late_names_resolve(struct late_names *late, struct profile *profile)
{
    array_foreach (process, late->processes)
        resolve_process(process, profile);
    return arrlenu(late->processes) > 0;
}

// NULL if the frame was not deferred.
static const char *late_name(const struct late_names *late, const char *build_id, uint64_t address)
{
    uint32_t process = 0;
    uint32_t id = 0;
    if (!interner_find(&late->build_ids, build_id, strlen(build_id), &process) ||
        !interner_find(&late->processes[process].addresses, &address, sizeof address, &id))
        return NULL;
    return late->processes[process].functions[id];
}

static frame_id copy_frame(const struct late_names *late, struct profile *into, frame_id id)
{
    const struct profile *from = late->from;
    struct frame frame = *profile_frame(from, id);
    const struct profile_file *file = profile_file(from, frame.file);
    const char *build_id = profile_string(from, file->build_id);
    const char *name = frame.role == ROLE_JIT ? late_name(late, build_id, frame.offset) : NULL;
    frame.file = profile_add_file(into, profile_string(from, file->path), name ? "" : build_id);
    frame.function = profile_add_string(into, name ? name : profile_string(from, frame.function));
    frame.source = profile_add_string(into, profile_string(from, frame.source));
    return profile_add_frame(into, &frame);
}

static stack_id copy_stack(void *context, struct profile *into, stack_id id)
{
    const struct late_names *late = context;
    struct stack stack = profile_stack(late->from, id);
    SCOPED(free) frame_id *frames = xcalloc(stack.depth, sizeof *frames);
    for (uint32_t i = 0; i < stack.depth; i++)
        frames[i] = copy_frame(late, into, stack.frames[i]);
    stack.frames = frames;
    stack.incomplete = profile_add_string(into, profile_string(late->from, stack.incomplete));
    return profile_add_stack(into, &stack);
}

struct rewrite late_names_rewrite(struct late_names *late, const struct profile *from)
{
    late->from = from;
    return (struct rewrite){.map_stack = copy_stack, .context = late};
}
