/* Raspberry Pis without an EEPROM: the ROM tries the card and then, on some, USB. No fuse is ever burnt. */
#include "board/rpi/rpi.h"
#include "bootshift/base/run.h"

#include <stdlib.h>
#include <string.h>

#define OTP_BOOT_ROW "\n17:"
#define OTP_USB_HOST_BOOT (1ul << 29)

static bool boots_from_usb(const struct board *board)
{
    if (!board->profile.usb_needs_otp)
        return board->profile.full_buses & BUS_BIT(BUS_USB);
    AUTO(text_free) struct text rows = {0};
    text_add_string(&rows, "\n");
    if (!board->is_this_machine ||
        run(&(struct run){.argv = ARGV("vcgencmd", "otp_dump"), .output = &rows, .timeout_seconds = 10}) < 0)
        return false;
    const char *row = strstr(rows.data, OTP_BOOT_ROW);
    return row && strtoul(row + strlen(OTP_BOOT_ROW), NULL, 16) & OTP_USB_HOST_BOOT;
}

static void read_state(const struct board *board, struct volume *boot, struct firmware_state *out)
{
    (void)boot;
    COPY_STRING(out->description, "boot ROM");
    COPY_STRING(out->order, boots_from_usb(board) ? "sd,usb" : "sd");
}

static enum reach reaches(const struct board *board, const struct boot_target *target, struct text *why)
{
    if (target->sector_size != 512) {
        text_add_string(why, "the ROM cannot read a drive with 4096-byte sectors");
        return CANNOT_REACH;
    }
    if (!boots_from_usb(board)) {
        text_add_string(why, "USB boot needs a one-time fuse, which is not seen to be set");
        return REACH_UNSEEN;
    }
    text_add_string(why, "the ROM boots from USB when there is no card");
    return REACHES;
}

static unsigned one_shots(const struct board *board)
{
    (void)board;
    return rpi_has_tryboot() ? ONE_SHOT_TRYBOOT : 0;
}

static int arm(const struct board *board, enum one_shot kind, const struct drive *target, bool armed)
{
    (void)board, (void)kind, (void)target;
    return rpi_set_tryboot(armed);
}

const struct boot_method method_rpi_rom = {.name = "rpi-rom",
                                           .read = read_state,
                                           .reaches = reaches,
                                           .check_target = rpi_check_target,
                                           .one_shots = one_shots,
                                           .arm = arm};
