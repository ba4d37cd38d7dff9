/* A swap partition holds nothing worth copying, so it is made anew. */
#include "bootshift/base/bytes.h"
#include "bootshift/base/error.h"
#include "bootshift/base/units.h"
#include "bootshift/fs/filesystem.h"

#include <inttypes.h>
#include <string.h>

#define BOOT_BYTES 1024 /* then come the version and the last page's number */

bool swap_may_be_file(uint64_t owner, uint64_t size)
{
    return owner == 0 && size >= MIB && size % 4096 == 0;
}

/* A signature alone may be left over in a virtual machine's disk, which has held other things since. */
bool swap_fills_file(const char *header, uint64_t size)
{
    if (!is_all_zero(header, BOOT_BYTES) || get_le(header + BOOT_BYTES, 4) != 1)
        return false;
    for (uint32_t page = 4096; page <= SWAP_HEADER_SIZE; page *= 4)
        if (memcmp(header + page - 10, "SWAPSPACE2", 10) == 0)
            return get_le(header + BOOT_BYTES + 4, 4) + 1 == size / page;
    return false;
}

static int survey(const struct fs_reader *reader, bool live, struct fs_facts *out)
{
    (void)live;
    /* The signature ends the first page, and the board's pages need not be this machine's. */
    *out = (struct fs_facts){.size = reader->size, .unit = 4096};
    for (uint32_t page = 4096; page <= min_u64(64 * KIB, reader->size); page *= 2) {
        char signature[10];
        TRY(reader->read(reader->context, signature, sizeof(signature), page - sizeof(signature)));
        if (memcmp(signature, "SWAPSPACE2", sizeof(signature)) == 0) {
            out->unit = page;
            break;
        }
    }
    return 0;
}

static int make(const struct fs_make *request)
{
    AUTO(strings_free) struct strings argv = {0};
    STRINGS_ADD(&argv, "mkswap", "-f", "-L", request->identity->label);
    if (*request->identity->uuid)
        STRINGS_ADD(&argv, "-U", request->identity->uuid);
    strings_format(&argv, "-p%" PRIu32, request->facts->unit);
    return region_run(&request->region, true, &argv);
}

const struct filesystem filesystem_swap = {
    .package = "util-linux",
    .programs = {"mkswap"},
    .gpt_type = "0657fd6d-a4ab-43c4-84e5-0933c84b4f4f",
    .label_limit = 15,
    .holds_swap = true,
    .survey = survey,
    .make = make,
};
