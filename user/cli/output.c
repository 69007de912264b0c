#include "cli/output.h"

#include "store/writer.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

static int cannot_write(const struct output *output, struct error *error)
{
    return error_from_errno(error, "cannot write to %s",
                            output->path ? output->path : "standard output");
}

static int duplicate_stdout(void)
{
    int flags = fcntl(STDOUT_FILENO, F_GETFL);
    if (flags < 0 || (flags & O_ACCMODE) == O_RDONLY) {
        errno = EBADF;
        return -1;
    }
    return fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
}

int output_open(struct output *output, const char *path, struct error *error)
{
    const int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;
    *output = (struct output){.path = path};
    output->fd = path ? open(path, flags | O_EXCL, 0666) : duplicate_stdout();
    output->created = path && output->fd >= 0;
    if (path && output->fd < 0 && errno == EEXIST)
        output->fd = open(path, flags, 0666);
    if (path && output->fd >= 0 && writer_is_at_work(output->fd))
        return error_set(error, EBUSY, "%s is locked: another bpfprof may be recording to it",
                         path);
    return output->fd < 0 ? cannot_write(output, error) : 0;
}

static int empty_file(const struct output *output)
{
    struct stat status;
    if (fstat(output->fd, &status) < 0)
        return -1;
    return output->path && S_ISREG(status.st_mode) ? ftruncate(output->fd, 0) : 0;
}

// stdio forgets why a write failed, so its writes go through this.
struct sink {
    int fd;
    int errnum;
};

static ssize_t write_to_sink(void *cookie, const char *bytes, size_t size)
{
    struct sink *sink = cookie;
    size_t done = 0;
    while (done < size && !sink->errnum) {
        ssize_t written = write(sink->fd, bytes + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN) // a launched command may have made a shared pipe non-blocking
            poll(&(struct pollfd){sink->fd, POLLOUT}, 1, -1);
        else if (errno != EINTR)
            sink->errnum = errno;
    }
    return (ssize_t)done;
}

int output_append(struct output *output, const struct format *format, const struct results *results,
                  struct error *error)
{
    if (!output->written && empty_file(output) < 0)
        return cannot_write(output, error);
    struct sink sink = {.fd = output->fd};
    FILE *out = fopencookie(&sink, "w", (cookie_io_functions_t){.write = write_to_sink});
    if (!out)
        exit_out_of_memory();
    output->created = false;
    output->written = true;
    format->write(out, results);
    fclose(out);
    errno = sink.errnum;
    return sink.errnum ? cannot_write(output, error) : 0;
}

int output_write(struct output *output, const struct format *format, const struct results *results,
                 struct error *error)
{
    int status = output_append(output, format, results, error);
    if (close(take_fd(&output->fd)) < 0 && status == 0)
        status = cannot_write(output, error);
    return status == -EPIPE ? 0 : status;
}

void output_close(struct output *output)
{
    if (output->created)
        unlink(output->path);
    if (output->fd >= 0)
        close(output->fd);
    *output = (struct output){.fd = -1};
}

size_t line_width(int fd)
{
    struct winsize size;
    return ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : DEFAULT_TEXT_WIDTH;
}
