#include "bootshift/migration/migrate.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/run.h"
#include "bootshift/base/settings.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/fs/mount.h"
#include "bootshift/migration/rollback.h"
#include "bootshift/system/system.h"
#include "migration/equipment.h"

static int choose_mode(struct migration *migration)
{
    struct clone *clone = migration->clone;
    struct volume *boot = NULL;
    const struct boot_target target = {&clone->target.drive, clone->target.sector_size,
                                       clone->plan.table.kind};
    TRY(board_choose_mode(&migration->board, &target, migration->asked_mode, &migration->choice));
    TRY(volumes_get(clone->source_files, clone->chain.boot, &boot));
    board_check_machine(&migration->board, clone->notes);
    board_check_target(&migration->board, &clone->target.drive, migration->choice.mode, boot, clone->notes);
    if (notes_first(clone->notes, NOTE_FAULT))
        return with_remedy(refuse("the board would not boot from %s", clone->target.path),
                           "Mend the fault above, or use --mode root-only.");
    clone->retarget.bus = board_bus(&migration->board, &clone->target.drive);
    clone->retarget.root_only = migration->choice.mode == BOOT_MODE_ROOT_ONLY;
    return 0;
}

/* Calls `use` with the request. A card that is not mounted for writing is only read. */
static int with_benchmark_request(struct migration *migration,
                                  int (*use)(struct migration *, const struct comparison_request *))
{
    const struct clone *clone = migration->clone;
    AUTO(users_free) struct users mounted = {0};
    bool writable = TRY(partition_mount_find(
                        &clone->source, table_find(&clone->source_table, clone->input.root), &mounted)) &&
                    mounted.items[0].writable;
    return use(migration, &(struct comparison_request){&migration->board, &clone->source,
                                                       writable ? mounted.items[0].mount_point : NULL,
                                                       &clone->target, clone->source_is_running});
}

static int check_benchmark(struct migration *migration, const struct comparison_request *request)
{
    return comparison_check(request, migration->clone->notes);
}

static int run_benchmark(struct migration *migration, const struct comparison_request *request)
{
    TRY(comparison_run(request, &migration->comparison));
    return comparison_save(migration->comparison, migration_settings->state_dir);
}

static int check_system(const struct clone *clone)
{
    if (!clone->chain.has_system || clone->chain.root_flaw)
        return with_remedy(refuse("%s holds no system to migrate", clone->source.path),
                           "Copy it with 'bootshift clone'.");
    TRY(equipment_check_places(&clone->chain));
    return chain_require_init(&clone->chain, clone->source.path, migration_settings->allowed);
}

int migration_prepare(struct migration *migration)
{
    struct clone *clone = migration->clone;
    TRY(board_detect(migration_settings, &migration->board, clone->notes));
    TRY(clone_prepare(clone, true));
    TRY(check_system(clone));
    TRY(migration_check_unneeded(&clone->target, &clone->target_table, &clone->source_table));
    if (!clone->source_is_running)
        board_take_for_another(&migration->board, clone->notes);
    TRY(choose_mode(migration));
    TRY(clone_prepare_edits(clone));
    const struct switch_request request = {&migration->board,       migration->choice,    &clone->source,
                                           &clone->target,          &clone->source_table, &clone->plan.table,
                                           clone->source_is_running};
    TRY(switch_prepare(&request, &clone->chain, &migration->boot_switch, clone->notes));
    if (migration->reboots && (sysroot_forbids("reboot") < 0 || !switch_takes_reboot(migration->boot_switch)))
        return with_remedy(refuse("a reboot of this machine would not start the copy"), "Drop --reboot.");
    return migration->benchmarks ? with_benchmark_request(migration, check_benchmark) : 0;
}

/* The copy's `report` needs the card's run, wherever --state-dir put it here. */
static int carry_benchmark(const struct migration *migration, struct volumes *copy)
{
    AUTO(text_free) struct text before = {0};
    struct volume *root;
    if (!migration->comparison || !TRY(volumes_get(copy, migration->clone->input.root, &root)) ||
        TRY(volume_kind(root, "/var/lib")) != FILE_DIRECTORY)
        return 0;
    comparison_document(migration->comparison, &before);
    TRY(volume_remove(root, DEFAULT_STATE_DIR "/" COMPARISON_AFTER_FILE));
    return volume_write(root, DEFAULT_STATE_DIR "/" COMPARISON_BEFORE_FILE, before.data, before.size, 0644);
}

static int equip(void *context, struct volumes *copy)
{
    struct migration *migration = context;
    TRY(carry_benchmark(migration, copy));
    return switch_equip(migration->boot_switch, copy, migration->clone->outcome.instant / 1000000000);
}

int migration_run(struct migration *migration)
{
    struct clone *clone = migration->clone;
    TRY(clone_claim(clone));
    TRY(switch_begin(migration->boot_switch, clone->notes));
    /* The card may have been written to by now, so nothing is a mere refusal any more. */
    int status = clone_blank(clone);
    TRY(status == ERROR_REFUSED ? ERROR_FAILED : status);
    if (migration->benchmarks)
        TRY(with_benchmark_request(migration, run_benchmark));
    TRY(clone_copy(clone));
    TRY(clone_finish(clone, equip, migration));
    progress_step("Switching the boot");
    TRY(interrupt_check());
    TRY(switch_commit(migration->boot_switch, clone->notes));
    services_keep_stopped(&clone->services);
    return 0;
}

int migration_reboot(void)
{
    progress_step("Rebooting");
    AUTO_FREE char *systemctl = program_find("systemctl");
    return run(&(struct run){.argv = systemctl ? ARGV("systemctl", "reboot") : ARGV("reboot"),
                             .uninterruptible = true});
}

void migration_release(struct migration *migration)
{
    if (migration->boot_switch)
        switch_free(&migration->boot_switch);
    if (migration->comparison)
        comparison_free(&migration->comparison);
    clone_free(&migration->clone);
}
