#include "format/html_stacks.h"

#include "analysis/idle.h"
#include "analysis/places.h"
#include "base/array.h"

#include <string.h>

#define NO_NODE UINT32_MAX

struct node {
    uint32_t parent;
    uint32_t function;
};

struct page_stack {
    uint32_t leaf;          // a node
    uint32_t self_function; // the one that has its time as self time
};

// One profile's stacks on their way in.
struct intake {
    struct page_stacks *stacks;
    const struct profile *profile;
    struct places places;
    uint32_t *function_of_place; // one more than its id, or 0
};

struct page_samples page_samples_of(const struct profile *profile, enum measures measures)
{
    struct page_samples samples = {profile, samples_of(profile, measures)};
    SCOPED(arrfree) struct sample *idle = idle_waits_take(profile, &samples.all);
    samples.first_idle = arrlenu(samples.all);
    samples.only_idleness = idle && only_idleness(profile, samples.all);
    array_foreach (wait, idle)
        arrput(samples.all, *wait);
    return samples;
}

void page_samples_clear(struct page_samples *samples)
{
    arrfree(samples->all);
}

void page_stacks_clear(struct page_stacks *stacks)
{
    interner_clear(&stacks->functions);
    interner_clear(&stacks->nodes);
    interner_clear(&stacks->stacks);
}

// A function is interned as its three texts, with NULs between them.
static uint32_t add_function(struct page_stacks *stacks, const char *kind, const char *name,
                             const char *module)
{
    size_t size = strlen(kind) + 1 + strlen(name) + 1 + strlen(module);
    SCOPED(free) char *key = xcalloc(size + 1, 1);
    stpcpy(stpcpy(stpcpy(key, kind) + 1, name) + 1, module);
    return interner_add(&stacks->functions, key, size);
}

static const char *kind_of(const struct place *place)
{
    if (place->in_kernel)
        return "kernel";
    return place->in_system ? "system" : "own";
}

static uint32_t function_at(struct intake *intake, uint32_t position)
{
    uint32_t *known = &intake->function_of_place[position];
    const struct place *place = &intake->places.all[position];
    if (!*known)
        *known = 1 + add_function(intake->stacks, kind_of(place), place->name,
                                  place->module ? place->module : "");
    return *known - 1;
}

static uint32_t add_node(struct intake *intake, uint32_t parent, uint32_t function)
{
    struct node node = {parent, function};
    return interner_add(&intake->stacks->nodes, &node, sizeof node);
}

// A node that stands for no code, named as in folded stacks.
static uint32_t add_marker(struct intake *intake, uint32_t parent, const char *kind, string_id why)
{
    SCOPED(free) char *name = xasprintf("[%s: %s]", kind, profile_string(intake->profile, why));
    return add_node(intake, parent, add_function(intake->stacks, kind, name, ""));
}

static uint32_t add_stack(struct intake *intake, const struct sample *sample)
{
    const uint32_t *place_of = intake->places.of_frame;
    struct stack stack = profile_stack(intake->profile, sample->stack);
    uint32_t node = NO_NODE;
    if (intake->stacks->under_process) {
        const char *process = profile_string(intake->profile, sample->process);
        node = add_node(intake, node, add_function(intake->stacks, "process", process, ""));
    }
    if (stack.incomplete)
        node = add_marker(intake, node, "incomplete", stack.incomplete);
    uint32_t self = self_depth(intake->profile, sample);
    uint32_t self_function =
        function_at(intake, self ? place_of[stack.frames[self - 1]] : NO_PLACE);
    if (!self)
        node = add_node(intake, node, self_function);
    for (uint32_t i = 0; i < stack.depth; i++)
        node = add_node(intake, node, function_at(intake, place_of[stack.frames[i]]));
    if (sample->is_wait)
        node = add_marker(intake, node, "wait", sample->reason);
    struct page_stack added = {node, self_function};
    return interner_add(&intake->stacks->stacks, &added, sizeof added);
}

void emit_samples(struct emitter *json, const char *key, const struct page_samples *samples,
                  struct page_stacks *stacks)
{
    struct intake intake = {stacks, samples->profile, places_of(samples->profile, BY_FUNCTION)};
    intake.function_of_place = xcalloc(arrlenu(intake.places.all), sizeof(uint32_t));
    size_t first_wait = 0;
    while (first_wait < arrlenu(samples->all) && !samples->all[first_wait].is_wait)
        first_wait++;

    emit_open(json, key, '{');
    emit_number(json, "firstWait", first_wait);
    emit_number(json, "firstIdle", samples->first_idle);
    emit_open(json, "stack", '[');
    array_foreach (sample, samples->all)
        emit_number(json, NULL, add_stack(&intake, sample));
    emit_close(json, ']');
    emit_open(json, "thread", '[');
    array_foreach (sample, samples->all)
        emit_number(json, NULL, sample->thread);
    emit_close(json, ']');
    emit_open(json, "ns", '[');
    array_foreach (sample, samples->all)
        emit_number(json, NULL, sample->ns);
    emit_close(json, ']');
    emit_close(json, '}');
    places_clear(&intake.places);
    free(intake.function_of_place);
}

static void emit_functions(struct emitter *json, const struct interner *functions)
{
    emit_open(json, "functions", '[');
    for (uint32_t id = 0; id < interner_count(functions); id++) {
        const char *kind = interner_bytes(functions, id);
        const char *name = kind + strlen(kind) + 1;
        emit_open(json, NULL, '{');
        emit_text(json, "kind", kind);
        emit_text(json, "name", name);
        emit_text(json, "module", name + strlen(name) + 1);
        emit_close(json, '}');
    }
    emit_close(json, ']');
}

void emit_stacks(struct emitter *json, const struct page_stacks *stacks)
{
    emit_functions(json, &stacks->functions);
    emit_open(json, "nodes", '[');
    for (uint32_t id = 0; id < interner_count(&stacks->nodes); id++) {
        const struct node *node = interner_bytes(&stacks->nodes, id);
        emit_number(json, NULL, node->parent == NO_NODE ? 0 : id - node->parent);
        emit_number(json, NULL, node->function);
    }
    emit_close(json, ']');
    emit_open(json, "stacks", '[');
    for (uint32_t id = 0; id < interner_count(&stacks->stacks); id++) {
        const struct page_stack *stack = interner_bytes(&stacks->stacks, id);
        emit_number(json, NULL, stack->leaf);
        emit_number(json, NULL, stack->self_function);
    }
    emit_close(json, ']');
}
