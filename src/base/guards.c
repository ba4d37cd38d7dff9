#include "bootshift/base/settings.h"

#include "bootshift/base/error.h"

#include <unistd.h>

struct settings settings = {.state_dir = DEFAULT_STATE_DIR};

int guard(const char *name, int refusal)
{
    if (refusal >= 0 || strings_contain(&settings.allowed, name))
        return 0;
    COPY_STRING(error_last()->guard, name);
    return refusal;
}

int require_root(const char *purpose)
{
    if (geteuid() == 0)
        return 0;
    return with_remedy(refuse("root is needed to %s", purpose), "Run the same command with sudo.");
}
