#include "store/replacement.h"

#include "base/clock.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

int file_place_open(struct file_place *place, const char *path, struct error *error)
{
    *place = (struct file_place){path, .directory = -1};
    SCOPED(free) char *real = realpath(path, NULL);
    if (!real)
        return error_from_errno(error, "cannot find %s", path);
    char *name = strrchr(real, '/') + 1;
    place->name = xstrdup(name);
    *name = '\0';
    place->directory = open(real, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (place->directory < 0 || faccessat(place->directory, ".", W_OK, AT_EACCESS) < 0)
        return error_from_errno(error, "cannot write in %s, as keeping to --max-size needs", real);
    return 0;
}

void file_place_close(struct file_place *place)
{
    close_scoped(&place->directory);
    free(place->name);
}

bool file_place_holds(const struct file_place *place, int fd)
{
    struct stat there;
    struct stat ours;
    return place->name &&
           fstatat(place->directory, place->name, &there, AT_SYMLINK_NOFOLLOW) == 0 &&
           fstat(fd, &ours) == 0 && there.st_dev == ours.st_dev && there.st_ino == ours.st_ino;
}

static int cannot_rewrite(const struct replacement *replacement, struct error *error)
{
    return error_from_errno(error, "cannot rewrite %s to keep it within --max-size",
                            replacement->place->path);
}

int replacement_open(struct replacement *replacement, const struct file_place *place, int original,
                     struct error *error)
{
    *replacement = (struct replacement){place};
    snprintf(replacement->name, sizeof replacement->name, ".bpfprof-%x-%" PRIx64, getpid(),
             clock_ns(CLOCK_REALTIME));
    SCOPED(close) int fd = openat(place->directory, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (fd < 0) {
        fd = openat(place->directory, replacement->name, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC,
                    0600);
        replacement->named = fd >= 0;
    }
    struct stat status;
    if (fd < 0 || fstat(original, &status) < 0)
        return cannot_rewrite(replacement, error);
    // If it cannot have the same group, that group's rights do not go to another.
    bool same_owner = fchown(fd, status.st_uid, status.st_gid) == 0;
    fchmod(fd, status.st_mode & (same_owner ? 0777 : 0707));
    return take_fd(&fd);
}

int replacement_commit(struct replacement *replacement, int fd, int original, struct error *error)
{
    const struct file_place *place = replacement->place;
    SCOPED(free) char *link = xasprintf("/proc/self/fd/%d", fd);
    if (fdatasync(fd) < 0)
        return cannot_rewrite(replacement, error);
    if (!file_place_holds(place, original))
        return error_set(error, ESTALE,
                         "%s was moved or removed, so it cannot be kept within --max-size",
                         place->path);
    if (!replacement->named &&
        linkat(AT_FDCWD, link, place->directory, replacement->name, AT_SYMLINK_FOLLOW) < 0)
        return cannot_rewrite(replacement, error);
    replacement->named = true;
    if (renameat(place->directory, replacement->name, place->directory, place->name) < 0)
        return cannot_rewrite(replacement, error);
    replacement->named = false;
    return 0;
}

void replacement_drop(struct replacement *replacement)
{
    if (replacement->named)
        unlinkat(replacement->place->directory, replacement->name, 0);
    replacement->named = false;
}
