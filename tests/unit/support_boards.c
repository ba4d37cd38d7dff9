#include "support_boards.h"

#include "bootshift/base/memory.h"
#include "bootshift/migration/strategy.h"

#include <stdio.h>
#include <string.h>

#define FACT_BITS 19

static bool next_bit(unsigned *bits)
{
    bool is_set = *bits & 1;
    *bits >>= 1;
    return is_set;
}

/* A move under a third disk's kernel has a model of its own. */
static struct strategy_facts facts_numbered(enum preference preference, unsigned bits)
{
    struct strategy_facts facts = {.preference = preference};
    bool *const flags[FACT_BITS] = {&facts.root_only,
                                    &facts.runs_from_card,
                                    &facts.has_systemd,
                                    &facts.is_appliance,
                                    &facts.card_is_a_drive,
                                    &facts.board_is_generic,
                                    &facts.changes_order,
                                    &facts.order_reveals_drive,
                                    &facts.order_needs_owner,
                                    &facts.inherits_order,
                                    &facts.offers_tryboot,
                                    &facts.offers_one_shot_order,
                                    &facts.has_staged_update,
                                    &facts.loader.can_tryboot,
                                    &facts.loader.resets_by_arguments,
                                    &facts.loader.can_fall_back,
                                    &facts.loader.can_switch_early,
                                    &facts.loader.names_root,
                                    &facts.loader.keeps_own_boot};
    for (size_t i = 0; i < FACT_BITS; i++)
        *flags[i] = next_bit(&bits);
    return facts;
}

/* By the contract of firmware_prepare(), and since an appliance moves only in full mode. */
static bool can_occur(const struct strategy_facts *facts)
{
    bool has_order_to_set = facts->preference == PREFERS_BY_ORDER && !facts->root_only;
    return facts->changes_order + facts->order_needs_owner == has_order_to_set &&
           (!facts->inherits_order || (facts->preference == PREFERS_DRIVE && !facts->root_only)) &&
           !(facts->is_appliance && (facts->has_systemd || facts->root_only));
}

/* Whether a firmware of which that much is known may in truth be of this kind. */
static bool may_be(const struct strategy_facts *facts, enum firmware_kind firmware)
{
    if (facts->changes_order || facts->inherits_order)
        return firmware == FIRMWARE_BY_STUCK_ORDER ||
               (firmware == FIRMWARE_BY_ORDER && !facts->card_is_a_drive);
    /* Nothing is known of a generic board, and root-only mode is for those that cannot start a drive. */
    if (facts->board_is_generic && facts->root_only && facts->preference != PREFERS_DRIVE)
        return firmware == FIRMWARE_CARD_FIRST && !facts->card_is_a_drive;
    if (facts->preference == PREFERS_UNKNOWN || facts->card_is_a_drive)
        return firmware == FIRMWARE_CARD_FIRST || firmware == FIRMWARE_DRIVE_FIRST;
    return firmware == (facts->preference == PREFERS_DRIVE ? FIRMWARE_DRIVE_FIRST : FIRMWARE_CARD_FIRST);
}

static bool is_same(const struct model_board *a, const struct model_board *b)
{
    return a->firmware == b->firmware && a->strategy.trial == b->strategy.trial &&
           a->strategy.root_only == b->strategy.root_only &&
           a->strategy.card_starts_drive == b->strategy.card_starts_drive &&
           a->strategy.drive_may_win == b->strategy.drive_may_win &&
           a->strategy.hides_drive == b->strategy.hides_drive &&
           a->strategy.sets_order == b->strategy.sets_order &&
           a->strategy.needs_manual_step == b->strategy.needs_manual_step &&
           a->strategy.is_appliance == b->strategy.is_appliance && a->shares_boot == b->shares_boot &&
           a->firmware_is_unknown == b->firmware_is_unknown && a->runs_units == b->runs_units;
}

static void add_once(struct model_boards *boards, const struct model_board *board)
{
    for (size_t i = boards->count; i--;)
        if (is_same(&boards->items[i], board))
            return;
    *LIST_APPEND(boards) = *board;
}

struct model_boards boards_list(void)
{
    struct model_boards boards = {0};
    for (enum preference preference = PREFERS_BY_ORDER; preference <= PREFERS_UNKNOWN; preference++)
        for (unsigned bits = 0; bits < 1u << FACT_BITS; bits++) {
            struct strategy_facts facts = facts_numbered(preference, bits);
            if (!can_occur(&facts))
                continue;
            struct model_board board = {.strategy = choose_strategy(&facts),
                                        .shares_boot = facts.root_only && !facts.loader.keeps_own_boot,
                                        .firmware_is_unknown =
                                            preference == PREFERS_UNKNOWN || facts.card_is_a_drive,
                                        .runs_units = facts.has_systemd};
            for (; board.firmware <= FIRMWARE_BY_STUCK_ORDER; board.firmware++)
                if (may_be(&facts, board.firmware))
                    add_once(&boards, &board);
        }
    return boards;
}

void board_print(const struct model_board *board)
{
    static const char *const trials[] = {"no trial", "initramfs", "tryboot", "one-shot order",
                                         "early switch"};
    static const char *const firmwares[] = {"card first", "drive first", "an order", "an order that sticks"};
    const struct boot_strategy *strategy = &board->strategy;
    const struct {
        bool holds;
        const char *words;
    } traits[] = {{board->firmware_is_unknown, "unknown to us"},
                  {strategy->root_only, board->shares_boot ? "root-only" : "root-only with its own /boot"},
                  {strategy->card_starts_drive, "the card starts the drive"},
                  {strategy->drive_may_win, "the drive may win"},
                  {strategy->hides_drive, "hides the drive"},
                  {strategy->needs_manual_step, "a manual step"},
                  {!board->runs_units, strategy->is_appliance ? "an appliance" : "no systemd"}};
    printf("%s, %s", trials[strategy->trial], firmwares[board->firmware]);
    for (size_t i = 0; i < COUNT_OF(traits); i++)
        if (traits[i].holds)
            printf(", %s", traits[i].words);
}
