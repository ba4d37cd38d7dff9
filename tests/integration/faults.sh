# shellcheck shell=bash
# The fault campaign. scripts/fault-campaign runs these same tests in their long form.

run_campaign() {
    local share=$2 points=${CAMPAIGN_POINTS:-20}
    campaign "$1" "${CAMPAIGN_SEED:-1}" "${CAMPAIGN_FORM:-quick}" $((points * share / 100))
}

test_migrate_full() { run_campaign migrate-full 30; }
test_migrate_root_only() { run_campaign migrate-root-only 30; }
test_rollback_full() { run_campaign rollback-full 15; }
test_rollback_root_only() { run_campaign rollback-root-only 15; }
test_wipe() { run_campaign wipe 10; }
