#include "bootshift/disk/plaintext.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/keys.h"
#include "bootshift/disk/loop.h"
#include "bootshift/probe/mapper.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

/* libdevmapper's flags: the event is ours, and udev's rules are neither to probe the device nor to link to
 * it. */
#define HIDDEN_FROM_UDEV (0x4fU << 16)
#define REMOVAL_SECONDS 5

struct plaintext {
    struct medium medium;
    struct loop loop;       /* closed for the owner's mapping */
    char name[DM_NAME_LEN]; /* of ours */
    /* What it was opened for. */
    pid_t owner; /* a forked helper has closed the descriptors */
    int disk_fd;
    struct place disk;
    uint64_t start, size;
    char key_id[20];
    bool can_write;
    struct plaintext *next;
};

/* Closed ones stay listed, since a region may still point at them. */
static struct plaintext *opened;
static pthread_mutex_t opened_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

int plaintext_require_mapper(void)
{
    AUTO_CLOSE int control = open(MAPPER_CONTROL, O_RDWR | O_CLOEXEC);
    if (control < 0)
        return with_remedy(
            refuse_errno("encryption needs device-mapper, and " MAPPER_CONTROL " cannot be opened"),
            "Load its module: sudo modprobe dm-crypt");
    return 0;
}

int plaintext_find_mapping(const struct medium *medium, uint64_t start, const struct luks *luks, dev_t *out)
{
    AUTO(users_free) struct users users = {0};
    struct place place = medium->place;
    place.offset += start + luks->header_size;
    TRY(users_of(&place, 1, &users));
    FOR_EACH (user, &users)
        if (user->is_luks && !user->is_temporary && user->place.offset == place.offset) {
            *out = user->device;
            return 1;
        }
    return 0;
}

static struct mapper_request *request_about(const char *name, uint32_t flags, struct secret *memory)
{
    struct mapper_request *request = mapper_request_in(memory);
    COPY_STRING(request->head.name, name);
    request->head.flags = flags;
    request->head.event_nr = HIDDEN_FROM_UDEV;
    return request;
}

static int load_table(const struct plaintext *plaintext, const struct luks *luks, const struct secret *key,
                      struct secret *memory)
{
    struct mapper_request *request =
        request_about(plaintext->name, plaintext->can_write ? 0 : DM_READONLY_FLAG, memory);
    char *at = request->parameters, *end = at + sizeof(request->parameters);
    struct stat loop;
    if (key->size > 512 || fstat(plaintext->loop.fd, &loop) < 0)
        return -1;
    request->head.target_count = 1;
    request->target.length = round_down(plaintext->size - luks->header_size, luks->sector_size) / 512;
    COPY_STRING(request->target.target_type, "crypt");
    at += snprintf(at, (size_t)(end - at), "%s ", luks->cipher);
    for (size_t i = 0; i < key->size; i++) {
        *at++ = "0123456789abcdef"[(unsigned char)key->data[i] >> 4];
        *at++ = "0123456789abcdef"[key->data[i] & 15];
    }
    at += snprintf(at, (size_t)(end - at), " 0 %u:%u %" PRIu64, major(loop.st_rdev), minor(loop.st_rdev),
                   luks->header_size / 512);
    if (luks->sector_size != 512)
        snprintf(at, (size_t)(end - at), " 1 sector_size:%" PRIu32, luks->sector_size);
    return mapper_call(DM_TABLE_LOAD, request);
}

static int open_node(dev_t device, struct plaintext *plaintext)
{
    char node[32];
    snprintf(node, sizeof(node), "/dev/dm-%u", minor(device));
    return medium_open_node(node, &plaintext->medium);
}

/* Its removal is ordered before it starts, and happens when the last descriptor is closed. */
static int map(struct plaintext *plaintext, const struct luks *luks, const struct secret *key)
{
    AUTO(secret_free) struct secret *memory = NULL;
    uint64_t number;
    TRY(secret_new(&memory));
    TRY(random_fill(&number, sizeof(number)));
    snprintf(plaintext->name, sizeof(plaintext->name), TEMPORARY_MAPPING_PREFIX "%016" PRIx64, number);

    struct mapper_request *request = request_about(plaintext->name, 0, memory);
    snprintf(request->head.uuid, sizeof(request->head.uuid), "CRYPT-LUKS-%.40s", plaintext->name);
    if (mapper_call(DM_DEV_CREATE, request) < 0)
        return fail_errno("cannot make a device-mapper device");
    dev_t device = (dev_t)request->head.dev;
    if (load_table(plaintext, luks, key, memory) < 0)
        return with_remedy(refuse_errno("this kernel cannot use the cipher %s", luks->cipher),
                           "It needs dm-crypt, and that cipher's modules. dmesg may say more.");
    AUTO_FREE char *node = xformat("/dev/dm-%u", minor(device));
    AUTO_CLOSE int held = open(node, O_RDONLY | O_CLOEXEC);
    if (held < 0 ||
        mapper_call(DM_DEV_REMOVE, request_about(plaintext->name, DM_DEFERRED_REMOVE, memory)) < 0 ||
        mapper_call(DM_DEV_SUSPEND, request_about(plaintext->name, 0, memory)) < 0)
        return fail_errno("cannot start %s", node);
    return open_node(device, plaintext);
}

static bool is_held(const struct loop *loop)
{
    AUTO(strings_free) struct strings holders = {0};
    AUTO_FREE char *path = xformat("/sys/block/%s/holders", path_name(loop->node));
    return directory_list(path, &holders) > 0 && holders.count;
}

/* A deferred removal takes the mapping's name away well before it lets go of the loop device. */
static bool is_removed(const struct plaintext *plaintext, struct secret *memory)
{
    mapper_call(DM_DEV_REMOVE, request_about(plaintext->name, 0, memory));
    return !is_held(&plaintext->loop);
}

/* Waits a little for the kernel, so that the disk is free on return. */
static void unmap(struct plaintext *plaintext)
{
    struct error earlier = *error_last();
    AUTO(secret_free) struct secret *memory = NULL;
    medium_close(&plaintext->medium);
    plaintext->medium.path = xstrdup("an encrypted partition that is not open");
    if (*plaintext->name && secret_new(&memory) == 0)
        for (double since = monotonic_seconds();
             !is_removed(plaintext, memory) && monotonic_seconds() - since < REMOVAL_SECONDS;)
            usleep(5000);
    *plaintext->name = '\0';
    loop_close(&plaintext->loop);
    plaintext->disk_fd = -1;
    *error_last() = earlier;
}

static int attach(const struct medium *medium, const struct luks *luks, struct plaintext *plaintext)
{
    dev_t theirs;
    if (!medium->writable && TRY(plaintext_find_mapping(medium, plaintext->start, luks, &theirs))) {
        plaintext->can_write = true;
        return open_node(theirs, plaintext);
    }
    const struct secret *key = key_known(luks);
    if (!key)
        return fail("the key of an encrypted partition of %s is not at hand", medium->path);
    TRY(plaintext_require_mapper());
    TRY(loop_open_unseen(medium, plaintext->start, plaintext->size, plaintext->can_write, &plaintext->loop));
    TRY(map(plaintext, luks, key));
    if (medium->writable) {
        int fd = TRY(medium_reopen(&plaintext->medium, O_RDWR | O_DIRECT));
        close_descriptor(&plaintext->medium.fd);
        plaintext->medium.fd = fd;
    }
    return 0;
}

static int open_new(const struct medium *medium, uint64_t start, uint64_t size, const struct luks *luks,
                    bool will_write, struct plaintext **out)
{
    struct plaintext *plaintext = *out = xalloc(sizeof(*plaintext));
    *plaintext = (struct plaintext){.medium = MEDIUM_CLOSED,
                                    .loop = LOOP_CLOSED,
                                    .owner = getpid(),
                                    .disk_fd = medium->fd,
                                    .disk = medium->place,
                                    .start = start,
                                    .size = size,
                                    .can_write = will_write || medium->writable};
    COPY_STRING(plaintext->key_id, luks->key_id);
    int status = attach(medium, luks, plaintext);
    if (status < 0) {
        unmap(plaintext);
        return status;
    }
    free(plaintext->medium.path);
    plaintext->medium.path = xstrdup(medium->path);
    plaintext->medium.writable = medium->writable;
    plaintext->medium.is_throwaway = medium->is_throwaway;
    plaintext->medium.cached_fd = medium->is_image && !medium->is_view ? medium->fd : 0;
    return 0;
}

static bool lies_on(const struct plaintext *plaintext, const struct medium *medium)
{
    return medium->fd >= 0 && plaintext->disk_fd == medium->fd && plaintext->owner == getpid() &&
           place_same_store(&plaintext->disk, &medium->place);
}

static void drop_all_on(const struct medium *medium)
{
    pthread_mutex_lock(&opened_lock);
    for (struct plaintext *each = opened; each; each = each->next)
        if (lies_on(each, medium))
            unmap(each);
    pthread_mutex_unlock(&opened_lock);
}

int plaintext_open(const struct medium *medium, uint64_t start, uint64_t size, const struct luks *luks,
                   bool will_write, const struct medium **out)
{
    int status = 0;
    pthread_mutex_lock(&opened_lock);
    struct plaintext *found = opened;
    while (found && !(lies_on(found, medium) && found->start == start && found->size == size &&
                      streq(found->key_id, luks->key_id) && (found->can_write || !will_write)))
        found = found->next;
    if (!found) {
        status = open_new(medium, start, size, luks, will_write, &found);
        found->next = opened;
        opened = found;
        medium_set_layer_dropper(drop_all_on);
    }
    pthread_mutex_unlock(&opened_lock);
    *out = &found->medium;
    return status;
}

int plaintext_open_once(const struct medium *medium, uint64_t start, uint64_t size, const struct luks *luks,
                        struct plaintext **out)
{
    return open_new(medium, start, size, luks, false, out);
}

const struct medium *plaintext_medium(const struct plaintext *plaintext)
{
    return &plaintext->medium;
}

void plaintext_close(struct plaintext **plaintext)
{
    if (!*plaintext)
        return;
    unmap(*plaintext);
    medium_close(&(*plaintext)->medium);
    free_pointer(plaintext);
}

int plaintext_require(const struct luks_header *header)
{
    AUTO(plaintext_close) struct plaintext *trial = NULL;
    struct medium file = header->file;
    struct stat found;
    if (fstat(file.fd, &found) < 0)
        return fail_errno("cannot examine a file in memory");
    file.place = (struct place){found.st_dev, found.st_ino, 0};
    file.writable = false;
    return plaintext_open_once(&file, 0, file.size, &header->luks, &trial);
}
