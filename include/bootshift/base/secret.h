/* Passphrases and keys, in memory that reaches no swap and no core dump. */
#pragma once

#include "bootshift/base/memory.h"

#define SECRET_LIMIT 16000

struct secret {
    size_t size;
    char data[SECRET_LIMIT];
};

int secret_new(struct secret **out);
void secret_free(struct secret **secret);
int secret_read(const char *path, struct secret **out);
bool secret_equal(const struct secret *a, const struct secret *b);

/* A pipe that holds the secret, for a program to read once by `path`. */
struct secret_pipe {
    int fd;
    char path[48];
};

#define SECRET_PIPE_CLOSED ((struct secret_pipe){.fd = -1})

int secret_pipe_open(const struct secret *secret, struct secret_pipe *out);
void secret_pipe_close(struct secret_pipe *pipe);
/* The path by which another process opens one of our descriptors. */
void shared_descriptor_path(int fd, char out[48]);
