#include "bootshift/base/error.h"
#include "bootshift/upkeep/mount_tree.h"
#include "cli/output.h"

static void show_mounts(struct invocation *call, const struct mount_holder *holder, const char *directory)
{
    json_object *list = json_set_array(call->result, "mounts");
    FOR_EACH (mount, holder) {
        AUTO_FREE char *path = xformat("%s%s", directory, streq(mount->point, "/") ? "" : mount->point);
        if (*mount->problem) {
            /* A bind mount often shows a part of some other disk. */
            note_add(&call->notes, mount->partition ? NOTE_FAULT : NOTE_INFO, "not-mounted",
                     "%s is left out: %s.", mount->point, mount->problem);
            continue;
        }
        json_object *entry = json_set_object(list, NULL);
        json_set_string(entry, "path", path);
        json_set_number(entry, "partition", mount->partition);
        if (mount->partition)
            say("Partition %u: %s", mount->partition, path);
    }
    if (holder->hides_journal)
        note_add(&call->notes, NOTE_WARNING, "not-replayed",
                 "It was not cleanly unmounted, so its latest files may not show.");
}

static int run_mount(struct invocation *call)
{
    AUTO(mount_holder_release) struct mount_holder holder = {0};
    AUTO_FREE char *directory = NULL;
    const char *disk = call->operands.items[0];
    unsigned root;
    TRY(option_root(call, &root));
    TRY(require_root("mount a disk"));
    TRY(mount_tree_check(call->operands.items[1], &directory));
    TRY(mount_holder_start(disk, root, &holder));
    if (!call->settings.dry_run)
        TRY(mount_tree_make(&holder, directory));
    json_set_string(call->result, "disk", disk);
    show_mounts(call, &holder, directory);
    if (call->settings.dry_run)
        return 0;
    show_notes(call);
    say_folded("", "%s is mounted read-only. When you are done: sudo umount -R %s", disk, directory);
    call->state = "The rest is mounted, until 'umount -R' undoes that.";
    return notes_first(&call->notes, NOTE_FAULT) ? fault("not all of %s could be mounted", disk) : 0;
}

const struct command command_mount = {
    .name = "mount",
    .operands = "DISK|IMAGE DIR",
    .summary = "show a backup's or an old disk's files, read-only",
    .fewest_operands = 2,
    .most_operands = 2,
    .options = (const struct option_spec[]){ROOT_OPTION, KEY_FILE_OPTION, {0}},
    .run = run_mount,
};
