#include "bootshift/probe/network.h"

#include "bootshift/base/sysroot.h"

#include <arpa/inet.h>
#include <ifaddrs.h>

void network_list_wired(struct strings *names)
{
    AUTO(strings_free) struct strings all = {0};
    sys_list(&all, "/sys/class/net");
    FOR_EACH (name, &all) {
        uint64_t carrier = 0;
        if (sys_exists("/sys/class/net/%s/device", *name) &&
            !sys_exists("/sys/class/net/%s/wireless", *name) &&
            !sys_exists("/sys/class/net/%s/phy80211", *name) &&
            sys_read_number(&carrier, "/sys/class/net/%s/carrier", *name) && carrier)
            strings_add(names, *name);
    }
}

char *network_address(const struct strings *names)
{
    struct ifaddrs *all = NULL;
    char text[INET_ADDRSTRLEN] = {0};
    if (getifaddrs(&all) < 0)
        return NULL;
    for (const struct ifaddrs *each = all; each && !*text; each = each->ifa_next)
        if (each->ifa_addr && each->ifa_addr->sa_family == AF_INET && strings_contain(names, each->ifa_name))
            inet_ntop(AF_INET, &((const struct sockaddr_in *)(const void *)each->ifa_addr)->sin_addr, text,
                      sizeof(text));
    freeifaddrs(all);
    return *text ? xstrdup(text) : NULL;
}
