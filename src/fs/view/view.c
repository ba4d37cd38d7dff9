#include "bootshift/fs/view.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/mount.h"
#include "fs/view/fuse_file.h"
#include "fs/view/fuse_server.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define THROWAWAY_LIMIT (256 * MIB)

enum {
    FD_FUSE,
    FD_BASE,
    FD_STORE,
    FD_COUNT
};

struct question {
    bool seals;
    int64_t instant;
};

struct reply {
    int status;
    struct error error;
    struct redo_link head;
};

struct server {
    struct overlay *overlay;
    struct reply state; /* after a failure the overlay lacks a write, and serves no more */
};

static int note_outcome(struct server *server, int status)
{
    if (status < 0)
        server->state = (struct reply){.status = status, .error = *error_last()};
    return status;
}

static int serve_read(void *context, void *data, size_t size, uint64_t offset)
{
    struct server *server = context;
    TRY(server->state.status);
    int status = overlay_read(server->overlay, data, size, offset);
    return overlay_is_broken(server->overlay) ? note_outcome(server, status) : status;
}

static int serve_write(void *context, const void *data, size_t size, uint64_t offset)
{
    struct server *server = context;
    TRY(server->state.status);
    return note_outcome(server, overlay_write(server->overlay, data, size, offset));
}

/* Returns false once there is nothing more to serve. */
static bool serve_question(struct server *server, int channel)
{
    struct question question;
    if (recv(channel, &question, sizeof(question), 0) != sizeof(question))
        return false;
    if (question.seals && server->state.status == 0)
        note_outcome(server, overlay_seal(server->overlay, question.instant, &server->state.head));
    return send(channel, &server->state, sizeof(server->state), MSG_NOSIGNAL) > 0 &&
           (!question.seals || server->state.status < 0);
}

static void serve(int channel, const void *context)
{
    struct overlay_options options = *(const struct overlay_options *)context;
    struct medium base = *options.base, store = options.store ? *options.store : base;
    int fds[FD_COUNT];
    if (!fuse_server_settle(channel, fds, FD_COUNT))
        return;
    base.fd = fds[FD_BASE];
    store.fd = fds[FD_STORE];
    store.size = UINT64_MAX; /* it grows */
    options.base = &base;
    options.store = options.store ? &store : NULL;
    struct server server = {.overlay = overlay_new(&options)};
    AUTO_FREE char *buffer = xalloc(FUSE_FILE_BUFFER);
    const struct fuse_file file = {fds[FD_FUSE], options.size, serve_read, serve_write, &server, buffer};
    struct pollfd waiting[] = {{channel, POLLIN, 0}, {file.device, POLLIN, 0}};
    while (poll(waiting, COUNT_OF(waiting), -1) > 0 || errno == EINTR)
        if (waiting[0].revents ? !serve_question(&server, channel) : !fuse_file_serve(&file))
            break;
    close(file.device);
    overlay_free(&server.overlay);
}

int view_require(void)
{
    AUTO_CLOSE int device = fuse_device_open();
    return device < 0 ? device : 0;
}

static int ask(const struct view *view, struct question question, struct redo_link *head)
{
    struct reply reply;
    if (send(view->server.channel, &question, sizeof(question), MSG_NOSIGNAL) < 0 ||
        TEMP_FAILURE_RETRY(recv(view->server.channel, &reply, sizeof(reply), 0)) != sizeof(reply))
        return fail("the helper process for %s has died", view->medium.path);
    if (reply.status < 0)
        *error_last() = reply.error;
    *head = reply.head;
    return reply.status;
}

int view_check(const struct view *view)
{
    return ask(view, (struct question){0}, &(struct redo_link){0});
}

int view_seal(const struct view *view, int64_t instant, struct redo_link *out)
{
    medium_drop_layers(&view->medium);
    return ask(view, (struct question){true, instant}, out);
}

static int connect_server(const struct overlay_options *options, struct view *view)
{
    const int fds[] = {options->base->fd, (options->store ? options->store : options->base)->fd};
    const struct fuse_server server = {"clone-view", options->base->path, serve, options, fds, COUNT_OF(fds)};
    view->medium.fd = TRY(fuse_server_start(&server, &view->server));
    return 0;
}

int view_open(const struct overlay_options *options, struct view *out)
{
    const struct medium *base = options->base;
    AUTO(view_close)
    struct view view = {.medium = {.path = xstrdup(base->path),
                                   .fd = -1,
                                   .is_image = base->is_image,
                                   .is_view = true,
                                   .writable = true,
                                   .size = options->size,
                                   .fence = base->fence,
                                   .sector_size = base->sector_size,
                                   .drive = base->drive}};
    struct stat found;
    TRY(connect_server(options, &view));
    if (fstat(view.medium.fd, &found) < 0)
        return fail_errno("cannot examine a view of %s", base->path);
    view.medium.place = (struct place){found.st_dev, found.st_ino, 0};
    *out = view;
    view = VIEW_CLOSED;
    return 0;
}

int view_open_throwaway(const struct medium *base, struct view *out)
{
    return view_open_padded(base, base->size, out);
}

int view_open_padded(const struct medium *base, uint64_t size, struct view *out)
{
    AUTO(medium_close)
    struct medium memory = {.path = xstrdup("memory"), .fd = memfd_create("view", MFD_CLOEXEC)};
    if (memory.fd < 0)
        return fail_errno("cannot make a file in memory");
    TRY(view_open(
        &(struct overlay_options){.base = base, .store = &memory, .size = size, .limit = THROWAWAY_LIMIT},
        out));
    out->medium.is_throwaway = true;
    return 0;
}

void view_close(struct view *view)
{
    bool was_open = view->medium.fd >= 0;
    medium_close(&view->medium);
    helper_release(&view->server);
    if (was_open)
        btrfs_forget_loops();
}
