#include "migration/systemctl.h"

#include "bootshift/base/error.h"

#include <string.h>

int systemctl_ask(const char *const *arguments, struct strings *lines)
{
    AUTO(strings_free) struct strings argv = {0};
    AUTO(text_free) struct text output = {0};
    STRINGS_ADD(&argv, "systemctl", "--no-legend", "--no-pager", "--plain", "--full");
    strings_add_all(&argv, arguments);
    TRY(run(&(struct run){.argv = (const char *const *)argv.items,
                          .environment = ARGV("SYSTEMD_COLORS=0"),
                          .output = &output,
                          .timeout_seconds = 120}));
    strings_split(lines, text_string(&output), "\n");
    return 0;
}

int systemctl_list_services(const char *states, struct strings *names)
{
    AUTO(strings_free) struct strings lines = {0};
    AUTO_FREE char *filter = xformat("--state=%s", states);
    TRY(systemctl_ask(ARGV("list-units", "--type=service", filter), &lines));
    FOR_EACH (line, &lines) {
        char *name = trim(*line);
        name[strcspn(name, " ")] = '\0';
        if (ends_with(name, ".service"))
            strings_add(names, name);
    }
    return 0;
}
