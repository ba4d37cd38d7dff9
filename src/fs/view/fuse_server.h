/* Starting a helper process that serves one file through FUSE. */
#pragma once

#include "bootshift/base/detach.h"
#include "bootshift/base/memory.h"

struct fuse_server {
    const char *process_name;
    const char *path; /* of what it shows, for messages */
    void (*serve)(int channel, const void *context);
    const void *context;
    const int *fds;
    size_t fd_count; /* two at most */
};

/* Returns a descriptor of /dev/fuse. */
int fuse_device_open(void);
/* Returns a descriptor of the file. Release `helper` after a failure too. */
int fuse_server_start(const struct fuse_server *server, struct helper *helper);
/* `serve` calls this first. It gets the FUSE device, and then the server's `fds`. */
bool fuse_server_settle(int channel, int *fds, size_t count);
