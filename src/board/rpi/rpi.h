/* What the two Raspberry Pi boot methods share. For src/board only. */
#pragma once

#include "board/methods/method.h"
#include "bootshift/system/tuning.h"

/* The firmware's mailbox, through vcmailbox. Asking whether it has something changes nothing. */
bool rpi_has_tryboot(void);
int rpi_set_tryboot(bool armed);
bool rpi_has_one_shot_order(void);
int rpi_set_one_shot_order(uint32_t order); /* 0 calls it off */

/* BOOT_ORDER: up to eight hexadecimal digits, tried from the right. */
#define RPI_DEFAULT_ORDER 0xf41u
#define RPI_CODE_SD 1u
#define RPI_CODE_RPIBOOT 3u
#define RPI_CODE_USB 4u
#define RPI_CODE_USB_SOC 5u
#define RPI_CODE_NVME 6u

int rpi_order_parse(const char *names, uint32_t *order); /* "usb,sd" or "0xf14" */
void rpi_order_names(uint32_t order, char *out, size_t size);
bool rpi_order_has(uint32_t order, unsigned code);
bool rpi_order_waits_for_ever(uint32_t order);         /* in rpiboot, before some other entry */
bool rpi_order_prefers(uint32_t order, unsigned code); /* whether it comes before the card */
/* `code`, the card, then whatever else `order` had. */
uint32_t rpi_order_with_first(uint32_t order, unsigned code);

/* The EEPROM's settings. These see only the lines that no [filter] governs. */
char *rpi_config_get(const char *config, const char *key);                    /* NULL if it is not set */
void rpi_config_set(struct text *config, const char *key, const char *value); /* NULL removes it */
bool rpi_config_is_filtered(const char *config, const char *key);             /* set under a filter too */
bool rpi_config_is(const struct text *config, const char *key, const char *wanted);
uint32_t rpi_config_order(const char *config);
bool rpi_config_equal(const struct text *a, const struct text *b); /* but for blank lines at the ends */

#define EEPROM_IMAGE "/pieeprom.upd"
#define EEPROM_SIGNATURE "/pieeprom.sig"
#define EEPROM_FLASHER "/recovery.bin"
#define EEPROM_DEFAULTS "/etc/default/rpi-eeprom-update"
#define EEPROM_LIMIT ((size_t)8 << 20)

/* A bootloader and its settings. */
struct eeprom {
    uint64_t build_time;
    struct text config;
    struct text image; /* empty for the running one */
};

void eeprom_free(struct eeprom *eeprom);
struct day {
    char text[16];
};
struct day eeprom_day(uint64_t build_time);

uint64_t eeprom_number_after(const struct text *text, const char *label); /* 0 if it is not there */
int eeprom_config_of(const struct text *image, struct text *config);
uint64_t eeprom_running_time(void); /* 0 if unknown */
int eeprom_read_running(struct eeprom *out);
char *eeprom_capture(struct text *content);
/* Returns 1 where `boot` holds an update that the next boot will flash, otherwise 0. */
int eeprom_read_staged(struct volume *boot, const struct eeprom *running, struct eeprom *out);
/* A variable of the vendor's /etc/default/rpi-eeprom-update; NULL if it is not set. */
char *eeprom_default(const char *name);

struct eeprom_release {
    char path[512];
    char channel[16];
    bool is_configured_channel;
    uint64_t build_time;
};

struct eeprom_releases {
    struct eeprom_release *items;
    size_t count;
};

/* The installed images, those of the configured channel first. */
void eeprom_releases_list(const struct profile *profile, struct eeprom_releases *out);
void eeprom_releases_free(struct eeprom_releases *releases);

/* Why the EEPROM has to be written from another computer; NULL if it need not be. */
const char *eeprom_lock_reason(const struct board *board);
/* The image that can take new settings, and that the next boot would flash from `boot`, which may be NULL. */
int eeprom_choose(const struct board *board, const struct eeprom *running, const struct eeprom *next,
                  bool update, struct volume *boot, struct eeprom_release *out);
/* Refuses where the running bootloader's version and settings are no longer those in the EEPROM. */
int eeprom_require_current(const struct profile *profile);

/* Fills change->files, in memory: `wanted`'s image with its settings, read back, and what flashes it. */
int eeprom_build(const struct profile *profile, const struct eeprom *wanted, const char *release_path,
                 struct firmware_change *change);
int eeprom_stage(const struct firmware_change *change, struct volume *boot);
int eeprom_unstage(struct volume *boot);
/* Whether `boot` holds an image with this checksum, and the program that will flash it. */
bool eeprom_is_waiting(struct volume *boot, uint64_t checksum);
uint64_t eeprom_checksum(const struct text *image);

/* Where Ubuntu is about to try a new kernel, with a reboot of its own. */
void rpi_check_target(const struct board *board, const struct drive *target, enum boot_mode mode,
                      struct volume *boot, struct notes *notes);
void eeprom_check_target(const struct board *board, const struct drive *target, enum boot_mode mode,
                         struct volume *boot, struct notes *notes);
enum reach eeprom_reaches(const struct board *board, const struct boot_target *target, struct text *why);
uint64_t eeprom_needed_since(const struct profile *profile, enum bus bus);
