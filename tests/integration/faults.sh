# shellcheck shell=bash
# The fault campaign. scripts/fault-campaign runs these same tests in their long form.
. "$ROOT/tests/integration/lib/switch.sh"

# run_campaign SCENARIO PER_CENT_OF_THE_POINTS
run_campaign() {
    campaign "$1" "${CAMPAIGN_SEED:-1}" "${CAMPAIGN_EVERY:-23}" $(((${CAMPAIGN_POINTS:-0} * $2 + 99) / 100))
}

test_migrate_full() { run_campaign migrate-full 10; }
test_migrate_root_only() { run_campaign migrate-root-only 10; }
test_migrate_beside() { CAMPAIGN_EVERY=${CAMPAIGN_EVERY:-47} run_campaign migrate-beside-root-only 6; }
test_migrate_to_a_partition() { CAMPAIGN_EVERY=${CAMPAIGN_EVERY:-47} run_campaign migrate-partition-root-only 6; }
test_catch_up_beside() { CAMPAIGN_EVERY=${CAMPAIGN_EVERY:-47} run_campaign catch-up-beside-root-only 4; }
test_migrate_tryboot() { run_campaign migrate-tryboot 4; }
test_migrate_one_shot_order() { run_campaign migrate-one-shot-order 4; }
test_catch_up_tryboot() { run_campaign catch-up-tryboot 14; }
test_catch_up_root_only() { run_campaign catch-up-root-only 14; }
test_first_boot_root_only() { run_campaign first-boot-root-only 8; }
test_first_boot_tryboot() { run_campaign first-boot-tryboot 8; }
test_first_boot_one_shot_order() { run_campaign first-boot-one-shot-order 8; }
test_rollback_full() { run_campaign rollback-full 8; }
test_rollback_root_only() { run_campaign rollback-root-only 8; }
test_wipe() { run_campaign wipe 4; }
