#include "collect/stack_store.h"

#include "base/hash.h"
#include "base/worker.h"

#define SWEEP_DELAY 3 // drains, for sums made just before the kernel's list was cleared
// Sooner than an idle file is forgotten, so that no stored stack outlives its files.
#define SWEEP_EVERY 60

struct stored {
    UT_hash_handle hh;
    uint64_t hash;
    uint64_t last_used;
    struct raw_stack *stack;
};

struct stack_store {
    pthread_mutex_t lock;
    void *known;
    size_t known_bytes;
    size_t limit_bytes;
    size_t bytes;
    struct stored *stacks;
    uint64_t drains;
    uint64_t cleared_at;
};

struct stack_store *stack_store_new(void *known, size_t known_bytes, size_t limit_bytes)
{
    struct stack_store *store = xcalloc(1, sizeof *store);
    *store = (struct stack_store){.lock = PTHREAD_MUTEX_INITIALIZER,
                                  .known = known,
                                  .known_bytes = known_bytes,
                                  .limit_bytes = limit_bytes};
    return store;
}

static void free_stored(struct stored *stored)
{
    free(stored->stack);
    free(stored);
}

void stack_store_free(struct stack_store *store)
{
    HASH_RELEASE_ALL(store->stacks, free_stored);
    free(store);
}

static size_t size_at_depth(uint32_t depth)
{
    return sizeof(struct raw_stack) + depth * sizeof(uint64_t);
}

static struct stored *touch(struct stack_store *store, uint64_t hash)
{
    struct stored *stored = NULL;
    HASH_FIND(hh, store->stacks, &hash, sizeof hash, stored);
    if (stored)
        stored->last_used = store->drains;
    return stored;
}

void stack_store_add(struct stack_store *store, uint64_t hash, const char process[NAME_BYTES],
                     uint32_t jit_file, const struct frames *frames)
{
    HOLD(&store->lock);
    if (touch(store, hash))
        return;
    struct raw_stack *stack = xcalloc(1, size_at_depth(frames->depth));
    memcpy(stack->process, process, NAME_BYTES);
    stack->ending = frames->ending;
    stack->jit_file = jit_file;
    stack->kernel_depth = frames->kernel_depth;
    stack->depth = frames->depth;
    memcpy(stack->frames, frames->at, frames->depth * sizeof *frames->at);

    struct stored *stored = xcalloc(1, sizeof *stored);
    *stored = (struct stored){.hash = hash, .last_used = store->drains, .stack = stack};
    HASH_ADD(hh, store->stacks, hash, sizeof hash, stored);
    store->bytes += sizeof *stored + size_at_depth(stack->depth);
}

const struct raw_stack *stack_store_find(struct stack_store *store, uint64_t hash)
{
    HOLD(&store->lock);
    struct stored *stored = touch(store, hash);
    return stored ? stored->stack : NULL;
}

static void sweep(struct stack_store *store)
{
    struct stored *stored = NULL;
    struct stored *next = NULL;
    HASH_ITER(hh, store->stacks, stored, next)
    {
        if (stored->last_used < store->cleared_at) {
            store->bytes -= sizeof *stored + size_at_depth(stored->stack->depth);
            HASH_DELETE(hh, store->stacks, stored);
            free_stored(stored);
        }
    }
}

void stack_store_age(struct stack_store *store)
{
    HOLD(&store->lock);
    uint64_t since_cleared = ++store->drains - store->cleared_at;
    if (since_cleared == SWEEP_DELAY) {
        sweep(store);
    } else if (since_cleared >= SWEEP_EVERY ||
               (since_cleared > SWEEP_DELAY && store->bytes > store->limit_bytes)) {
        memset(store->known, 0, store->known_bytes);
        store->cleared_at = store->drains;
    }
}
