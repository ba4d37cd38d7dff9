#include "migration/services.h"

#include "bootshift/base/error.h"
#include "bootshift/migration/running.h"
#include "migration/systemctl.h"

void services_record_running(struct record *record, struct notes *notes)
{
    if (running_under_systemd() && systemctl_list_services("active", &record->services) < 0)
        note_add(notes, NOTE_INFO, "services-unchecked",
                 "'bootshift verify' will not be able to say which services fail after the move: %s.",
                 error_last()->cause);
}

void services_note_failed(const struct record *record, struct strings *failed, struct notes *notes)
{
    AUTO(strings_free) struct strings down = {0};
    if (!record->services.count || !running_under_systemd())
        return;
    if (systemctl_list_services("failed,auto-restart", &down) < 0)
        note_add(notes, NOTE_WARNING, "services-unchecked", "Whether your services run is unknown: %s.",
                 error_last()->cause);
    FOR_EACH (name, &down)
        if (strings_contain(&record->services, *name) && !starts_with(*name, "bootshift-"))
            strings_add(failed, *name);
    AUTO_FREE char *names = strings_join(failed, ", ");
    if (failed->count)
        note_set_remedy(note_add(notes, NOTE_WARNING, "services-failed",
                                 "These services ran before the move, and have failed since: %s.", names),
                        "To see why: journalctl -b -u %s", failed->items[0]);
}
