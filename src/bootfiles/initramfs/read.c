/* Lists an initramfs as it streams out of the decompressor, keeping only names, links and small texts. */
#include "bootfiles/initramfs/additions.h"
#include "bootshift/base/decompress.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/bootfiles/scan.h"
#include "bootshift/bootfiles/uimage.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

enum {
    MODE_FIELD = 14,
    NAME_LIMIT = 4096,
    TEXT_SIZE_LIMIT = 512 * 1024,
    INIT_SIZE_LIMIT = 4 * 1024 * 1024,
    MEMBER_LIMIT = 50000,
};
#define UNPACKED_LIMIT (2 * GIB)
#define ALL_TEXT_LIMIT (64 * MIB)

struct reader {
    struct initramfs *out;
    const char *tag;
    struct text header; /* and the name, as far as they have come */
    uint64_t body_left; /* with its padding */
    uint64_t wanted;    /* of that, what goes to the last member's text */
    uint64_t init_left; /* and what goes to the copy of /init */
    uint64_t total, kept;
    bool at_end, is_past_limits;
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

static void take_module(struct initramfs *out, const char *path)
{
    AUTO_FREE char *version = xstrndup(path, strcspn(path, "/"));
    AUTO_FREE char *module = module_name(path);
    if (!out->kernel_version[0])
        COPY_STRING(out->kernel_version, version);
    if (module)
        strings_add(&out->modules, module);
}

static void take_member(struct reader *reader, const char *header)
{
    struct initramfs *out = reader->out;
    const char *name = header + CPIO_HEADER_SIZE;
    uint64_t size = cpio_field(header, CPIO_FILE_SIZE_FIELD);
    name += starts_with(name, "./") ? 2 : strspn(name, "/");
    reader->at_end = streq(name, "TRAILER!!!");
    reader->body_left = round_up(size, 4);
    reader->is_past_limits |=
        out->members.count + out->modules.count > MEMBER_LIMIT || reader->kept > ALL_TEXT_LIMIT;
    if (reader->at_end || reader->is_past_limits || strstr(name, "lib/firmware/"))
        return;
    const char *modules = strstr(name, "lib/modules/");
    if (modules) {
        take_module(out, modules + strlen("lib/modules/"));
        return;
    }
    struct initramfs_member *member = LIST_APPEND(&out->members);
    *member =
        (struct initramfs_member){.name = xstrdup(name), .mode = (unsigned)cpio_field(header, MODE_FIELD)};
    COPY_STRING(member->tag, reader->tag);
    reader->wanted = size <= TEXT_SIZE_LIMIT ? size : 0;
    if (streq(name, "init") && !*reader->tag) {
        text_free(&out->init);
        reader->init_left = S_ISREG(member->mode) && size <= INIT_SIZE_LIMIT ? size : 0;
    }
}

/* Some tools end a link's destination with a NUL. Any other NUL shows a file that is no text. */
static void keep_text(struct reader *reader, const char *data, size_t size)
{
    struct initramfs_member *member = &reader->out->members.items[reader->out->members.count - 1];
    size_t length = strnlen(data, size);
    text_add(&member->text, data, length);
    reader->wanted = length == size ? reader->wanted - size : 0;
    if (length != size && !S_ISLNK(member->mode))
        text_free(&member->text);
    if (!reader->wanted)
        reader->kept += member->text.size;
}

/* Returns how many bytes it took: none at something that is not a member. */
static size_t take_header(struct reader *reader, const char *data, size_t size)
{
    struct text *header = &reader->header;
    if (!header->size && *data != '0')
        return *data ? 0 : 1;
    uint64_t needed = CPIO_HEADER_SIZE;
    if (header->size >= CPIO_HEADER_SIZE) {
        uint64_t name_size = cpio_field(header->data, CPIO_NAME_SIZE_FIELD);
        if (!starts_with(header->data, "07070") || !name_size || name_size > NAME_LIMIT)
            return 0;
        needed = round_up(CPIO_HEADER_SIZE + name_size, 4);
    }
    size_t taken = (size_t)min_u64(size, needed - header->size);
    text_add(header, data, taken);
    reader->at_end = false;
    if (header->size == needed && needed > CPIO_HEADER_SIZE) {
        take_member(reader, header->data);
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
            keep_text(reader, data + done, kept);
        size_t of_init = (size_t)min_u64(taken, reader->init_left);
        if (of_init)
            text_add(&reader->out->init, data + done, of_init);
        reader->init_left -= of_init;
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

/* Plain and compressed archives may follow each other in any order. */
static bool take_archives(struct reader *reader, const char *data, size_t size)
{
    for (size_t done = 0, used = 0; (done += take_plain(reader, data + done, size - done)) < size;
         done += used)
        if (reader->header.size || decompress(data + done, size - done, &used, take_unpacked, reader) <= 0 ||
            !reader->at_end)
            return false;
    return reader->at_end;
}

static void copy_contents(const struct initramfs *from, struct initramfs *to)
{
    COPY_STRING(to->kernel_version, from->kernel_version);
    if (from->init.size)
        text_add(&to->init, from->init.data, from->init.size);
    FOR_EACH (module, &from->modules)
        strings_add(&to->modules, *module);
    FOR_EACH (member, &from->members) {
        struct initramfs_member *copy = LIST_APPEND(&to->members);
        *copy = (struct initramfs_member){.name = xstrdup(member->name), .mode = member->mode};
        if (member->text.size)
            text_add(&copy->text, member->text.data, member->text.size);
    }
}

/* One job meets the same archive on both disks, and at each check. Unpacking takes seconds on a board. */
static bool take_original(const char *data, size_t size, struct initramfs *out)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct initramfs last;
    static XXH128_hash_t last_hash;
    XXH128_hash_t hash = XXH3_128bits(data, size);
    pthread_mutex_lock(&lock);
    if (!last.is_readable || !XXH128_isEqual(hash, last_hash)) {
        struct reader unpacker = {.out = &last, .tag = ""};
        initramfs_free(&last);
        last.is_readable = take_archives(&unpacker, data, size) && !unpacker.is_past_limits;
        last_hash = hash;
        text_free(&unpacker.header);
    }
    copy_contents(&last, out);
    bool is_readable = last.is_readable;
    pthread_mutex_unlock(&lock);
    return is_readable;
}

int initramfs_read(const struct text *image, struct initramfs *out)
{
    struct span payload = {0, image->size};
    if (uimage_is(image) && uimage_payload(image, &payload) < 0)
        return 0;
    AUTO(additions_free) struct additions additions = {0};
    const char *data = text_string(image) + payload.start;
    struct reader reader = {.out = out, .tag = ""};
    out->is_readable = take_original(data, additions_find(data, payload.length, &additions), out);
    for (size_t i = additions.count; out->is_readable && i--;) {
        reader.tag = additions.items[i].tag;
        take_plain(&reader, additions.items[i].archive.data, additions.items[i].archive.size);
    }
    out->is_readable &= !reader.is_past_limits;
    text_free(&reader.header);
    return interrupt_check();
}

static const struct initramfs_member *find_last(const struct initramfs *initramfs, const char *name,
                                                bool is_original)
{
    for (size_t i = initramfs->members.count; i--;) {
        const struct initramfs_member *member = &initramfs->members.items[i];
        if (streq(member->name, name) && !(is_original && *member->tag))
            return member;
    }
    return NULL;
}

const struct initramfs_member *initramfs_find(const struct initramfs *initramfs, const char *name)
{
    return find_last(initramfs, name, false);
}

const struct initramfs_member *initramfs_find_original(const struct initramfs *initramfs, const char *name)
{
    return find_last(initramfs, name, true);
}

void initramfs_free(struct initramfs *initramfs)
{
    FOR_EACH (member, &initramfs->members) {
        free(member->name);
        text_free(&member->text);
    }
    free(initramfs->members.items);
    strings_free(&initramfs->modules);
    text_free(&initramfs->init);
    *initramfs = (struct initramfs){0};
}
