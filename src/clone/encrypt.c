/* A clone's dealings with LUKS: the keys, the copy's headers, and what the owner has to know. */
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/keys.h"
#include "bootshift/disk/plaintext.h"
#include "bootshift/probe/machine.h"
#include "bootshift/system/unlock.h"
#include "clone/steps.h"

#include <stdlib.h>

#define RANDOM_KEY_SIZE 64 /* hexadecimal digits */

void encryption_release(struct encryption *encryption)
{
    FOR_EACH (header, &encryption->headers)
        luks_header_close(header);
    free(encryption->headers.items);
    secret_free(&encryption->card_key);
    secret_free(&encryption->data_key);
}

int clone_unlock_source(struct clone *clone)
{
    struct table *table = &clone->facts.source_table;
    struct mounted_from root;
    if (clone->request.options.raw)
        return 0;
    TRY(system_unlock(&clone->source, table, clone->request.root, false));
    /* The copy needs the key of what is open already too. */
    FOR_EACH (partition, table)
        if (partition->luks.is_open)
            TRY(partition_unlock(&clone->source, partition, true));
    if (!clone->facts.source_is_running || drive_of_mount("/", &root) <= 0 || !root.is_encrypted)
        return 0;
    const struct partition *running = table_find(table, root.partition);
    if (!running || !*running->luks.uuid)
        return refuse("the root's LUKS header is not on its partition, so a copy could not be opened");
    return require_unlocked(&clone->source, running);
}

void clone_take_board(struct clone *clone, const struct board *board, const struct settings *settings)
{
    clone->request.encryption.board_has_aes = settings->board && board->profile.has_aes;
    clone->request.encryption.board_memory = settings->board ? board->profile.memory_mib * MIB : 0;
}

static struct cipher_facts find_cipher_facts(const struct clone *clone)
{
    const struct encryption_request *request = &clone->request.encryption;
    struct cipher_facts facts = {.has_adiantum = chain_kernels_have(&clone->facts.chain, "adiantum"),
                                 .is_this_machine = clone->facts.source_is_running};
    if (facts.is_this_machine) {
        facts.has_aes = machine_has_aes();
        facts.memory = machine_memory();
    } else {
        facts.has_aes = request->board_has_aes;
        facts.memory = request->board_memory;
    }
    return facts;
}

static int choose_unlock(const struct clone *clone, enum unlock *unlock)
{
    const struct encryption_request *request = &clone->request.encryption;
    *unlock = request->unlock                                            ? request->unlock
              : request->is_at_console && clone->facts.source_is_running ? UNLOCK_CONSOLE
                                                                         : UNLOCK_UNKNOWN;
    if (!*unlock)
        return with_remedy(refuse("you are not at the board's console, so nobody might be able to unlock it"),
                           "Choose how it gets its key at each start: --unlock ssh, --unlock card, or with a "
                           "keyboard or serial cable --unlock console.");
    if (*unlock == UNLOCK_CARD && !request->may_write_to_source)
        return with_remedy(refuse("--unlock card puts a key on the source, which a clone does not change"),
                           "Use 'bootshift migrate', or --unlock ssh or --unlock console.");
    return 0;
}

int clone_choose_encryption(struct clone *clone)
{
    const struct partition *root = table_find(&clone->facts.source_table, clone->plan.input.root);
    struct luks *volume = &clone->plan.input.new_volume;
    if (!clone->request.options.encrypt || clone->request.update)
        return 0;
    if (!clone->facts.chain.has_system || !root || !filesystem_kind(root->fs.type)->holds_tree)
        return refuse("the source has no root filesystem for --encrypt to act on");
    if (root->luks.is_open)
        return with_remedy(refuse("the source is encrypted already"),
                           "Leave --encrypt out: the copy is encrypted too, and unlocks as the source does.");
    TRY(choose_unlock(clone, &volume->unlock));
    const struct cipher_facts facts = find_cipher_facts(clone);
    COPY_STRING(volume->cipher, cipher_for(&facts));
    clone->encryption.derivation = derivation_for(&facts);
    return keys_require_new_passphrase();
}

static bool is_new(const struct partition *to)
{
    return to->luks.is_open && !*to->luks.key_id;
}

/* Only where the key is as well kept as the data that it opens. */
static bool may_keep_keys(const struct clone *clone)
{
    const struct partition *root = table_find(&clone->facts.source_table, clone->plan.input.root);
    struct place place = clone->source.place;
    if (!root || !root->luks.is_open || !clone->facts.source_is_running)
        return false;
    place.offset += root->start;
    return place_holds_path(&place, root->size, keys_directory());
}

/* Whether the run that is being resumed has left this volume's header. */
static bool was_begun(const struct clone *clone, const struct partition *to, struct luks *found)
{
    return keeps_target_data(clone) && luks_read(&clone->target, to->start, to->size, found) >= 0 &&
           !found->obstacle && streq(found->uuid, to->luks.uuid) && streq(found->cipher, to->luks.cipher);
}

static void note_new_volume(const struct clone *clone, const struct partition *root)
{
    struct notes *notes = clone->notes;
    /* An image's partition has no name by which cryptsetup could reach it. */
    if (clone->target.is_image)
        note_add(notes, NOTE_WARNING, "passphrase", "A lost passphrase is lost data.");
    else
        note_set_remedy(
            note_add(
                notes, NOTE_WARNING, "passphrase",
                "A lost passphrase is lost data, and so is a damaged header. Once the copy is made, save "
                "its header on another computer or a stick:"),
            "sudo cryptsetup luksHeaderBackup /dev/disk/by-uuid/%s --header-backup-file FILE",
            root->luks.uuid);
    if (root->luks.unlock == UNLOCK_CONSOLE)
        note_add(notes, NOTE_INFO, "unlock-console",
                 "At each start the board waits for the passphrase on its console: a keyboard and screen, or "
                 "a serial "
                 "cable. The keyboard may then have the US layout.");
    if (root->luks.unlock == UNLOCK_CARD)
        note_add(notes, NOTE_WARNING, "unlock-card",
                 "The board starts unattended, by a key on the card. That protects a drive that is sold, "
                 "returned or "
                 "taken alone. It protects nothing from whoever takes the card too. Without the card, the "
                 "passphrase is asked for on the console.");
    note_add(notes, NOTE_WARNING, "plaintext-left", "%s keeps all of its data unencrypted. %s",
             clone->source.path,
             clone->request.encryption.may_write_to_source
                 ? "Once the drive has started, 'sudo bootshift status' says how to erase it."
                 : "Once you no longer need it, overwrite it with shred, or destroy it.");
    if (clone->target.fd >= 0 && !clone->image.is_made_aside &&
        (clone->facts.target_table.count || *clone->facts.target_content.type ||
         (clone->facts.found_mark && !was_begun(clone, root, &(struct luks){0}))))
        note_add(notes, NOTE_INFO, "old-data-left",
                 "What %s holds now can be recovered wherever the copy does not overwrite it. To prevent "
                 "that, first "
                 "run 'sudo shred -n 1 %s'.",
                 clone->target.path, clone->target.path);
}

int clone_check_encryption(const struct clone *clone)
{
    bool is_encrypted = false, is_kept = true;
    FOR_EACH (to, &clone->plan.layout.table) {
        is_encrypted |= to->luks.is_open;
        is_kept &= !to->luks.is_open || key_is_kept(&to->luks);
        if (is_new(to) && to->luks.unlock)
            note_new_volume(clone, to);
    }
    if (!is_encrypted)
        return 0;
    if (may_keep_keys(clone) && !is_kept)
        note_add(
            clone->notes, NOTE_INFO, "key-kept",
            "The key is kept in %s, inside the encrypted root, so that later updates need no passphrase.",
            keys_directory());
    if (clone->request.hostname && !clone->request.options.encrypt)
        note_set_remedy(
            note_add(clone->notes, NOTE_WARNING, "key-shared",
                     "The second board has this one's volume key, whatever passphrase it is given."),
            "To give it its own, run 'sudo cryptsetup reencrypt' on it.");
    TRY(luks_require_program());
    return plaintext_require_mapper();
}

static int make_random_key(struct secret **out)
{
    TRY(secret_new(out));
    TRY(random_fill((*out)->data, RANDOM_KEY_SIZE));
    for (; (*out)->size < RANDOM_KEY_SIZE; (*out)->size++)
        (*out)->data[(*out)->size] = "0123456789abcdef"[(*out)->data[(*out)->size] & 15];
    return 0;
}

/* Under another key, nothing that an interrupted run has copied could be kept. Failing costs only that. */
static void recover_key(const struct clone *clone, const struct partition *to,
                        const struct secret *passphrase, struct secret **key)
{
    AUTO(luks_header_close) struct luks_header header = LUKS_HEADER_CLOSED;
    struct luks found;
    if (was_begun(clone, to, &found) && luks_header_load(&clone->target, to->start, &found, &header) >= 0)
        luks_header_unlock(&header, passphrase, key);
}

static int make_header(struct clone *clone, struct partition *to, struct secret **passphrase,
                       struct luks_header *header)
{
    struct encryption *encryption = &clone->encryption;
    AUTO(secret_free) struct secret *key = NULL;
    if (!*passphrase)
        TRY(keys_new_passphrase(clone->plan.input.new_volume.unlock != UNLOCK_CARD, passphrase));
    progress_step("Making the key of partition %u", to->number);
    recover_key(clone, to, *passphrase, &key);
    TRY(luks_header_make(&to->luks, &encryption->derivation, *passphrase, header, &key));
    bool is_data = to->number == clone->plan.layout.data;
    if (is_data || to->luks.unlock == UNLOCK_CARD) {
        struct secret **random_key = is_data ? &encryption->data_key : &encryption->card_key;
        TRY(make_random_key(random_key));
        TRY(luks_header_add_random_key(header, key, *random_key));
    }
    COPY_STRING(to->luks.key_id, header->luks.key_id);
    key_learn(&to->luks, &key);
    return 0;
}

/* An update takes the source's key slots too, so that the copy follows a change of passphrase. */
static bool shares_header(const struct partition *from, const struct partition *to)
{
    return from && from->luks.is_open && streq(from->luks.key_id, to->luks.key_id) &&
           from->luks.header_size == to->luks.header_size;
}

static int prepare_header(struct clone *clone, struct partition *to, struct secret **passphrase)
{
    const struct partition *from = plan_source_of(&clone->plan.input, &clone->plan.layout, to);
    if (!is_new(to) && !shares_header(from, to))
        return 0;
    struct luks_header *header = LIST_APPEND(&clone->encryption.headers);
    if (is_new(to)) {
        TRY(make_header(clone, to, passphrase, header));
    } else {
        TRY(luks_header_load(&clone->source, from->start, &from->luks, header));
        TRY(luks_header_rename(header, &to->luks));
    }
    const struct luks *made = &header->luks, *planned = &to->luks;
    if (!streq(made->uuid, planned->uuid) || !streq(made->key_id, planned->key_id) ||
        !streq(made->cipher, planned->cipher) || made->header_size != planned->header_size ||
        made->sector_size != planned->sector_size)
        return fail("the LUKS header for partition %u is not the one that was planned", to->number);
    return plaintext_require(header);
}

int clone_prepare_headers(struct clone *clone)
{
    AUTO(secret_free) struct secret *passphrase = NULL;
    struct plan *plan = &clone->plan.layout;
    FOR_EACH (to, &plan->table) {
        if (!to->luks.is_open)
            continue;
        TRY(prepare_header(clone, to, &passphrase));
        plan->projected.items[to - plan->table.items].luks = to->luks;
        if (clone->request.will_catch_up)
            TRY(key_hold(&to->luks));
    }
    return 0;
}

void clone_keep_keys(const struct clone *clone)
{
    const struct table *tables[] = {&clone->facts.source_table, &clone->plan.layout.table};
    for (size_t i = 0; i < COUNT_OF(tables) && may_keep_keys(clone); i++)
        FOR_EACH (partition, tables[i])
            if (partition->luks.is_open && key_keep(&partition->luks) < 0)
                note_add(clone->notes, NOTE_WARNING, "key-not-kept",
                         "The next update will need the passphrase: %s.", error_last()->cause);
}

int clone_write_header(struct clone *clone, const struct partition *to)
{
    FOR_EACH (header, &clone->encryption.headers) {
        AUTO(pump_close) struct pump *pump = NULL;
        AUTO(extents_free) struct extents rest = {0};
        AUTO_FREE char *piece = xalloc_aligned(MIB);
        uint64_t used = header->luks.used_size;
        if (!to->luks.is_open || !streq(header->luks.uuid, to->luks.uuid))
            continue;
        TRY(pump_open(
            &(struct pump_options){&clone->target, keeps_target_data(clone), NULL, &clone->outcome.totals},
            &pump));
        for (uint64_t at = 0; at < used; at += MIB) {
            size_t size = (size_t)min_u64(MIB, used - at);
            TRY(medium_read(&header->file, piece, size, at));
            TRY(pump_put(pump, piece, size, to->start + at));
        }
        /* A key slot that the source no longer has must go. */
        extents_add(&rest, used, header->luks.header_size - used);
        pump_zero(pump, to->start, &rest);
        TRY(pump_drain(pump));
    }
    return partition_reach(&clone->target, to, true);
}

int clone_write_data_key(const struct clone *clone, const struct boot_chain *copy)
{
    const struct secret *key = clone->encryption.data_key;
    return key ? system_write_key(copy, DATA_KEY_PATH, key) : 0;
}
