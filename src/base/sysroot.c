#include "bootshift/base/sysroot.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ATTRIBUTE_LIMIT (4 * MIB)

/* Declares `path`: the calling function's formatted arguments, under `root`. */
#define PATH_UNDER(root)                                                                                     \
    AUTO(text_free) struct text path = {0};                                                                  \
    text_add_string(&path, root);                                                                            \
    TEXT_ADD_ARGUMENTS(&path, format)

static const char *captured_root = "";

void sysroot_set(const char *directory)
{
    captured_root = directory;
}

int sysroot_forbids(const char *action)
{
    return *captured_root ? refuse("with --sysroot, bootshift does not %s", action) : 0;
}

char *sys_device(const char *name)
{
    const char *kernel_name = starts_with(name, "/dev/") ? name + strlen("/dev/") : name;
    if (*kernel_name == '/')
        return xstrdup(name);
    return xformat("%s/dev/%s", starts_with(kernel_name, "loop") ? "" : captured_root, kernel_name);
}

/* No other user can put a link there, and thousands are read, so the path is not walked name by name. */
static bool read_sysfs(const char *path, struct text *out)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char piece[4096];
    ssize_t got = -1;
    while (fd >= 0 && out->size <= ATTRIBUTE_LIMIT && (got = read(fd, piece, sizeof(piece))) >= 0) {
        text_add(out, piece, (size_t)got);
        if (got == 0)
            break;
    }
    return got == 0;
}

static char *read_trimmed(const char *path)
{
    struct text content = {0};
    if (starts_with(path, "/sys/") ? read_sysfs(path, &content)
                                   : file_read(path, ATTRIBUTE_LIMIT, &content) > 0)
        return trim(content.data);
    text_free(&content);
    return NULL;
}

static bool read_number(const char *path, uint64_t *number)
{
    AUTO_FREE char *content = read_trimmed(path);
    return content && parse_number(content, number);
}

char *sys_path(const char *format, ...)
{
    PATH_UNDER(captured_root);
    return xstrdup(path.data);
}

char *sys_read(const char *format, ...)
{
    PATH_UNDER(captured_root);
    return read_trimmed(path.data);
}

bool sys_read_number(uint64_t *number, const char *format, ...)
{
    PATH_UNDER(captured_root);
    return read_number(path.data, number);
}

bool sys_read_bytes(struct text *out, const char *format, ...)
{
    PATH_UNDER(captured_root);
    return file_read(path.data, ATTRIBUTE_LIMIT, out) > 0;
}

bool sys_exists(const char *format, ...)
{
    PATH_UNDER(captured_root);
    return access(path.data, F_OK) == 0;
}

void sys_list(struct strings *names, const char *format, ...)
{
    PATH_UNDER(captured_root);
    directory_list(path.data, names);
}

char *sys_resolve(const char *format, ...)
{
    PATH_UNDER(captured_root);
    AUTO_FREE char *resolved = realpath(path.data, NULL);
    AUTO_FREE char *root = realpath(captured_root, NULL);
    size_t prefix = root && !streq(root, "/") ? strlen(root) : 0;
    if (!resolved || (prefix && (!starts_with(resolved, root) || resolved[prefix] != '/')))
        return NULL;
    return xstrdup(resolved + prefix);
}

char *kernel_read(const char *format, ...)
{
    PATH_UNDER("");
    return read_trimmed(path.data);
}

bool kernel_read_number(uint64_t *number, const char *format, ...)
{
    PATH_UNDER("");
    return read_number(path.data, number);
}
