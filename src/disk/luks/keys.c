#include "bootshift/disk/keys.h"

#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/settings.h"
#include "bootshift/probe/mapper.h"

#include <limits.h>
#include <linux/keyctl.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TRIES 3
#define TYPED_LIMIT 512         /* cryptsetup's */
#define ROOT_ALONE 0x3f3f0000UL /* all rights for the possessor and the owner */
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define HOW_TO_GIVE "Run the command on a terminal, or give the passphrase with --key-file FILE."

static char directory[PATH_MAX] = DEFAULT_STATE_DIR "/" KEPT_KEYS_NAME;
static passphrase_asker *asker;
static const struct secret *first_given;
static struct strings given_files;

static struct {
    struct known_key {
        char id[20];
        struct secret *key;
    } * items;
    size_t count;
} known;

static struct {
    struct passphrase {
        struct secret *text;
    } * items;
    size_t count;
} passphrases;

void keys_configure(const char *state_dir, passphrase_asker *ask)
{
    snprintf(directory, sizeof(directory), "%s/" KEPT_KEYS_NAME, state_dir);
    asker = ask;
}

const char *keys_directory(void)
{
    return directory;
}

/* What its owner would type: the file without what an editor puts around a line. */
static int copy_line(const struct secret *file, struct secret **out)
{
    size_t start = starts_with(file->data, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0, end = file->size;
    while (end > start && (file->data[end - 1] == '\n' || file->data[end - 1] == '\r'))
        end--;
    TRY(secret_new(out));
    (*out)->size = end - start;
    memcpy((*out)->data, file->data + start, end - start);
    return 0;
}

int keys_offer_file(const char *path, bool is_given)
{
    AUTO(secret_free) struct secret *whole = NULL;
    struct secret *line = NULL;
    TRY(secret_read(path, &whole));
    TRY(copy_line(whole, &line));
    if (is_given)
        strings_add(&given_files, path);
    if (is_given && !first_given)
        first_given = line;
    if (line->size)
        LIST_APPEND(&passphrases)->text = line;
    /* cryptsetup takes a file whole. */
    if (line->size != whole->size) {
        LIST_APPEND(&passphrases)->text = whole;
        whole = NULL;
    }
    return 0;
}

const struct strings *keys_given_files(void)
{
    return &given_files;
}

static bool is_typable(const struct secret *passphrase)
{
    for (size_t i = 0; i < passphrase->size; i += utf8_length(passphrase->data + i))
        if (!passphrase->data[i] || !utf8_length(passphrase->data + i) ||
            control_character(passphrase->data + i))
            return false;
    return passphrase->size <= TYPED_LIMIT;
}

/* Its owner has never typed it, and may first have to on the day that the card dies. */
static int check_line(const struct secret *line)
{
    if (!line->size)
        return refuse("the key file holds no passphrase");
    if (!is_typable(line))
        return with_remedy(refuse("nobody could type what the key file holds when the board starts"),
                           "Save it as one line of UTF-8 text, of up to %d bytes.", TYPED_LIMIT);
    if (line->data[0] == ' ' || line->data[line->size - 1] == ' ')
        return with_remedy(refuse("the passphrase in the key file begins or ends with a space"),
                           "Remove it: it would have to be typed at each start.");
    return 0;
}

int keys_require_new_passphrase(void)
{
    if (first_given)
        return check_line(first_given);
    return asker ? 0 : with_remedy(refuse("there is no terminal to ask for a passphrase on"), HOW_TO_GIVE);
}

static int ask_twice(struct secret **out)
{
    AUTO(secret_free) struct secret *again = NULL;
    if (!TRY(asker("New passphrase: ", out)) || !(*out)->size)
        return refuse("no passphrase was given");
    if (!TRY(asker("The same again: ", &again)) || !secret_equal(*out, again))
        return with_remedy(refuse("the two passphrases differ"), "Run the command again.");
    return 0;
}

int keys_new_passphrase(bool must_be_typable, struct secret **out)
{
    TRY(keys_require_new_passphrase());
    TRY(first_given ? copy_line(first_given, out) : ask_twice(out));
    if (must_be_typable && !is_typable(*out))
        return with_remedy(refuse("nobody could type that passphrase when the board starts"),
                           "Use one line of text, of up to %d bytes.", TYPED_LIMIT);
    return 0;
}

const struct secret *key_known(const struct luks *luks)
{
    FOR_EACH (entry, &known)
        if (streq(entry->id, luks->key_id))
            return entry->key;
    return NULL;
}

void key_learn(const struct luks *luks, struct secret **key)
{
    struct known_key *entry = LIST_APPEND(&known);
    COPY_STRING(entry->id, luks->key_id);
    entry->key = *key;
    *key = NULL;
}

static char *keyring_name(const struct luks *luks)
{
    return xformat("bootshift:%s", luks->key_id);
}

static char *kept_path(const struct luks *luks)
{
    return xformat("%s/%s", directory, luks->key_id);
}

/* Returns 1, or 0 if the keyring has none. */
static int read_held(const struct luks *luks, struct secret **out)
{
    AUTO_FREE char *name = keyring_name(luks);
    long serial = syscall(SYS_keyctl, KEYCTL_SEARCH, (long)KEY_SPEC_USER_KEYRING, "user", name, 0L);
    if (serial < 0)
        return 0;
    TRY(secret_new(out));
    long size = syscall(SYS_keyctl, KEYCTL_READ, serial, (*out)->data, sizeof((*out)->data));
    if (size <= 0 || size > SECRET_LIMIT) {
        secret_free(out);
        return 0;
    }
    (*out)->size = (size_t)size;
    return 1;
}

/* A wrong key would make a copy that no passphrase opens, so cryptsetup checks each that it did not give. */
static int learn_if_right(const struct medium *medium, uint64_t start, const struct luks *luks,
                          struct secret **key)
{
    AUTO(luks_header_close) struct luks_header header = LUKS_HEADER_CLOSED;
    TRY(luks_header_load(medium, start, luks, &header));
    if (!TRY(luks_header_has_key(&header, *key))) {
        secret_free(key);
        return 0;
    }
    key_learn(luks, key);
    return 1;
}

bool key_is_kept(const struct luks *luks)
{
    AUTO_FREE char *path = kept_path(luks);
    return *luks->key_id && access(path, R_OK) == 0;
}

int key_recall(const struct medium *medium, uint64_t start, const struct luks *luks)
{
    AUTO(secret_free) struct secret *key = NULL;
    AUTO_FREE char *path = kept_path(luks);
    if (key_known(luks))
        return 1;
    if (TRY(read_held(luks, &key)) && TRY(learn_if_right(medium, start, luks, &key)))
        return 1;
    if (key_is_kept(luks) && secret_read(path, &key) == 0 && TRY(learn_if_right(medium, start, luks, &key)))
        return 1;

    AUTO(luks_header_close) struct luks_header header = LUKS_HEADER_CLOSED;
    AUTO(secret_free) struct secret *card_key = NULL;
    /* Where it is gone or spoilt, the passphrase still does. */
    if (luks->unlock != UNLOCK_CARD || secret_read(CARD_KEY_PATH, &card_key) < 0)
        return 0;
    TRY(luks_header_load(medium, start, luks, &header));
    if (TRY(luks_header_unlock(&header, card_key, &key)))
        key_learn(luks, &key);
    return key_known(luks) != NULL;
}

static int try_passphrase(const struct luks_header *header, const struct secret *passphrase)
{
    struct secret *key = NULL;
    if (!TRY(luks_header_unlock(header, passphrase, &key)))
        return 0;
    key_learn(&header->luks, &key);
    return 1;
}

static int ask_for(const struct luks_header *header, const char *name)
{
    /* A command may open a disk many times, and can often do without it. */
    static struct strings asked_in_vain;
    for (int tries = 0; asker && !strings_contain(&asked_in_vain, header->luks.uuid) && tries < TRIES;
         tries++) {
        AUTO(secret_free) struct secret *typed = NULL;
        AUTO_FREE char *prompt = xformat("%sPassphrase of %s: ", tries ? "That is not it. " : "", name);
        if (!TRY(asker(prompt, &typed)) || !typed->size)
            break;
        if (TRY(try_passphrase(header, typed))) {
            LIST_APPEND(&passphrases)->text = typed;
            typed = NULL;
            return 1;
        }
    }
    strings_add(&asked_in_vain, header->luks.uuid);
    if (asker || first_given)
        return with_remedy(refuse("the %s does not open %s", asker ? "passphrase" : "key file", name),
                           "Give one that does. --key-file may be repeated.");
    return with_remedy(refuse("%s is encrypted, and there is no terminal to ask for its passphrase on", name),
                       HOW_TO_GIVE);
}

int key_obtain(const struct medium *medium, uint64_t start, const struct luks *luks, dev_t mapping,
               const char *name)
{
    AUTO(luks_header_close) struct luks_header header = LUKS_HEADER_CLOSED;
    AUTO(secret_free) struct secret *key = NULL;
    if (TRY(key_recall(medium, start, luks)) ||
        (mapping && TRY(mapper_read_key(mapping, &key)) && TRY(learn_if_right(medium, start, luks, &key))))
        return 1;
    if (!name && !passphrases.count)
        return 0;
    TRY(luks_header_load(medium, start, luks, &header));
    FOR_EACH (passphrase, &passphrases)
        if (TRY(try_passphrase(&header, passphrase->text)))
            return 1;
    return name ? ask_for(&header, name) : 0;
}

int key_hold(const struct luks *luks)
{
    const struct secret *key = key_known(luks);
    AUTO_FREE char *name = keyring_name(luks);
    if (!key)
        return 0;
    /* A service has a session keyring of its own, and so reaches the key only by its owner's rights. */
    long serial = syscall(SYS_add_key, "user", name, key->data, key->size, (long)KEY_SPEC_THREAD_KEYRING);
    if (serial < 0 || syscall(SYS_keyctl, KEYCTL_SETPERM, serial, ROOT_ALONE) < 0 ||
        syscall(SYS_keyctl, KEYCTL_LINK, serial, (long)KEY_SPEC_USER_KEYRING) < 0)
        return with_remedy(refuse_errno("cannot leave the key in the kernel's keyring for the catch-up"),
                           "Use a kernel with CONFIG_KEYS, or migrate with --no-catch-up.");
    return 0;
}

int key_keep(const struct luks *luks)
{
    AUTO(secret_free) struct secret *present = NULL;
    AUTO_FREE char *path = kept_path(luks);
    const struct secret *key = key_known(luks);
    if (!key || (key_is_kept(luks) && secret_read(path, &present) == 0 && secret_equal(key, present)))
        return 0;
    TRY(directory_make(directory, 0700));
    return file_replace(path, key->data, key->size, 0600);
}
