/* Raspberry Pis whose bootloader, and its BOOT_ORDER, live in an EEPROM. */
#include "board/rpi/rpi.h"
#include "bootshift/base/error.h"
#include "bootshift/base/file.h"
#include "bootshift/base/run.h"
#include "bootshift/base/settings.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"
#include "bootshift/probe/machine.h"

#include <stdio.h>
#include <string.h>

#define CAPABLE_OF_TRYBOOT (1u << 3)

static const char *const managed_keys[] = {"BOOT_ORDER", "PCIE_PROBE"};

/* The running bootloader, and the one that the next boot will run. */
struct situation {
    struct eeprom running, staged;
    const struct eeprom *next;
};

static void situation_free(struct situation *situation)
{
    eeprom_free(&situation->running);
    eeprom_free(&situation->staged);
}

static int situation_read(struct volume *boot, struct situation *out)
{
    TRY(eeprom_read_running(&out->running));
    out->next = TRY(eeprom_read_staged(boot, &out->running, &out->staged)) ? &out->staged : &out->running;
    return 0;
}

/* A module's own USB controller has another digit than one behind PCIe. */
static unsigned code_of(const struct board *board, const struct drive *drive)
{
    if (board_bus(board, drive) == BUS_NVME)
        return RPI_CODE_NVME;
    AUTO_FREE char *device = *drive->name ? sys_resolve("/sys/block/%s/device", drive->name) : NULL;
    return device && strstr(device, "/pci0") ? RPI_CODE_USB : board->profile.usb_code;
}

static bool has_nvme_drive(void)
{
    AUTO(drives_free) struct drives drives = {0};
    drives_list(&drives);
    FOR_EACH (drive, &drives)
        if (drive->bus == BUS_NVME)
            return true;
    return false;
}

/* The firmware finds a HAT+ by itself. Linux sees a drive on any other adapter only if config.txt asks for
 * it. */
static bool finds_nvme_unasked(const struct board *board, struct volume *boot)
{
    AUTO(strings_free) struct strings product = {0};
    AUTO(config_free) struct config config = {0};
    uint64_t mode = 0;
    device_tree_strings("hat/product", &product);
    device_tree_number("chosen/bootloader/boot-mode", &mode);
    if (mode == RPI_CODE_NVME || (product.count && strstr(product.items[0], "M.2 HAT+")))
        return true;
    return boot && volume_read_config(boot, "/config.txt", &config) >= 0 && has_nvme_drive() &&
           !config_get(&config, &board->config_view, "dtparam=pciex1") &&
           !config_get(&config, &board->config_view, "dtparam=nvme");
}

static void read_state(const struct board *board, struct volume *boot, struct firmware_state *out)
{
    AUTO(situation_free) struct situation now = {0};
    bool known = situation_read(boot, &now) == 0;
    out->build_time = now.running.build_time;
    snprintf(out->description, sizeof(out->description), "EEPROM bootloader%s%s",
             out->build_time ? " of " : "", out->build_time ? eeprom_day(out->build_time).text : "");
    out->order_is_settable = !eeprom_lock_reason(board);
    if (known)
        rpi_order_names(rpi_config_order(now.running.config.data), out->order, sizeof(out->order));
    if (known && now.next == &now.staged)
        rpi_order_names(rpi_config_order(text_string(&now.staged.config)), out->staged_order,
                        sizeof(out->staged_order));
}

static void record_undo(const struct situation *now, const struct text *after, struct firmware_change *change)
{
    json_set_bytes(change->undo, "config_before", now->next->config.data, now->next->config.size);
    json_set_bytes(change->undo, "config_after", after->data, after->size);
    json_set_number(change->undo, "image_crc32", eeprom_checksum(&change->files[0].content));
    json_set_bool(change->undo, "replaced_an_update", now->next == &now->staged);
}

static char *summarise(const struct eeprom *before, const struct eeprom *after, const char *channel)
{
    char old_names[96], new_names[96];
    struct text summary = {0};
    uint32_t order = rpi_config_order(after->config.data);
    rpi_order_names(rpi_config_order(before->config.data), old_names, sizeof(old_names));
    rpi_order_names(order, new_names, sizeof(new_names));
    if (streq(old_names, new_names))
        text_format(&summary, "keep the boot order %s", new_names);
    else
        text_format(&summary, "change the boot order from %s to %s (0x%x)", old_names, new_names, order);
    if (rpi_config_is(&after->config, "PCIE_PROBE", "1") &&
        !rpi_config_is(&before->config, "PCIE_PROBE", "1"))
        text_add_string(&summary, ", set PCIE_PROBE=1");
    if (before->build_time == after->build_time)
        text_format(&summary, ", keeping the bootloader of %s", eeprom_day(before->build_time).text);
    else
        text_format(&summary, ", and update the bootloader from %s to %s",
                    eeprom_day(before->build_time).text, eeprom_day(after->build_time).text);
    if (*channel)
        text_format(&summary, ", moving to release channel '%s'", channel);
    return summary.data;
}

/* Leaves `change` empty where the next boot would have these settings and this version anyway. */
static int prepare_config(const struct board *board, const struct situation *now, const struct text *config,
                          bool update, struct volume *boot, struct firmware_change *change)
{
    AUTO(eeprom_free) struct eeprom wanted = {0};
    struct eeprom_release chosen, *release = &chosen;
    bool same_config = rpi_config_equal(config, &now->next->config);
    if (same_config && !update)
        return 0;
    TRY(eeprom_choose(board, &now->running, now->next, update, boot, release));
    bool same_version = release->build_time == now->next->build_time;
    if (same_config && same_version)
        return 0;
    if (now->next == &now->running)
        TRY(eeprom_require_current(&board->profile));
    if (!boot)
        return refuse("there is no boot partition to stage the bootloader's update on");
    wanted.build_time = release->build_time;
    text_add(&wanted.config, config->data, config->size);
    if (file_read(release->path, EEPROM_LIMIT, &wanted.image) < 0)
        return ERROR_REFUSED;
    TRY(eeprom_build(&board->profile, &wanted, release->path, change));
    if (!same_version && !release->is_configured_channel)
        COPY_STRING(change->channel, release->channel);
    record_undo(now, config, change);
    change->summary = summarise(now->next, &wanted, change->channel);
    return 0;
}

static void set_order(const struct board *board, struct text *config, uint32_t order, bool must_find_nvme,
                      struct volume *boot, struct firmware_change *change)
{
    AUTO_FREE char *value = xformat("0x%x", order);
    if (order != rpi_config_order(config->data))
        rpi_config_set(config, "BOOT_ORDER", value);
    if (board->profile.needs_pcie_probe && must_find_nvme && !finds_nvme_unasked(board, boot)) {
        change->reveals_drive = !rpi_config_is(config, "PCIE_PROBE", "1");
        rpi_config_set(config, "PCIE_PROBE", "1");
    }
    if (rpi_config_is_filtered(config->data, "BOOT_ORDER"))
        strings_add(&change->by_hand, "The bootloader's settings have another BOOT_ORDER under a [filter], "
                                      "which wins where it applies. See: rpi-eeprom-config");
}

static int prepare(const struct board *board, const struct drive *target, struct volume *boot,
                   struct firmware_change *change)
{
    unsigned code = code_of(board, target);
    if (!board->is_this_machine) {
        char names[96];
        rpi_order_names(rpi_order_with_first(0, code), names, sizeof(names));
        strings_format(&change->by_hand,
                       "On the board, run 'sudo bootshift boot --order %s' and reboot; or take the card out.",
                       names);
        return 0;
    }
    AUTO(situation_free) struct situation now = {0};
    AUTO(text_free) struct text config = {0};
    struct eeprom_release release;
    if (situation_read(boot, &now) < 0) {
        strings_format(&change->by_hand, "The boot order stays as it is: %s.", error_last()->cause);
        return 0;
    }
    uint32_t order = rpi_config_order(now.next->config.data);
    if (!rpi_order_prefers(order, code) || !rpi_order_has(order, RPI_CODE_SD) ||
        rpi_order_waits_for_ever(order))
        order = rpi_order_with_first(order, code);
    text_add_string(&config, now.next->config.data);
    set_order(board, &config, order, code == RPI_CODE_NVME, boot, change);
    if (rpi_config_equal(&config, &now.next->config))
        return 0;
    if (eeprom_choose(board, &now.running, now.next, false, boot, &release) >= 0)
        return prepare_config(board, &now, &config, false, boot, change);
    if (eeprom_lock_reason(board))
        strings_format(&change->by_hand,
                       "To start from the drive first, set BOOT_ORDER=0x%x with rpiboot from another "
                       "computer: %s.",
                       order, eeprom_lock_reason(board));
    else
        strings_format(&change->by_hand, "The boot order stays as it is: %s. %s", error_last()->cause,
                       rpi_order_has(rpi_config_order(now.next->config.data), code) && !change->reveals_drive
                           ? "With the card out, the board starts the drive all the same."
                           : "Leave the card in, since the bootloader does not look for the drive.");
    return 0;
}

static int check_order(const struct board *board, const struct situation *now, uint32_t order, bool update)
{
    const struct profile *profile = &board->profile;
    if (rpi_order_waits_for_ever(order))
        return with_remedy(
            refuse("rpiboot waits for another computer for ever, so nothing after it would be tried"),
            "Put rpiboot last.");
    if (streq(profile->chip, "2712") && rpi_order_has(order, RPI_CODE_USB_SOC))
        return with_remedy(refuse("the %s cannot boot from usb-soc", profile->name), "Use usb.");
    for (enum bus bus = BUS_USB; bus <= BUS_NVME; bus++) {
        if (!rpi_order_prefers(order, code_of(board, &(struct drive){.bus = bus})))
            continue;
        if (!update && now->next->build_time < eeprom_needed_since(profile, bus))
            return with_remedy(refuse("the bootloader of %s cannot boot from %s",
                                      eeprom_day(now->next->build_time).text, bus_title(bus)),
                               "Add --update-firmware.");
    }
    if (rpi_order_has(order, RPI_CODE_SD))
        return 0;
    return guard(
        board->allowed, GUARD_NO_CARD,
        with_remedy(refuse("without sd in the order, a card could not rescue the board"), "Put sd last."));
}

static int prepare_order(const struct board *board, const char *names, bool update, struct volume *boot,
                         struct firmware_change *change)
{
    AUTO(situation_free) struct situation now = {0};
    AUTO(text_free) struct text config = {0};
    uint32_t order = 0;
    if (names)
        TRY(rpi_order_parse(names, &order));
    if (eeprom_lock_reason(board))
        return with_remedy(refuse("%s", eeprom_lock_reason(board)), "Use rpiboot from another computer.");
    TRY(situation_read(boot, &now));
    text_add_string(&config, now.next->config.data);
    if (names) {
        TRY(check_order(board, &now, order, update));
        set_order(board, &config, order, rpi_order_prefers(order, RPI_CODE_NVME), boot, change);
    }
    TRY(prepare_config(board, &now, &config, update, boot, change));
    if (change->summary && board->boot_bus == BUS_OTHER &&
        rpi_config_is(&now.running.config, "ENABLE_SELF_UPDATE", "0"))
        strings_add(&change->by_hand, "With ENABLE_SELF_UPDATE=0 the update takes effect only if it is "
                                      "staged on the SD card. Name the card with --from if it is not.");
    return 0;
}

static int leave_to_owner(const struct text *before, const char *because, struct notes *notes)
{
    char names[96];
    rpi_order_names(rpi_config_order(text_string(before)), names, sizeof(names));
    note_set_remedy(note_add(notes, NOTE_WARNING, "order-not-restored",
                             "The boot order in the board's EEPROM could not be restored: %s.", because),
                    "Start the board from the card, and run: sudo bootshift boot --order %s", names);
    return 0;
}

static int cancel(struct volume *boot)
{
    return eeprom_unstage(boot) < 0 ? ERROR_FAILED : 1;
}

static int restore(const struct board *board, json_object *undo, struct volume *boot, struct notes *notes)
{
    AUTO(text_free) struct text before = {0};
    AUTO(text_free) struct text after = {0};
    AUTO(text_free) struct text config = {0};
    AUTO(situation_free) struct situation now = {0};
    if (!json_get_bytes(undo, "config_before", &before) || !json_get_bytes(undo, "config_after", &after))
        return 1;
    bool is_here = board->is_this_machine && streq(board->profile.method, method_rpi_eeprom.name) && boot;
    if (!is_here || situation_read(boot, &now) < 0) {
        if (eeprom_is_waiting(boot, json_get_number(undo, "image_crc32")))
            return cancel(boot);
        return leave_to_owner(&before, is_here ? error_last()->cause : "that takes the board and its card",
                              notes);
    }

    /* Settings that the owner has changed since then stay as they are. */
    bool untouched = rpi_config_equal(&now.next->config, &after);
    text_add_string(&config, text_string(untouched ? &before : &now.next->config));
    for (size_t i = 0; !untouched && i < COUNT_OF(managed_keys); i++) {
        AUTO_FREE char *value = rpi_config_get(text_string(&before), managed_keys[i]);
        rpi_config_set(&config, managed_keys[i], value);
    }
    bool keeps_update = now.next->build_time != now.running.build_time &&
                        (json_get_bool(undo, "replaced_an_update") || !untouched);
    if (rpi_config_equal(&config, &now.running.config) && !keeps_update)
        return cancel(boot);
    AUTO(firmware_change_free) struct firmware_change *change = xalloc(sizeof(*change));
    change->undo = json_object_new_object();
    if (prepare_config(board, &now, &config, false, boot, change) < 0)
        return leave_to_owner(&before, error_last()->cause, notes);
    return change->summary && eeprom_stage(change, boot) < 0 ? ERROR_FAILED : 1;
}

/* Left on the card, an update that has been flashed here would flash the next board that the card goes into.
 */
static int tidy(struct volume *boot)
{
    AUTO(eeprom_free) struct eeprom running = {0};
    AUTO(eeprom_free) struct eeprom left = {0};
    if (!TRY(volume_read(boot, EEPROM_IMAGE, EEPROM_LIMIT, &left.image)) ||
        eeprom_read_running(&running) < 0 ||
        eeprom_number_after(&left.image, "BUILD_TIMESTAMP=") != running.build_time ||
        eeprom_config_of(&left.image, &left.config) < 0 || !rpi_config_equal(&left.config, &running.config))
        return 0;
    return cancel(boot);
}

static enum preference preference(const struct board *board, const struct drive *target)
{
    struct eeprom_release release;
    AUTO(eeprom_free) struct eeprom running = {0};
    if (!board->is_this_machine)
        return PREFERS_BY_ORDER;
    if (eeprom_read_running(&running) < 0)
        return PREFERS_UNKNOWN;
    if (rpi_order_prefers(rpi_config_order(running.config.data), code_of(board, target)))
        return PREFERS_DRIVE;
    return eeprom_choose(board, &running, &running, false, NULL, &release) < 0 ? PREFERS_CARD
                                                                               : PREFERS_BY_ORDER;
}

static unsigned one_shots(const struct board *board)
{
    uint64_t capabilities = 0, since = board->profile.one_shot_order_since;
    device_tree_number("chosen/bootloader/capabilities", &capabilities);
    if (!(capabilities & CAPABLE_OF_TRYBOOT) || !rpi_has_tryboot())
        return 0;
    bool has_order = since && eeprom_running_time() >= since && rpi_has_one_shot_order();
    return ONE_SHOT_TRYBOOT | (has_order ? ONE_SHOT_ORDER : 0);
}

static int arm(const struct board *board, enum one_shot kind, const struct drive *target, bool armed)
{
    if (kind == ONE_SHOT_TRYBOOT)
        return rpi_set_tryboot(armed);
    return rpi_set_one_shot_order(armed ? rpi_order_with_first(0, code_of(board, target)) : 0);
}

const struct boot_method method_rpi_eeprom = {
    .name = "rpi-eeprom",
    .read = read_state,
    .reaches = eeprom_reaches,
    .preference = preference,
    .capture = eeprom_capture,
    .check_target = eeprom_check_target,
    .prepare = prepare,
    .prepare_order = prepare_order,
    .apply = eeprom_stage,
    .restore = restore,
    .tidy = tidy,
    .one_shots = one_shots,
    .arm = arm,
};
