/* Lists an initramfs as it streams out of the decompressor, keeping only names and a few small files. */
#include "bootshift/bootfiles/initramfs.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/bootfiles/scan.h"
#include "bootshift/bootfiles/uimage.h"

#include <stdlib.h>
#include <string.h>

enum {
    HEADER_SIZE = 110,
    FILE_SIZE_FIELD = 54,
    NAME_SIZE_FIELD = 94
};
enum {
    NAME_LIMIT = 4096,
    SETTING_SIZE_LIMIT = 65536,
    SETTING_COUNT_LIMIT = 200,
    MODULE_LIMIT = 50000
};
#define UNPACKED_LIMIT (2 * GIB)

struct reader {
    struct initramfs *out;
    struct text header; /* and the name, as far as they have come */
    uint64_t body_left; /* with its padding */
    uint64_t wanted;    /* of that, what goes to `setting` */
    struct text *setting;
    uint64_t total;
    bool has_functions, has_configuration, at_end;
};

char *module_name(const char *path)
{
    const char *name = path_name(path), *suffix = strstr(name, ".ko");
    if (!suffix || (suffix[3] && suffix[3] != '.'))
        return NULL;
    char *result = xstrndup(name, (size_t)(suffix - name));
    for (char *dash = result; (dash = strchr(dash, '-'));)
        *dash = '_';
    return result;
}

static uint64_t field(const struct reader *reader, size_t offset)
{
    char digits[9] = {0};
    memcpy(digits, reader->header.data + offset, 8);
    return strtoul(digits, NULL, 16) & UINT32_MAX;
}

static struct text *fresh_setting(struct initramfs *out, const char *name)
{
    FOR_EACH (setting, &out->settings)
        if (streq(setting->name, name)) {
            text_free(&setting->text);
            return &setting->text;
        }
    if (out->settings.count == SETTING_COUNT_LIMIT)
        return NULL;
    struct initramfs_setting *added = LIST_APPEND(&out->settings);
    added->name = xstrdup(name);
    return &added->text;
}

static void take_member(struct reader *reader, const char *name, uint64_t size)
{
    name += starts_with(name, "./") ? 2 : strspn(name, "/");
    reader->at_end = streq(name, "TRAILER!!!");
    reader->has_functions |= streq(name, "scripts/functions");
    reader->has_configuration |= streq(name, "conf/initramfs.conf");

    const char *modules = strstr(name, "lib/modules/");
    if (modules && !reader->out->kernel_version[0]) {
        modules += strlen("lib/modules/");
        AUTO_FREE char *version = xstrndup(modules, strcspn(modules, "/"));
        COPY_STRING(reader->out->kernel_version, version);
    }
    /* Modules that bootshift added do not count: the next addition replaces them. */
    AUTO_FREE char *module = modules ? module_name(name) : NULL;
    if (module && reader->out->modules.count < MODULE_LIMIT)
        strings_add(&reader->out->modules, module);

    bool is_setting = streq(name, "conf/param.conf") || starts_with(name, "conf/conf.d/");
    reader->setting = is_setting && size <= SETTING_SIZE_LIMIT ? fresh_setting(reader->out, name) : NULL;
    reader->wanted = reader->setting ? size : 0;
    reader->body_left = round_up(size, 4);
}

/* Returns how many bytes it took: none at something that is not a member. */
static size_t take_header(struct reader *reader, const char *data, size_t size)
{
    struct text *header = &reader->header;
    if (!header->size && *data != '0')
        return *data ? 0 : 1;
    uint64_t needed = HEADER_SIZE;
    if (header->size >= HEADER_SIZE) {
        uint64_t name_size = field(reader, NAME_SIZE_FIELD);
        if (!starts_with(header->data, "07070") || !name_size || name_size > NAME_LIMIT)
            return 0;
        needed = round_up(HEADER_SIZE + name_size, 4);
    }
    size_t taken = (size_t)min_u64(size, needed - header->size);
    text_add(header, data, taken);
    reader->at_end = false;
    if (header->size == needed && needed > HEADER_SIZE) {
        take_member(reader, header->data + HEADER_SIZE, field(reader, FILE_SIZE_FIELD));
        header->size = 0;
    }
    return taken;
}

static size_t take_plain(struct reader *reader, const char *data, size_t size)
{
    size_t done = 0;
    while (done < size) {
        size_t taken = (size_t)min_u64(size - done, reader->body_left);
        size_t kept = (size_t)min_u64(taken, reader->wanted);
        if (kept)
            text_add(reader->setting, data + done, kept);
        reader->wanted -= kept;
        reader->body_left -= taken;
        if (!taken && !(taken = take_header(reader, data + done, size - done)))
            break;
        done += taken;
    }
    return done;
}

static int take_unpacked(void *context, const char *data, size_t size)
{
    struct reader *reader = context;
    reader->total += size;
    if (reader->total > UNPACKED_LIMIT)
        return fail("it unpacks to more than %s", format_size(UNPACKED_LIMIT).text);
    return take_plain(reader, data, size) == size ? 0 : fail("it is not a cpio archive");
}

int initramfs_read(const struct text *image, struct initramfs *out)
{
    struct span payload = {0, image->size};
    if (uimage_is(image) && uimage_payload(image, &payload) < 0)
        return 0;
    const char *data = text_string(image) + payload.start;
    size_t size = initramfs_original_size(data, payload.length);

    struct reader reader = {.out = out};
    size_t plain = take_plain(&reader, data, size);
    bool whole = plain == size || decompress(data + plain, size - plain, take_unpacked, &reader) > 0;
    out->is_readable = whole && reader.at_end;
    if (out->is_readable)
        take_plain(&reader, data + size, payload.length - size);
    out->takes_scripts = out->is_readable && reader.has_functions && reader.has_configuration;
    text_free(&reader.header);
    return interrupt_check();
}

void initramfs_free(struct initramfs *initramfs)
{
    FOR_EACH (setting, &initramfs->settings) {
        free(setting->name);
        text_free(&setting->text);
    }
    free(initramfs->settings.items);
    strings_free(&initramfs->modules);
    *initramfs = (struct initramfs){0};
}
