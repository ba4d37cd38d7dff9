#include "bootshift/base/error.h"
#include "cli/output.h"
#include "cli/passphrase.h"

#include <fcntl.h>
#include <locale.h>
#include <malloc.h>

/* Started with a standard stream closed, we would otherwise print onto the next disk that we open. */
static bool fill_standard_streams(void)
{
    for (int fd = 0; fd < 3; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

static const char *state_after(const struct invocation *call, int status)
{
    int code = exit_status_of(status);
    return code == 3 ? "Nothing was written." : code == 2 ? NULL : call->state;
}

static void print_json(const struct invocation *call, int status, const struct error *error)
{
    static const char *const levels[] = {"info", "warning", "fault"};
    json_object *notes = json_set_array(call->result, "notes");
    FOR_EACH (note, &call->notes) {
        json_object *entry = json_set_object(notes, NULL);
        json_set_string(entry, "level", levels[note->level]);
        json_set_string(entry, "code", note->code);
        json_set_string(entry, "message", note->text);
        json_set_string(entry, "remedy", note->remedy);
    }
    json_set_string(call->result, "command", call->command ? call->command->name : NULL);
    json_set_bool(call->result, "dry_run", call->settings.dry_run);
    json_set_bool(call->result, "ok", status >= 0);
    json_set_number(call->result, "exit_status", (uint64_t)exit_status_of(status));
    if (status < 0) {
        json_object *entry = json_set_object(call->result, "error");
        json_set_string(entry, "message", error->cause);
        json_set_string(entry, "state", state_after(call, status));
        json_set_string(entry, "remedy", *error->remedy ? error->remedy : NULL);
        json_set_string(entry, "allow", *error->guard ? error->guard : NULL);
    }
    AUTO(text_free) struct text document = {0};
    json_print(call->result, &document);
    output_mode.json = false;
    say_verbatim(&document);
}

static void print_error(const struct invocation *call, int status, const struct error *error)
{
    tell("bootshift: ", "%s", error->cause);
    if (state_after(call, status))
        tell("", "%s", state_after(call, status));
    if (*error->remedy)
        tell("", "%s", error->remedy);
    if (*error->guard)
        tell("", "To go ahead all the same, add --allow %s.", error->guard);
    if (status == ERROR_USAGE)
        tell("", "Try 'bootshift %s%s--help'.", call->command ? call->command->name : "",
             call->command ? " " : "");
}

int main(int argc, char **argv)
{
    if (!fill_standard_streams())
        return 1;
    setlocale(LC_CTYPE, ""); /* for the width of labels only: numbers and messages stay the same everywhere */
#ifdef M_MMAP_THRESHOLD
    /* Left alone, glibc raises the threshold as large buffers are freed, and then keeps their memory. */
    mallopt(M_MMAP_THRESHOLD, 128 * 1024);
#endif
    struct invocation call = {.result = json_object_new_object(), .settings.state_dir = DEFAULT_STATE_DIR};
    json_set_number(call.result, "schema", 1);

    int status = arguments_parse(argc, argv, &call);
    if (status == 0)
        status = passphrase_set_up(&call);
    if (status == 0) {
        meter_start();

        status = call.command->run(&call);
    }
    struct error error = *error_last();
    show_notes(&call);
    if (output_mode.json)
        print_json(&call, status, &error);
    if (status < 0)
        print_error(&call, status, &error);
    if (output_close() < 0 && status >= 0) {
        tell("bootshift: ", "%s", error_last()->cause);
        status = ERROR_FAILED;
    }

    json_release(&call.result);
    notes_free(&call.notes);
    strings_free(&call.operands);
    strings_free(&call.option_names);
    strings_free(&call.option_values);
    return exit_status_of(status);
}
