/* Headers in memory, and all that the cryptsetup program does with them. Keys reach it through pipes. */
#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/luks.h"
#include "bootshift/probe/mapper.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define DATA_ROOM MIB /* cryptsetup wants something behind a header */
#define WRONG_KEY 2   /* its exit status */
/* Called --volume-key-file since 2.5, which Debian 11 lacks. */
#define VOLUME_KEY_FILE "--master-key-file"

int luks_require_program(void)
{
    return program_require("cryptsetup", "cryptsetup-bin");
}

static int create_file(uint64_t header_size, struct medium *out)
{
    char path[48];
    TRY(luks_require_program());
    int fd = memfd_create("header", MFD_CLOEXEC);
    shared_descriptor_path(fd, path);
    *out = (struct medium){.path = xstrdup(path),
                           .fd = fd,
                           .is_image = true,
                           .writable = true,
                           .size = header_size + DATA_ROOM,
                           .sector_size = 512};
    return fd < 0 || ftruncate(fd, (off_t)out->size) < 0 ? fail_errno("cannot make a file in memory") : 0;
}

int luks_header_load(const struct medium *medium, uint64_t start, const struct luks *luks,
                     struct luks_header *out)
{
    AUTO_FREE char *piece = xalloc_aligned(MIB);
    out->luks = *luks;
    TRY(create_file(luks->header_size, &out->file));
    for (uint64_t at = 0; at < luks->used_size; at += MIB) {
        size_t size = (size_t)min_u64(MIB, luks->used_size - at);
        TRY(medium_read(medium, piece, size, start + at));
        if (pwrite(out->file.fd, piece, size, (off_t)at) != (ssize_t)size)
            return fail_errno("cannot keep a LUKS header in memory");
    }
    return 0;
}

void luks_header_close(struct luks_header *header)
{
    if (header->file.path)
        medium_close(&header->file);
}

static int reread(struct luks_header *header)
{
    TRY(luks_read(&header->file, 0, header->file.size, &header->luks));
    return header->luks.obstacle ? fail("cryptsetup made a volume that %s", header->luks.obstacle) : 0;
}

static int collect_dump(void *context, const char *data, size_t size)
{
    struct secret *dump = context;
    if (size >= SECRET_LIMIT - dump->size)
        return fail("cryptsetup printed more than a key");
    memcpy(dump->data + dump->size, data, size);
    dump->size += size;
    return 0;
}

int luks_header_unlock(const struct luks_header *header, const struct secret *passphrase, struct secret **key)
{
    AUTO(secret_pipe_close) struct secret_pipe pipe = SECRET_PIPE_CLOSED;
    AUTO(secret_free) struct secret *dump = NULL;
    AUTO(text_free) struct text errors = {0};
    TRY(secret_new(&dump));
    TRY(secret_pipe_open(passphrase, &pipe));
    int status = TRY(run(&(struct run){.argv = ARGV("cryptsetup", "luksDump", "-q", "--dump-master-key",
                                                    "--key-file", pipe.path, header->file.path),
                                       .on_output = collect_dump,
                                       .context = dump,
                                       .errors = &errors,
                                       .highest_success = WRONG_KEY}));
    if (status == WRONG_KEY)
        return 0;
    const char *digits = status == 0 ? strstr(dump->data, "MK dump:") : NULL;
    if (!digits)
        return fail("cryptsetup gave no key: %s", errors.size ? trim(errors.data) : "it did not say why");
    digits += strlen("MK dump:");
    TRY(secret_new(key));
    secret_add_hex(*key, digits, strlen(digits));
    return 1;
}

int luks_header_has_key(const struct luks_header *header, const struct secret *key)
{
    AUTO(secret_pipe_close) struct secret_pipe pipe = SECRET_PIPE_CLOSED;
    AUTO_FREE char *bits = xformat("%zu", key->size * 8);
    TRY(secret_pipe_open(key, &pipe));
    return TRY(run(&(struct run){.argv = ARGV("cryptsetup", "open", "--test-passphrase", "--key-size", bits,
                                              VOLUME_KEY_FILE, pipe.path, header->file.path),
                                 .highest_success = WRONG_KEY})) == 0;
}

int luks_header_make(const struct luks *wanted, const struct derivation *derivation,
                     const struct secret *passphrase, struct luks_header *out, struct secret **key)
{
    AUTO(secret_pipe_close) struct secret_pipe pipe = SECRET_PIPE_CLOSED;
    AUTO(secret_pipe_close) struct secret_pipe key_pipe = SECRET_PIPE_CLOSED;
    AUTO(strings_free) struct strings argv = {0};
    TRY(create_file(LUKS_NEW_HEADER_SIZE, &out->file));
    TRY(secret_pipe_open(passphrase, &pipe));

    /* Slots are tried in order, so the first is left for one that opens at once. */
    STRINGS_ADD(&argv, "cryptsetup", "luksFormat", "-q", "--type=luks2", "--pbkdf=argon2id", "--key-slot=1",
                "--uuid", wanted->uuid, "--cipher", wanted->cipher, "--key-size",
                streq(wanted->cipher, LUKS_AES) ? "512" : "256", "--keyslot-cipher", LUKS_AES,
                "--keyslot-key-size=512", "--key-file", pipe.path);
    strings_format(&argv, "--offset=%" PRIu64, LUKS_NEW_HEADER_SIZE / 512);
    strings_format(&argv, "--sector-size=%" PRIu32, wanted->sector_size);
    strings_format(&argv, "--pbkdf-memory=%" PRIu64, derivation->memory / KIB);
    strings_format(&argv, "--iter-time=%u", derivation->milliseconds);
    if (wanted->unlock)
        strings_format(&argv, "--subsystem=bootshift-%s", unlock_name(wanted->unlock));
    if (*key) {
        TRY(secret_pipe_open(*key, &key_pipe));
        STRINGS_ADD(&argv, VOLUME_KEY_FILE, key_pipe.path);
        secret_free(key);
    }
    strings_add(&argv, out->file.path);
    TRY(run(&(struct run){.argv = (const char *const *)argv.items}));
    TRY(reread(out));
    /* Which also proves that the passphrase opens it. */
    return TRY(luks_header_unlock(out, passphrase, key))
               ? 0
               : fail("the new volume does not take its passphrase");
}

int luks_header_add_random_key(struct luks_header *header, const struct secret *key,
                               const struct secret *random_key)
{
    AUTO(secret_pipe_close) struct secret_pipe old = SECRET_PIPE_CLOSED;
    AUTO(secret_pipe_close) struct secret_pipe new = SECRET_PIPE_CLOSED;
    TRY(secret_pipe_open(key, &old));
    TRY(secret_pipe_open(random_key, &new));
    TRY(RUN("cryptsetup", "luksAddKey", "-q", "--pbkdf=pbkdf2", "--pbkdf-force-iterations=1000",
            "--keyslot-cipher", LUKS_AES, "--keyslot-key-size=512", VOLUME_KEY_FILE, old.path,
            header->file.path, new.path));
    return reread(header);
}

int luks_header_rename(struct luks_header *header, const struct luks *wanted)
{
    char subsystem[48] = {0};
    if (!streq(header->luks.uuid, wanted->uuid))
        TRY(RUN("cryptsetup", "luksUUID", "-q", "--uuid", wanted->uuid, header->file.path));
    if (!streq(header->luks.label, wanted->label)) {
        TRY(medium_read(&header->file, subsystem, sizeof(subsystem) - 1, 208));
        TRY(RUN("cryptsetup", "config", "--label", wanted->label, "--subsystem", subsystem,
                header->file.path));
    }
    return reread(header);
}
