#include "bootshift/migration/migrate.h"

#include "bootshift/base/file.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/disk/attached.h"
#include "bootshift/disk/keys.h"
#include "bootshift/fs/mount.h"
#include "bootshift/migration/apply.h"
#include "bootshift/migration/observe.h"
#include "bootshift/migration/other_commands.h"
#include "bootshift/migration/running.h"
#include "bootshift/migration/spare.h"
#include "bootshift/sync/file_sync.h"
#include "bootshift/system/shape.h"
#include "bootshift/system/unlock.h"
#include "migration/effects/units.h"
#include "migration/follower.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define STATE_ROOM (256 * KIB)

struct migration migration_new(const struct settings *settings, struct notes *notes)
{
    return (struct migration){.clone = clone_new(notes),
                              .pair = pair_new(settings, notes),
                              .mount_namespace = follower_remember_namespace()};
}

static const char *why_card_is_needed(const struct clone *clone)
{
    const char *type = clone->plan.input.options.fs;
    if (type && chain_check_loader_reads(&clone->facts.chain, type, "") < 0)
        return "the loader reads the kernel from the root, and is not known to read the new filesystem";
    return clone->plan.input.host && clone->target.drive.bus == BUS_EMMC
               ? "beside kept partitions, no boot loader is written"
               : clone->plan.layout.needs_card_because;
}

/* The record, which knows best, is made later. */
static void name_disks(const struct migration *migration)
{
    const struct clone *clone = migration->clone;
    AUTO_FREE struct record *outline = xalloc(sizeof(*outline));
    outline->disks[SIDE_CARD].bus = clone->source.drive.bus;
    outline->card_is_a_drive = clone->facts.source_is_running && clone->source.drive.bus >= BUS_USB;
    outline->boot_disk = migration->succession.boot_disk;
    record_name_disks(outline);
}

static int choose_mode(struct migration *migration)
{
    struct clone *clone = migration->clone;
    struct volume *boot = NULL;
    const struct boot_target target = {&clone->target.drive, clone->target.sector_size,
                                       clone->plan.layout.table.kind};
    /* A root-only drive has no kernel of its own to give to the next. */
    bool stays_root_only = clone->facts.chain.kernel_is_elsewhere && migration->succession.boot_disk.id[0];
    if (stays_root_only && migration->asked_mode == BOOT_MODE_FULL)
        return with_remedy(
            refuse(reword_boot("%s boots through its card, so its copy does too"), clone->source.path),
            "For a drive that boots alone, make one with 'bootshift clone', and start it with "
            "'bootshift switch'.");
    const char *needs_card = why_card_is_needed(clone);
    if (needs_card && migration->asked_mode == BOOT_MODE_FULL)
        return with_remedy(refuse(reword("the drive would not boot alone: %s"), needs_card),
                           reword_boot("Use --mode root-only, which keeps the kernel on the card."));
    /* No loader can read a kernel inside an encrypted root. */
    bool hides_kernel = clone->request.options.encrypt && clone->facts.chain.boot == clone->facts.chain.root;
    stays_root_only |= hides_kernel && migration->asked_mode != BOOT_MODE_FULL;
    TRY(board_choose_mode(&migration->pair->facts.board, &target,
                          stays_root_only || needs_card ? BOOT_MODE_ROOT_ONLY : migration->asked_mode,
                          &migration->choice));
    if (needs_card && migration->asked_mode == BOOT_MODE_AUTO)
        snprintf(migration->choice.reason, sizeof(migration->choice.reason),
                 reword_boot("The card must stay in: %s."), needs_card);
    TRY(volumes_get(clone->source_files, clone->facts.chain.boot, &boot));
    board_check_machine(&migration->pair->facts.board, clone->notes);
    board_check_target(&migration->pair->facts.board, &clone->target.drive, migration->choice.mode, boot,
                       clone->notes);
    if (notes_first(clone->notes, NOTE_FAULT))
        return with_remedy(refuse("the board would not boot from %s", clone->target.path),
                           "Mend the fault above, or use --mode root-only.");
    clone->plan.retarget.bus = board_bus(&migration->pair->facts.board, &clone->target.drive);
    clone->plan.retarget.root_only = migration->choice.mode == BOOT_MODE_ROOT_ONLY;
    return 0;
}

/* Calls `use` with the request. A card that is not mounted for writing is only read. */
static int with_benchmark_request(struct migration *migration,
                                  int (*use)(struct migration *, const struct comparison_request *))
{
    const struct clone *clone = migration->clone;
    AUTO(users_free) struct users mounted = {0};
    bool writable =
        TRY(partition_mount_find(&clone->source,
                                 table_find(&clone->facts.source_table, clone->plan.input.root), &mounted)) &&
        mounted.items[0].writable;
    return use(migration, &(struct comparison_request){&migration->pair->facts.board, &clone->source,
                                                       writable ? mounted.items[0].mount_point : NULL,
                                                       &clone->target, clone->facts.source_is_running});
}

static int check_benchmark(struct migration *migration, const struct comparison_request *request)
{
    return comparison_check(request, migration->clone->notes);
}

static int run_benchmark(struct migration *migration, const struct comparison_request *request)
{
    TRY(comparison_run(request, &migration->comparison));
    /* The card may be full. The copy gets the figures in any case. */
    if (comparison_save(migration->comparison, migration->pair->request.settings->state_dir) < 0)
        note_add(migration->clone->notes, NOTE_WARNING, "no-benchmark",
                 reword("The benchmark is saved on the drive only: %s."), error_last()->cause);
    return 0;
}

/* Returns 1 for an appliance. */
static int check_system(const struct clone *clone)
{
    const char *source = clone->source.path, *target = clone->target.path;
    AUTO_FREE char *fixed = chain_fixed_ids_reason(&clone->facts.chain);
    if (fixed)
        return with_remedy(refuse("the system cannot be migrated: %s", fixed),
                           "Run 'sudo bootshift clone --keep-ids %s %s', and take the source out.", source,
                           target);
    if ((!clone->facts.chain.has_system && !clone->facts.chain.is_appliance) || clone->facts.chain.root_flaw)
        return with_remedy(refuse("%s holds no system to migrate", source),
                           "Copy it with 'bootshift clone'.");
    TRY(chain_refuse_overlay(&clone->facts.chain));
    if (TRY(chain_is_known_appliance(&clone->facts.chain)))
        return 1;
    int status = clone->facts.chain.is_appliance
                     ? refuse("how the system on %s starts is not understood", source)
                 : system_has(&clone->facts.chain, "/ostree/deploy")
                     ? refuse("an ostree system takes no units for a trial")
                     : units_check_places(&clone->facts.chain);
    TRY(with_remedy(status, "Run 'sudo bootshift clone %s %s', and take the source out.", source, target));
    return chain_require_init(&clone->facts.chain, clone->source.path, clone->request.options.allowed);
}

/* The directory itself, or the nearest parent that it would be made in. */
static int check_state_dir(const char *path)
{
    struct stat found;
    struct statvfs usage;
    if (stat(path, &found) < 0 && errno == ENOENT) {
        AUTO_FREE char *parent = path_parent(path);
        return streq(parent, path) ? refuse_errno("cannot find %s", path) : check_state_dir(parent);
    }
    if (access(path, W_OK | X_OK) < 0 || statvfs(path, &usage) < 0)
        return refuse_errno("cannot write in %s", path);
    if (!S_ISDIR(found.st_mode))
        return refuse("%s is not a directory", path);
    bool is_full = (usage.f_blocks && (uint64_t)usage.f_bfree * usage.f_frsize < STATE_ROOM) ||
                   (usage.f_files && usage.f_ffree < 8);
    return is_full ? refuse("the filesystem of %s is full", path) : 0;
}

/* Before the target's own guards, whose advice would be to erase it. */
static int check_not_the_card(const struct migration *migration)
{
    const struct succession *succession = &migration->succession;
    AUTO(system_disk_release) struct system_disk target = {0};
    if (succession->side != SIDE_DRIVE || system_disk_open(migration->clone->request.target, &target) < 0 ||
        (record_side_of(&succession->earlier, target.table) != SIDE_CARD &&
         !table_is(target.table, &succession->boot_disk)))
        return 0;
    return with_remedy(refuse(reword("%s is the card that this system was moved from"), target.medium->path),
                       "To go back to it with your data, run: sudo bootshift rollback --with-data");
}

static bool wants_catch_up(const struct migration *migration)
{
    const struct clone *clone = migration->clone;
    if (!clone->facts.source_is_running)
        return migration->asked_catch_up == CATCH_UP_YES;
    return migration->asked_catch_up != CATCH_UP_NO && running_under_systemd() &&
           system_has_systemd(&clone->facts.chain);
}

static int choose_fallback(struct migration *migration)
{
    const struct boot_chain *chain = &migration->clone->facts.chain;
    const struct succession *succession = &migration->succession;
    bool *is_ssh_only = &migration->pair->facts.record.falls_back_to_ssh;
    *is_ssh_only = migration->asked_fallback == FALLBACK_SSH_ONLY ||
                   (migration->asked_fallback == FALLBACK_AS_BEFORE && succession->side == SIDE_DRIVE &&
                    succession->earlier.falls_back_to_ssh);
    if (!*is_ssh_only)
        return 0;
    if (migration->is_appliance || !system_has_systemd(chain))
        return with_remedy(refuse("--fallback ssh-only needs systemd"), "Drop that option.");
    for (const char *const *server = ARGV("/usr/sbin/sshd", "/usr/bin/sshd", "/usr/sbin/dropbear",
                                          "/usr/bin/dropbear", "/usr/sbin/tailscaled");
         *server; server++)
        if (system_has(chain, *server))
            return 0;
    note_add(migration->clone->notes, NOTE_WARNING, "no-ssh",
             reword("The system has no SSH server. With --fallback ssh-only, the old card could be reached "
                    "only at its "
                    "console."));
    return 0;
}

static int check_catch_up_possible(struct clone *clone)
{
    AUTO(file_sync_free)
    struct file_sync file_sync = {.source = &clone->source, .source_table = &clone->facts.source_table};
    FOR_EACH (transfer, &clone->plan.layout.mapping)
        file_sync_add(&file_sync, table_find(&clone->facts.source_table, transfer->from.partition), NULL)
            ->excludes = transfer->role == VOLUME_ROOT ? &clone->request.excludes : NULL;
    return file_sync_check_possible(&file_sync,
                                    "or migrate with --no-catch-up, and --stop for each service that writes");
}

static int check_appliance(const struct migration *migration)
{
    const struct clone *clone = migration->clone;
    if (migration->asked_catch_up == CATCH_UP_YES)
        return with_remedy(refuse("an appliance has no catch-up"), "Drop --catch-up.");
    if (migration->choice.mode == BOOT_MODE_FULL)
        return 0;
    return with_remedy(
        refuse("an appliance moves only to a drive that boots alone. %s", migration->choice.reason),
        "If the board does boot from that drive: sudo bootshift clone %s %s", clone->source.path,
        clone->target.path);
}

static int arrange(struct migration *migration)
{
    struct clone *clone = migration->clone;
    struct pair *pair = migration->pair;
    struct system_disk *card = &pair->facts.disks[SIDE_CARD], *drive = &pair->facts.disks[SIDE_DRIVE];
    unsigned drive_root = mapping_target(&clone->plan.layout.mapping, clone->facts.chain.root);
    *card = (struct system_disk){.medium = &clone->source,
                                 .table = &clone->facts.source_table,
                                 .volumes = clone->source_files,
                                 .borrows_volumes = true,
                                 .root = clone->facts.chain.root};
    *drive = (struct system_disk){
        .medium = &clone->target, .table = &clone->plan.layout.table, .root = drive_root};
    TRY(system_disk_reload(card));
    pair->facts.runs_here = clone->facts.source_is_running;
    pair->facts.world.running = clone->facts.source_is_running ? SIDE_CARD : SIDE_NEITHER;
    mapping_copy(&clone->plan.layout.mapping, false, &pair->facts.record.mapping);
    strings_append(&pair->facts.record.excludes, &clone->request.excludes);
    TRY(start_arrange(pair, &migration->succession, migration->choice.mode, clone->request.will_catch_up));
    migration->is_arranged = true;
    /* The card's loader may name the drive by the time that the card is read again. */
    system_disk_take_root(card, &pair->facts.record.disks[SIDE_CARD]);
    system_disk_take_root(drive, &pair->facts.record.disks[SIDE_CARD]);
    drive->root = drive_root;
    if (mapping_converts(&clone->plan.layout.mapping))
        COPY_STRING(drive->subvolume, clone->plan.retarget.root->volume.subvolume);
    TRY(system_disk_unload(&pair->facts.boot_disk));
    return system_disk_unload(card);
}

int migration_prepare(struct migration *migration)
{
    struct clone *clone = migration->clone;
    struct pair *pair = migration->pair;
    const struct settings *settings = pair->request.settings;
    const struct succession *succession = &migration->succession;
    TRY(board_detect(settings, &pair->facts.board, clone->notes));
    TRY(succession_find(settings, clone->request.source, &migration->succession));
    TRY(check_not_the_card(migration));
    if (!clone->request.root && succession->side)
        clone->request.root = succession->earlier.disks[succession->side].root;
    clone->request.encryption.may_write_to_source = true;
    clone_take_board(clone, &pair->facts.board, settings);
    TRY(clone_prepare(clone, true));
    migration->is_appliance = TRY(check_system(clone));
    TRY(migration_check_unneeded(settings, &clone->target, &clone->facts.target_table,
                                 &clone->facts.source_table));
    if (!clone->facts.kinship)
        TRY(migration_check_files(settings, &clone->target, &clone->facts.target_table, false));
    spare_describe_partner(settings, clone);
    TRY(clone_admit(clone));
    if (!streq(settings->state_dir, DEFAULT_STATE_DIR))
        TRY(with_remedy(check_state_dir(settings->state_dir), "Name another directory with --state-dir."));
    if (!clone->facts.source_is_running)
        board_mark_not_this_machine(&pair->facts.board, clone->notes);
    name_disks(migration);
    TRY(choose_mode(migration));
    TRY(choose_fallback(migration));
    if (migration->is_appliance)
        TRY(check_appliance(migration));
    migration->benchmarks &= !migration->is_appliance;
    clone->request.will_catch_up = clone->request.tolerate_outrun =
        !migration->is_appliance && wants_catch_up(migration);
    TRY(clone_prepare_edits(clone));
    if (migration->asked_catch_up == CATCH_UP_YES && !clone->request.will_catch_up)
        return with_remedy(refuse("the catch-up at shutdown needs systemd"),
                           "Drop --catch-up, and use --stop and --reboot.");
    if (clone->request.will_catch_up)
        TRY(check_catch_up_possible(clone));
    TRY(arrange(migration));
    if (migration->reboots && (sysroot_forbids("reboot") < 0 || !start_takes_reboot(pair)))
        return with_remedy(refuse("a reboot of this machine would not start the copy"), "Drop --reboot.");
    return migration->benchmarks ? with_benchmark_request(migration, check_benchmark) : 0;
}

/* The drive's fstab is not written yet, but it will have these lines of the card's. */
static void describe_mounts_left(const struct clone *clone, struct strings *lines)
{
    FOR_EACH (name, &clone->plan.layout.mapping.from.left_off) {
        AUTO_FREE char *mount_point =
            name->partition ? chain_mount_point_of(&clone->facts.chain, name->partition) : NULL;
        if (mount_point)
            strings_format(
                lines,
                reword("The card must stay in for its data: /etc/fstab goes on using its partition %u."),
                name->partition);
    }
}

void migration_describe(const struct migration *migration, struct strings *lines)
{
    const struct state *state = &migration->pair->facts.record.state;
    FOR_EACH (line, &migration->succession.plan)
        strings_add(lines, *line);
    describe_mounts_left(migration->clone, lines);
    if (state->strategy.catches_up)
        strings_add(lines, "Go on working: at shutdown, whatever has changed since the copy is copied too. "
                           "Only then is the boot switched.");
    else if (state->behind)
        strings_add(lines,
                    reword("A follower keeps note of the card's changes. The boot is switched by 'bootshift "
                           "catch-up', which copies them."));
    else if (migration->clone->facts.source_is_running)
        strings_format(
            lines, reword("There is no catch-up%s: what is written after the snapshot stays on the card."),
            migration->asked_catch_up == CATCH_UP_NO || migration->is_appliance ? ""
                                                                                : ", which needs systemd");
    start_describe(migration->pair, lines);
}

void migration_next_steps(const struct migration *migration, struct strings *lines)
{
    start_next_steps(migration->pair, migration->reboots, lines);
}

/* The copy's `report` needs the card's run, wherever --state-dir put it here. */
static int carry_benchmark(void *context, struct volumes *copy)
{
    const struct migration *migration = context;
    const struct clone *clone = migration->clone;
    AUTO(chain_free) struct boot_chain chain = {0};
    AUTO(text_free) struct text before = {0};
    AUTO(edits_free) struct edits edits = {0};
    if (!migration->comparison || !clone->facts.chain.has_system)
        return 0;
    TRY(chain_load(copy, &clone->plan.layout.projected, &(struct root_hints){.root = clone->plan.input.root},
                   &chain));
    if (!system_has(&chain, "/var/lib"))
        return 0;
    comparison_document(migration->comparison, &before);
    TRY(system_edit(&chain, EDIT_REMOVE, DEFAULT_STATE_DIR "/" COMPARISON_AFTER_FILE, NULL, "", &edits));
    TRY(system_edit(&chain, EDIT_WRITE, DEFAULT_STATE_DIR "/" COMPARISON_BEFORE_FILE, before.data, "",
                    &edits));
    return edits_apply(&edits, copy);
}

static int load_disks(struct pair *pair)
{
    if (pair->facts.boot_disk.medium)
        TRY(system_disk_load(&pair->facts.boot_disk, true));
    TRY(system_disk_load(&pair->facts.disks[SIDE_CARD], true));
    return system_disk_load(&pair->facts.disks[SIDE_DRIVE], true);
}

/* Both disks know of the migration before the drive has a table, and so before it can start. */
static int equip(struct migration *migration)
{
    struct pair *pair = migration->pair;
    struct record *record = &pair->facts.record;
    system_disk_describe(&pair->facts.disks[SIDE_DRIVE], &record->disks[SIDE_DRIVE]);
    record->snapshot_time = migration->clone->outcome.instant / 1000000000;
    record->parted = record->disks[SIDE_CARD].instant = record->disks[SIDE_DRIVE].instant =
        record->snapshot_time;
    pair->facts.world.anchor = SIDE_CARD;
    pair_observe(pair);
    pair_run(pair, EVENT_EQUIP);
    if (pair->outcome.has_failure)
        return pair_fail(pair, "");
    return system_disk_unload(&pair->facts.disks[SIDE_DRIVE]);
}

static int publish_and_start(struct migration *migration)
{
    struct pair *pair = migration->pair;
    TRY(load_disks(pair));
    if (migration->clone->encryption.card_key)
        TRY(system_write_key(&pair->facts.disks[SIDE_CARD].chain, CARD_KEY_PATH,
                             migration->clone->encryption.card_key));
    if (equip(migration) < 0 || clone_publish(migration->clone) < 0 ||
        system_disk_load(&pair->facts.disks[SIDE_DRIVE], true) < 0)
        return start_give_up(pair);
    progress_step(pair->facts.record.state.behind ? "Preparing the boot switch" : "Switching the boot");
    TRY(start_run(pair));
    return pair_close(pair);
}

static int copy_and_switch(struct migration *migration)
{
    struct clone *clone = migration->clone;
    TRY(clone_blank(clone));
    if (migration->benchmarks)
        TRY(with_benchmark_request(migration, run_benchmark));
    if (clone->request.will_catch_up &&
        follower_launch(&clone->source, clone->facts.source_is_running, migration->mount_namespace) < 0)
        note_add(clone->notes, NOTE_WARNING, "no-follower",
                 "The catch-up will have to compare the disks, which is slower: %s.", error_last()->cause);
    TRY(clone_copy(clone));
    TRY(clone_complete(clone, carry_benchmark, migration));
    TRY(interrupt_check());
    return publish_and_start(migration);
}

int migration_run(struct migration *migration)
{
    struct clone *clone = migration->clone;
    TRY(clone_claim(clone));
    TRY(succession_retire(&migration->succession, migration->pair->request.settings, clone->request.source,
                          &clone->target, clone->notes));
    int status = copy_and_switch(migration);
    if (status >= 0)
        services_keep_stopped(&clone->services);
    if (status < 0 || !clone->request.will_catch_up) {
        struct error cause = *error_last();
        follow_stop(&clone->source);
        *error_last() = cause;
    }
    return status;
}

int migration_reboot(void)
{
    TRY(sysroot_forbids("reboot"));
    progress_step("Rebooting");
    AUTO_FREE char *systemctl = program_find("systemctl");
    return run(&(struct run){.argv = systemctl ? ARGV("systemctl", "reboot") : ARGV("reboot"),
                             .uninterruptible = true});
}

void migration_release(struct migration *migration)
{
    pair_free(&migration->pair);
    succession_free(&migration->succession);
    close_descriptor(&migration->mount_namespace);
    if (migration->comparison)
        comparison_free(&migration->comparison);
    clone_free(&migration->clone);
}
