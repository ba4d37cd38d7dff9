#include "bootshift/board/tuning.h"

const struct tuning *const tunings[] = {&tuning_pcie_gen2, &tuning_pcie_gen3, &tuning_no_uas, &tuning_trim,
                                        NULL};

const struct tuning *tuning_find(const char *name)
{
    for (size_t i = 0; tunings[i]; i++)
        if (streq(tunings[i]->name, name))
            return tunings[i];
    return NULL;
}

bool tuning_suits(const struct tuning *tuning, const struct board *board)
{
    AUTO(strings_free) struct strings names = {0};
    strings_split(&names, board->profile.tunings, " ");
    return tuning->bus == BUS_USB || strings_contain(&names, tuning->name);
}
