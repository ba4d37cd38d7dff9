/* Which of the copy's partitions are encrypted, and how. */
#include "bootshift/clone/encryption.h"

#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/clone/plan.h"
#include "bootshift/fs/derived_ids.h"

#define UNKNOWN_MEMORY (256 * MIB) /* the least that any board has */

const char *cipher_for(const struct cipher_facts *facts)
{
    return facts->has_aes || !facts->has_adiantum ? LUKS_AES : LUKS_ADIANTUM;
}

/* A quarter of the memory leaves room for the initramfs, and for a running system. A PC is ten times as fast.
 */
struct derivation derivation_for(const struct cipher_facts *facts)
{
    return (struct derivation){
        .memory = min_u64(round_down(facts->memory ? facts->memory : UNKNOWN_MEMORY, 4 * MIB) / 4, GIB),
        .milliseconds = facts->is_this_machine ? 2000 : 200};
}

static bool gets_encrypted(const struct plan_input *input, const struct partition *from)
{
    /* In an outline, the partition that --data adds is the one that grows. */
    bool is_data = input->options.data_directory[0] && from->number == input->options.grow;
    return input->options.encrypt && !input->earlier && (from->number == input->root || is_data) &&
           !from->luks.is_open;
}

uint64_t plan_added_header(const struct plan_input *input, const struct partition *from)
{
    return gets_encrypted(input, from) ? LUKS_NEW_HEADER_SIZE : 0;
}

uint64_t plan_header_size(const struct plan_input *input, const struct partition *from)
{
    return plan_added_header(input, from) + partition_header_size(from);
}

static int check_stays_encrypted(const struct plan_input *input, const struct partition *from,
                                 const struct partition *to)
{
    bool is_wanted = from->luks.is_open || (input->options.encrypt && from->number == input->root);
    if (*to->luks.uuid && *from->luks.uuid && to->luks.is_open != from->luks.is_open)
        return with_remedy(refuse("the key of partition %u of the %s is not at hand",
                                  to->luks.is_open ? from->number : to->number,
                                  to->luks.is_open ? "source" : "target"),
                           "Give its passphrase with --key-file FILE.");
    if (is_wanted && !to->luks.is_open)
        return with_remedy(
            refuse("partition %u of the target is not encrypted, so an update would write plaintext",
                   to->number),
            "Make a new copy, without --update. To take your data back to the old disk all the same, "
            "run 'sudo bootshift rollback --with-data'.");
    return 0;
}

static void note_plain(const struct partition *partition, struct notes *notes)
{
    note_add(notes, NOTE_WARNING, "stays-plain", "Partition %u is not encrypted on the copy.",
             partition->number);
}

static int encrypt_new_partition(const struct plan_input *input, const struct plan *plan,
                                 const struct partition *from, struct partition *to, struct notes *notes)
{
    if (gets_encrypted(input, from)) {
        to->luks = input->new_volume;
        to->luks.is_open = true;
        if (to->number == plan->data)
            to->luks.unlock = UNLOCK_UNKNOWN;
        to->luks.header_size = LUKS_NEW_HEADER_SIZE;
        to->luks.sector_size = input->target_sector_size;
    } else if (to->number == plan->data && from->luks.is_open) {
        return with_remedy(refuse("--data cannot split a root that is encrypted already"), "Leave it out.");
    } else if (input->options.encrypt && filesystem_kind(from->fs.type)->holds_swap && !from->luks.is_open) {
        return with_remedy(
            refuse("partition %u is swap, through which memory would reach the drive unencrypted",
                   from->number),
            "Leave it off with --skip %u, and swap to a file or to zram.", from->number);
    } else if (input->options.encrypt && !*from->luks.uuid && from->number != input->boot) {
        note_plain(to, notes);
    }
    if (!to->luks.is_open)
        return 0;
    /* cryptsetup opens none that ends inside one of its sectors. */
    to->size -= partition_content_size(to) % to->luks.sector_size;
    if (!input->options.keep_ids) {
        AUTO_FREE char *old = xformat("luks %s", from->luks.is_open ? from->luks.uuid : to->partuuid);
        derive_uuid(plan->table.id, old, to->luks.uuid);
        *to->luks.label = '\0';
    }
    return 0;
}

int plan_encryption(const struct plan_input *input, struct plan *plan, struct notes *notes)
{
    FOR_EACH (to, &plan->table) {
        const struct partition *from = plan_source_of(input, plan, to);
        if (!from)
            continue;
        if (from->luks.is_open && !filesystem_find(from->fs.type))
            return with_remedy(
                refuse("partition %u is an open LUKS volume with %s inside, which bootshift cannot read",
                       from->number, from->fs.type),
                "Leave it off with --skip %u.", from->number);
        TRY(input->earlier ? check_stays_encrypted(input, from, to)
                           : encrypt_new_partition(input, plan, from, to, notes));
        if (to->luks.is_open && plan->table.is_shared)
            return with_remedy(refuse("an encrypted system cannot be put beside partitions that are kept"),
                               "Give it a whole drive.");
    }
    return 0;
}
