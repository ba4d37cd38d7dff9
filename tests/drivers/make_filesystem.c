/* make_filesystem IMAGE TYPE UUID: makes one that fills the image, with no model to follow. */
#include "bootshift/base/error.h"
#include "bootshift/fs/filesystem.h"

#include <stdio.h>

static int make(char **arguments)
{
    AUTO(medium_close) struct medium image = MEDIUM_CLOSED;
    struct fs_identity identity = {.label = "MADE"};
    COPY_STRING(identity.type, arguments[1]);
    COPY_STRING(identity.uuid, arguments[2]);
    TRY(medium_open_node(arguments[0], &image));
    return filesystem_find(identity.type)
        ->make(&(struct fs_make){
            .region = {&image, 0, image.size}, .identity = &identity, .facts = &(struct fs_facts){0}});
}

int main(int argc, char **argv)
{
    if (argc == 4 && make(argv + 1) >= 0)
        return 0;
    fprintf(stderr, "%s\n", error_last()->cause);
    return 1;
}
