#include "analysis/narrow.h"

#include "base/array.h"
#include "profile/merge.h"

#include <inttypes.h>
#include <string.h>

struct narrowing {
    const struct profile *profile;
    const struct scope *scope;
};

static bool holds_thread(const struct scope *scope, const struct thread *thread)
{
    if (scope->one_thread &&
        (thread->tid != scope->thread.tid || thread->start_ns != scope->thread.start_ns))
        return false;
    return !(scope->one_process || scope->one_thread) || thread->pid == scope->thread.pid;
}

static bool passes_through(const struct profile *profile, stack_id id, const char *function)
{
    struct stack stack = profile_stack(profile, id);
    for (uint32_t i = 0; i < stack.depth; i++) {
        string_id name = profile_frame(profile, stack.frames[i])->function;
        if (strcmp(profile_string(profile, name), function) == 0)
            return true;
    }
    return false;
}

static bool keep_row(void *context, const struct schema *schema, const uint64_t *keys)
{
    const struct profile *profile = ((const struct narrowing *)context)->profile;
    const struct scope *scope = ((const struct narrowing *)context)->scope;
    for (unsigned i = 0; i < schema->key_count; i++) {
        enum key_kind kind = schema->keys[i].kind;
        if (kind == KEY_THREAD && !holds_thread(scope, profile_thread(profile, (thread_id)keys[i])))
            return false;
        if (kind == KEY_STACK && scope->function &&
            !passes_through(profile, (stack_id)keys[i], scope->function))
            return false;
    }
    return true;
}

struct profile *profile_within(const struct profile *profile, const struct scope *scope)
{
    struct profile *within = profile_new();
    struct narrowing narrowing = {profile, scope};
    profile_merge_rewritten(within, profile,
                            &(struct rewrite){.keep_row = keep_row, .context = &narrowing});
    return within;
}

bool name_matches(const char *name, const char *wanted)
{
    return name && strcasestr(name, wanted);
}

static bool cell_matches(const struct column *column, const struct cell *cell, const char *wanted)
{
    if (column->type == COLUMN_TEXT)
        return name_matches(cell->text, wanted);
    if (column->type == COLUMN_ID && column->heading && cell->number != VALUE_UNKNOWN) {
        char number[24];
        snprintf(number, sizeof number, "%" PRIu64, cell->number);
        return name_matches(number, wanted);
    }
    for (uint64_t i = 0; column->type == COLUMN_STACK && i < cell->number; i++) {
        if (name_matches(cell->names[i], wanted))
            return true;
    }
    return false;
}

static bool row_matches(const struct section *section, const struct row *row, const char *wanted)
{
    for (size_t i = 0; i < arrlenu(section->columns); i++) {
        if (cell_matches(&section->columns[i], &row->cells[i], wanted))
            return true;
    }
    return false;
}

void section_filter(struct section *section, const char *wanted)
{
    size_t kept = 0;
    for (size_t i = 0; i < arrlenu(section->rows); i++) {
        struct row row = section->rows[i];
        if (*wanted && !row_matches(section, &row, wanted))
            continue;
        section->rows[i] = section->rows[kept];
        section->rows[kept++] = row;
    }
    section_cut(section, kept);
}
