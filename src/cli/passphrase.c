#include "cli/passphrase.h"

#include "bootshift/base/error.h"
#include "bootshift/base/progress.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/disk/keys.h"
#include "cli/output.h"

#include <errno.h>
#include <linux/major.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#define ANCESTOR_LIMIT 16

/* Past stdio, whose buffer could be swapped out. Returns 0 at the end of the input, or on Ctrl-C. */
static int read_line(const struct termios *usual, struct secret *line)
{
    for (;;) {
        char *next = &line->data[line->size];
        TRY(interrupt_check());
        if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 200) <= 0)
            continue;
        ssize_t got = read(STDIN_FILENO, next, 1);
        if (got < 0 && errno != EINTR)
            return refuse_errno("cannot read the passphrase");
        if (got == 0 || (got > 0 && (cc_t)*next == usual->c_cc[VINTR]))
            return 0;
        if (got > 0 && *next == '\n')
            return 1;
        if (got > 0 && ++line->size == SECRET_LIMIT)
            return refuse("the passphrase is too long");
    }
}

static int ask_passphrase(const char *prompt, struct secret **out)
{
    AUTO(text_free) struct text safe = {0};
    struct termios usual, silent;
    TRY(secret_new(out));
    if (tcgetattr(STDIN_FILENO, &usual) < 0)
        return refuse_errno("cannot ask for a passphrase");
    /* Ctrl-C ends the line instead of the program, which would leave the terminal silent. */
    silent = usual;
    silent.c_lflag &= ~(tcflag_t)(ECHO | ISIG);
    silent.c_cc[VEOL] = usual.c_cc[VINTR];
    if (tcsetattr(STDIN_FILENO, TCSANOW, &silent) < 0)
        return refuse_errno("cannot hide the passphrase");
    text_add_printable(&safe, prompt);
    (void)fflush(stdout);
    meter_clear();
    fputs(safe.data, stderr);
    int status = read_line(&usual, *out);
    tcsetattr(STDIN_FILENO, TCSANOW, &usual);
    fputs("\n", stderr);
    return status;
}

static bool takes_keys(const struct command *command)
{
    for (const struct option_spec *option = command->options; option && option->name; option++)
        if (streq(option->name, "key-file"))
            return true;
    return false;
}

int passphrase_offer_files(const struct invocation *call)
{
    static struct strings offered; /* a pipe can be read only once */
    AUTO(strings_free) struct strings files = {0};
    option_values(call, "key-file", &files);
    FOR_EACH (file, &files)
        if (!strings_contain(&offered, *file)) {
            strings_add(&offered, *file);
            TRY(keys_offer_file(*file, true));
        }
    return 0;
}

int passphrase_set_up(const struct invocation *call)
{
    keys_configure(call->settings.state_dir,
                   takes_keys(call->command) && isatty(STDIN_FILENO) ? ask_passphrase : NULL);
    return passphrase_offer_files(call);
}

/* sudo gives its command a pseudo-terminal, so the ancestors count too. */
bool user_is_at_console(void)
{
    const char *display = getenv("DISPLAY");
    if (!isatty(STDIN_FILENO) || getenv("SSH_CONNECTION"))
        return false;
    if (display && *display == ':')
        return true;
    long process = getpid();
    for (int depth = 0; depth < ANCESTOR_LIMIT && process > 1; depth++) {
        AUTO_FREE char *line = kernel_read("/proc/%ld/stat", process);
        AUTO(strings_free) struct strings fields = {0};
        strings_split(&fields, line && strrchr(line, ')') ? strrchr(line, ')') + 1 : "", " ");
        if (fields.count < 5)
            return false;
        unsigned long driver = strtoul(fields.items[4], NULL, 10) >> 8 & 0xfff;
        if (driver &&
            (driver < UNIX98_PTY_SLAVE_MAJOR || driver >= UNIX98_PTY_SLAVE_MAJOR + UNIX98_PTY_MAJOR_COUNT))
            return true;
        process = strtol(fields.items[1], NULL, 10);
    }
    return false;
}
