#include "bootshift/probe/machine.h"

#include "bootshift/base/bytes.h"
#include "bootshift/base/run.h"
#include "bootshift/base/sysroot.h"
#include "bootshift/base/units.h"

#include <stdlib.h>
#include <string.h>

#define CPUFREQ "/sys/devices/system/cpu/cpufreq"

/* The bits of the firmware's get_throttled. */
#define UNDER_VOLTAGE 0x1u
#define THROTTLED 0xeu
#define SINCE_BOOT(bits) ((bits) << 16)

static bool read_property(const char *property, struct text *out)
{
    return sys_read_bytes(out, DEVICE_TREE "/%s", property) ||
           sys_read_bytes(out, "/proc/device-tree/%s", property);
}

void device_tree_strings(const char *property, struct strings *out)
{
    AUTO(text_free) struct text value = {0};
    if (read_property(property, &value))
        for (size_t at = 0; at < value.size; at += strlen(value.data + at) + 1)
            strings_add(out, value.data + at);
}

bool device_tree_number(const char *property, uint64_t *number)
{
    AUTO(text_free) struct text value = {0};
    if (!read_property(property, &value) || value.size != 4)
        return false;
    *number = get_be(value.data, 4);
    return true;
}

void machine_describe(struct machine *out)
{
    AUTO_FREE char *kernel = sys_read("/proc/sys/kernel/osrelease");
    AUTO(strings_free) struct strings policies = {0};
    *out = (struct machine){0};
    COPY_STRING(out->kernel, kernel ? kernel : "");
    sys_list(&policies, CPUFREQ);
    FOR_EACH (policy, &policies) {
        uint64_t khz = 0;
        if (!sys_read_number(&khz, CPUFREQ "/%s/scaling_cur_freq", *policy) || khz / 1000 <= out->cpu_mhz)
            continue;
        AUTO_FREE char *governor = sys_read(CPUFREQ "/%s/scaling_governor", *policy);
        out->cpu_mhz = (unsigned)(khz / 1000);
        COPY_STRING(out->governor, governor ? governor : "");
    }
}

static void read_firmware_flags(const char *sensor, struct health *health)
{
    AUTO_FREE char *flags = sys_read("/sys/class/hwmon/%s/device/../get_throttled", sensor);
    unsigned long bits = flags ? strtoul(flags, NULL, 16) : 0;
    health->under_voltage |= (bits & UNDER_VOLTAGE) != 0;
    health->throttled |= (bits & THROTTLED) != 0;
    health->under_voltage_since_boot |= (bits & SINCE_BOOT(UNDER_VOLTAGE)) != 0;
    health->throttled_since_boot |= (bits & SINCE_BOOT(THROTTLED)) != 0;
}

static bool cpu_is_being_cooled(void)
{
    AUTO(strings_free) struct strings coolers = {0};
    sys_list(&coolers, "/sys/class/thermal");
    FOR_EACH (cooler, &coolers) {
        AUTO_FREE char *type = sys_read("/sys/class/thermal/%s/type", *cooler);
        uint64_t state = 0;
        if (type && strstr(type, "cpufreq") &&
            sys_read_number(&state, "/sys/class/thermal/%s/cur_state", *cooler) && state)
            return true;
    }
    return false;
}

void health_read(struct health *out)
{
    AUTO(strings_free) struct strings sensors = {0};
    *out = (struct health){.throttled = cpu_is_being_cooled()};
    sys_list(&sensors, "/sys/class/hwmon");
    FOR_EACH (sensor, &sensors) {
        uint64_t alarm = 0;
        if (!sys_read_number(&alarm, "/sys/class/hwmon/%s/in0_lcrit_alarm", *sensor))
            continue;
        out->has_sensor = true;
        out->under_voltage |= alarm != 0;
        read_firmware_flags(*sensor, out);
    }
    out->under_voltage_since_boot |= out->under_voltage;
    out->throttled_since_boot |= out->throttled;
}

double machine_boot_seconds(void)
{
    AUTO(text_free) struct text answer = {0};
    uint64_t microseconds = 0;
    if (!sys_exists("/run/systemd/system") ||
        run(&(struct run){.argv = ARGV("systemctl", "show", "--property=FinishTimestampMonotonic"),
                          .output = &answer,
                          .timeout_seconds = 10}) < 0)
        return 0;
    char *value = answer.data ? strchr(answer.data, '=') : NULL;
    return value && parse_number(trim(value + 1), &microseconds) ? (double)microseconds / 1e6 : 0;
}

bool machine_has_aes(void)
{
    AUTO(text_free) struct text description = {0};
    AUTO(strings_free) struct strings words = {0};
    sys_read_bytes(&description, "/proc/cpuinfo");
    strings_split(&words, text_string(&description), " \t\n");
    return strings_contain(&words, "aes");
}

uint64_t machine_memory(void)
{
    AUTO_FREE char *figures = sys_read("/proc/meminfo");
    const char *total = figures ? strstr(figures, "MemTotal:") : NULL;
    return total ? strtoull(total + strlen("MemTotal:"), NULL, 10) * 1024 : 0;
}
