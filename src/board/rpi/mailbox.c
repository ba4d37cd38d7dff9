#include "board/rpi/rpi.h"
#include "bootshift/base/error.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"

#include <stdlib.h>
#include <unistd.h>

#define GET_REBOOT_FLAGS 0x00030064u
#define SET_REBOOT_FLAGS 0x00038064u
#define GET_REBOOT_ORDER 0x0003008bu
#define SET_REBOOT_ORDER 0x0003808bu
#define TRYBOOT_FLAG 1u
#define ANSWERED 0x80000000ul

/* The words of the message, which vcmailbox prints after the firmware has filled it in. */
enum {
    WORD_STATUS = 1,
    WORD_TAG_STATUS = 4,
    WORD_VALUE = 5,
};

/* Fails where the kernel or the firmware lacks the request. */
static int ask(uint32_t tag, uint32_t value, uint32_t *answer)
{
    if (access("/dev/vcio", F_OK) == 0)
        TRY(sysroot_forbids("talk to the real firmware"));
    AUTO_FREE char *tag_word = xformat("0x%08x", tag);
    AUTO_FREE char *value_word = xformat("0x%x", value);
    AUTO(text_free) struct text reply = {0};
    AUTO(strings_free) struct strings words = {0};
    TRY(run(&(struct run){.argv = ARGV("vcmailbox", tag_word, "4", "4", value_word),
                          .output = &reply,
                          .timeout_seconds = 10,
                          .uninterruptible = true}));
    strings_split(&words, text_string(&reply), " \n");
    if (words.count <= WORD_VALUE || strtoul(words.items[WORD_STATUS], NULL, 16) != ANSWERED ||
        !(strtoul(words.items[WORD_TAG_STATUS], NULL, 16) & ANSWERED))
        return fail("the firmware did not answer request %s", tag_word);
    *answer = (uint32_t)strtoul(words.items[WORD_VALUE], NULL, 16);
    return 0;
}

bool rpi_has_tryboot(void)
{
    uint32_t flags;
    return ask(GET_REBOOT_FLAGS, 0, &flags) == 0;
}

int rpi_set_tryboot(bool armed)
{
    uint32_t flags;
    TRY(ask(SET_REBOOT_FLAGS, armed ? TRYBOOT_FLAG : 0, &flags));
    TRY(ask(GET_REBOOT_FLAGS, 0, &flags));
    return (flags & TRYBOOT_FLAG) == armed ? 0 : fail("the firmware did not take the tryboot flag");
}

bool rpi_has_one_shot_order(void)
{
    uint32_t order;
    return ask(GET_REBOOT_ORDER, 0, &order) == 0;
}

int rpi_set_one_shot_order(uint32_t order)
{
    uint32_t stored;
    if (ask(SET_REBOOT_ORDER, order, &stored) == 0)
        return 0;
    /* The firmware may have taken it without saying so. */
    TRY(ask(GET_REBOOT_ORDER, 0, &stored));
    return stored == order ? 0 : fail("the firmware did not take the boot order for the next reboot");
}
