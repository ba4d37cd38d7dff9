# shellcheck shell=bash
# File names stay text, wherever they go.
. "$ROOT/tests/integration/lib/life.sh"

# An escape code, its one-character form, a newline and a reversal of direction.
CODES=$'a\e[2J\xc2\x9b2J\nforged\xe2\x80\xae'
CODES_SHOWN='a\x1b[2J\xc2\x9b2J\x0aforged\xe2\x80\xae'

test_a_name_in_an_error_stays_one_line_of_text() {
    expect 3 bootshift verify -J "./$CODES"$'\xff'
    assert_contains "$(head -n 1 err)" "$CODES_SHOWN\\xff"
    assert_equal "$(tr -d ' -~\n' <out | wc -c)" 0 "bytes in the JSON that are not plain text"
    assert_contains "$(jq -r .error.message out)" "$CODES"
}

test_a_name_in_the_login_message_stays_text() {
    set_up rpi4 raspios_bullseye
    start_from "$card"
    expect 0 on_board migrate -y --no-bench --no-catch-up --from "$card" "$drive"
    local disk record=var/lib/bootshift/migration.json
    for disk in "$card" "$drive"; do
        read_file "$disk" "$ROOT_NUMBER" "/$record" | jq --arg name "$CODES" '.catch_up_news = $name' >edited
        on_root "$disk" cp "$WORK/edited" "$record"
    done
    arrive_on "$drive"
    assert_contains "$(message_on "$drive")" "$CODES_SHOWN"
}
