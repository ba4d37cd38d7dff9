#include "bootshift/base/embedded.h"
#include "bootshift/base/file.h"

#include <stdlib.h>

const char *data_file(const char *name)
{
    for (const struct embedded_file *file = embedded_files; file->path; file++)
        if (starts_with(file->path, "data/") && streq(path_name(file->path), name))
            return file->data;
    abort();
}
