/* Reading the answers of drives. No I/O. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/json.h"
#include "bootshift/base/run.h"
#include "bootshift/base/units.h"
#include "bootshift/probe/drive_health.h"

#include <stdlib.h>
#include <string.h>

#define FREEZING_KELVIN 273
#define WORN_PERCENT 90

enum nvme_warning {
    NVME_SPARE = 1,
    NVME_HEAT = 2,
    NVME_RELIABILITY = 4,
    NVME_READ_ONLY = 8,
    NVME_BACKUP = 16,
};

enum {
    EMMC_RESERVE_NORMAL = 1,
    EMMC_RESERVE_LOW,
    EMMC_RESERVE_URGENT,
    EMMC_LIFE_EXCEEDED = 11,
};

/* Where the log has each figure, and smartctl's name for it. The upper half of a counter is never reached. */
static const struct {
    enum figure figure;
    size_t offset, width;
    const char *key;
} nvme_fields[] = {
    {FIGURE_PERCENT_SPARE, 3, 1, "available_spare"},
    {FIGURE_PERCENT_USED, 5, 1, "percentage_used"},
    {FIGURE_HOURS, 128, 8, "power_on_hours"},
    {FIGURE_MEDIA_ERRORS, 160, 8, "media_errors"},
    {FIGURE_UNSAFE_SHUTDOWNS, 144, 8, "unsafe_shutdowns"},
};

/* Vendors give one number several meanings, so attributes go by smartctl's names. */
static const struct {
    const char *name;
    enum figure figure;
} ata_attributes[] = {
    {"Reallocated_Sector_Ct", FIGURE_BAD_SECTORS}, {"Current_Pending_Sector", FIGURE_BAD_SECTORS},
    {"Reported_Uncorrect", FIGURE_MEDIA_ERRORS},   {"Uncorrectable_Error_Cnt", FIGURE_MEDIA_ERRORS},
    {"UDMA_CRC_Error_Count", FIGURE_LINK_ERRORS},  {"CRC_Error_Count", FIGURE_LINK_ERRORS},
    {"Wear_Leveling_Count", FIGURE_PERCENT_USED},  {"Percent_Lifetime_Remain", FIGURE_PERCENT_USED},
};

const char *condition_name(enum condition condition)
{
    static const char *const names[] = {"unknown", "good", "worn", "failing"};
    return names[condition];
}

static void add_figure(struct drive_health *health, enum figure figure, uint64_t value)
{
    health->knows[figure] = true;
    health->figures[figure] += value;
}

/* The worst finding stands, and the first of its rank. */
static void conclude(struct drive_health *health, enum condition condition, const char *reason)
{
    if (condition <= health->condition)
        return;
    health->condition = condition;
    COPY_STRING(health->reason, reason);
}

static void judge_wear(struct drive_health *health)
{
    if (health->figures[FIGURE_PERCENT_USED] >= WORN_PERCENT)
        conclude(health, CONDITION_WORN, "it has used nine tenths or more of its rated life");
    if (health->figures[FIGURE_MEDIA_ERRORS])
        conclude(health, CONDITION_WORN, "it has been unable to read some of its data");
}

static void judge_nvme(uint64_t warnings, struct drive_health *health)
{
    if (warnings & NVME_READ_ONLY)
        conclude(health, CONDITION_FAILING, "it has made itself read-only");
    if (warnings & NVME_RELIABILITY)
        conclude(health, CONDITION_FAILING, "it is no longer reliable");
    if (warnings & NVME_SPARE)
        conclude(health, CONDITION_FAILING, "it is running out of spare blocks");
    if (warnings & NVME_BACKUP)
        conclude(health, CONDITION_FAILING, "its protection against power cuts has failed");
    health->is_too_hot = warnings & NVME_HEAT;
    judge_wear(health);
    conclude(health, CONDITION_GOOD, "");
}

void health_parse_nvme(const uint8_t log[NVME_LOG_SIZE], struct drive_health *health)
{
    if (is_all_zero(log, NVME_LOG_SIZE)) {
        COPY_STRING(health->reason, "it answers with zeros");
        return;
    }
    for (size_t i = 0; i < COUNT_OF(nvme_fields); i++)
        add_figure(health, nvme_fields[i].figure, get_le(log + nvme_fields[i].offset, nvme_fields[i].width));
    if (get_le(log + 1, 2) > FREEZING_KELVIN)
        add_figure(health, FIGURE_CELSIUS, get_le(log + 1, 2) - FREEZING_KELVIN);
    judge_nvme(log[0], health);
}

/* Back into a log, so that a bridge that answers zeros is known as such. */
static void parse_bridged_nvme(json_object *fields, struct drive_health *health)
{
    uint8_t log[NVME_LOG_SIZE] = {(uint8_t)json_get_number(fields, "critical_warning")};
    uint64_t celsius = json_get_number(fields, "temperature");
    put_le(log + 1, 2, celsius ? celsius + FREEZING_KELVIN : 0);
    for (size_t i = 0; i < COUNT_OF(nvme_fields); i++)
        put_le(log + nvme_fields[i].offset, nvme_fields[i].width,
               json_get_number(fields, nvme_fields[i].key));
    health_parse_nvme(log, health);
}

static void parse_attribute(json_object *attribute, struct drive_health *health)
{
    const char *name = json_get_string(attribute, "name");
    /* The text leaves out what some drives pack into the upper bytes of the number. */
    const char *raw = json_get_string(json_get(attribute, "raw", json_type_object), "string");
    uint64_t count = raw ? strtoull(raw, NULL, 10) : 0;
    for (size_t i = 0; i < COUNT_OF(ata_attributes); i++) {
        enum figure figure = ata_attributes[i].figure;
        if (!streq(name, ata_attributes[i].name))
            continue;
        if (figure != FIGURE_PERCENT_USED)
            add_figure(health, figure, count);
        else if (!health->knows[figure])
            add_figure(health, figure, 100 - min_u64(json_get_number(attribute, "value"), 100));
    }
    if (count && streq(name, "Current_Pending_Sector"))
        conclude(health, CONDITION_WORN, "it has sectors that it cannot read");
}

static void parse_nested(json_object *document, const char *outer, const char *inner, enum figure figure,
                         struct drive_health *health)
{
    uint64_t value = json_get_number(json_get(document, outer, json_type_object), inner);
    if (value)
        add_figure(health, figure, value);
}

static void explain_silence(json_object *document, struct drive_health *health)
{
    json_object *messages =
        json_get(json_get(document, "smartctl", json_type_object), "messages", json_type_array);
    const char *first =
        json_length(messages) ? json_get_string(json_object_array_get_idx(messages, 0), "string") : NULL;
    AUTO_FREE char *reason = !document ? xstrdup("smartctl gave no JSON, which needs its version 7")
                             : first   ? xformat("smartctl says: %s", first)
                                       : xstrdup("it gave smartctl no verdict");
    COPY_STRING(health->reason, reason);
}

void health_parse_smartctl(const char *json, struct drive_health *health)
{
    AUTO(json_release) json_object *document = json_tokener_parse(json);
    json_object *nvme = json_get(document, "nvme_smart_health_information_log", json_type_object);
    if (nvme) {
        parse_bridged_nvme(nvme, health);
        return;
    }
    json_object *status = json_get(document, "smart_status", json_type_object);
    json_object *table =
        json_get(json_get(document, "ata_smart_attributes", json_type_object), "table", json_type_array);
    for (size_t i = 0; i < json_length(table); i++)
        parse_attribute(json_object_array_get_idx(table, i), health);
    parse_nested(document, "temperature", "current", FIGURE_CELSIUS, health);
    parse_nested(document, "power_on_time", "hours", FIGURE_HOURS, health);
    judge_wear(health);
    if (json_get_bool(status, "passed"))
        conclude(health, CONDITION_GOOD, "");
    else if (json_get(status, "passed", json_type_boolean))
        conclude(health, CONDITION_FAILING, "it fails its own SMART check");
    if (health->condition == CONDITION_UNKNOWN)
        explain_silence(document, health);
}

void health_parse_emmc(const char *life_time, const char *pre_eol_info, struct drive_health *health)
{
    char *second = NULL;
    uint64_t tenths = life_time ? strtoull(life_time, &second, 16) : 0;
    uint64_t reserve = pre_eol_info ? strtoull(pre_eol_info, NULL, 16) : 0;
    if (second)
        tenths = max_u64(tenths, strtoull(second, NULL, 16));
    /* 1 stands for up to a tenth. The figure is the lower end. */
    if (tenths >= 1 && tenths <= EMMC_LIFE_EXCEEDED)
        add_figure(health, FIGURE_PERCENT_USED, (tenths - 1) * 10);
    if (reserve == EMMC_RESERVE_URGENT)
        conclude(health, CONDITION_FAILING, "it is running out of spare blocks");
    if (reserve == EMMC_RESERVE_LOW)
        conclude(health, CONDITION_WORN, "it has used four fifths of its spare blocks");
    judge_wear(health);
    if (reserve == EMMC_RESERVE_NORMAL || health->knows[FIGURE_PERCENT_USED])
        conclude(health, CONDITION_GOOD, "");
    if (health->condition == CONDITION_UNKNOWN)
        COPY_STRING(health->reason, "it keeps no record of its wear");
}

/* Commands that time out are left out: that is how the kernel finds what kind of card it has. */
void health_parse_mmc_errors(const char *err_stats, struct drive_health *health)
{
    for (const char *const *title = ARGV(
             "# Command CRC Errors Occurred:", "# Data Timeout Occurred:", "# Data CRC Errors Occurred:");
         *title; title++) {
        const char *line = strstr(err_stats, *title);
        if (line)
            add_figure(health, FIGURE_LINK_ERRORS, strtoull(line + strlen(*title), NULL, 10));
    }
}
