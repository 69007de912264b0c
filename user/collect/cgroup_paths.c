#include "collect/cgroup_paths.h"

#include "base/clock.h"
#include "base/hash.h"
#include "collect/path_parts.h"

struct cgroup_path {
    UT_hash_handle hh;
    uint64_t id;
    uint64_t last_used_ns;
    char *path;
};

static void free_path(struct cgroup_path *known)
{
    free(known->path);
    free(known);
}

void cgroup_paths_clear(struct cgroup_paths *paths)
{
    HASH_RELEASE_ALL(paths->by_id, free_path);
}

static struct cgroup_path *touch(struct cgroup_paths *paths, uint64_t id)
{
    struct cgroup_path *known = NULL;
    HASH_FIND(hh, paths->by_id, &id, sizeof id, known);
    if (known)
        known->last_used_ns = clock_ns(CLOCK_MONOTONIC_COARSE);
    return known;
}

void cgroup_paths_add(struct cgroup_paths *paths, const struct cgroup_event *event)
{
    if (touch(paths, event->id))
        return;
    struct cgroup_path *known = xcalloc(1, sizeof *known);
    *known = (struct cgroup_path){.id = event->id,
                                  .last_used_ns = clock_ns(CLOCK_MONOTONIC_COARSE),
                                  .path = path_from_parts(&event->path)};
    HASH_ADD(hh, paths->by_id, id, sizeof known->id, known);
}

const char *cgroup_paths_find(struct cgroup_paths *paths, uint64_t id)
{
    const struct cgroup_path *known = touch(paths, id);
    return known ? known->path : "";
}

void cgroup_paths_age(struct cgroup_paths *paths)
{
    uint64_t now = clock_ns(CLOCK_MONOTONIC_COARSE);
    struct cgroup_path *known = NULL;
    struct cgroup_path *next = NULL;
    HASH_ITER(hh, paths->by_id, known, next)
    {
        if (now - known->last_used_ns > 2 * CGROUP_REPEAT_NS) {
            HASH_DELETE(hh, paths->by_id, known);
            free_path(known);
        }
    }
}
