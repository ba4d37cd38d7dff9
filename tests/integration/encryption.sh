# shellcheck shell=bash
# What --encrypt refuses before its first write. The copying needs device-mapper: see tests/boot/more/encryption.sh.
. "$ROOT/tests/integration/lib/layouts.sh"

test_encrypt_is_refused_where_nobody_could_unlock() {
    make_pi_card card.img
    echo 'open sesame' >key
    expect 2 bootshift clone -y --unlock ssh card.img new.img
    expect 2 bootshift clone -y --encrypt --unlock tang card.img new.img
    expect 2 bootshift clone -y --encrypt --keep-ids card.img new.img

    expect 3 bootshift clone -y --encrypt --key-file key card.img new.img
    assert_said '--unlock ssh'
    expect 3 bootshift clone -y --encrypt --unlock card --key-file key card.img new.img
    assert_said 'bootshift migrate'
    expect 3 bootshift clone -y --encrypt --unlock console card.img new.img
    assert_said 'no terminal to ask for a passphrase'
    expect 3 bootshift clone -y --encrypt --unlock console --key-file absent card.img new.img
    assert_said 'cannot open the key file absent'

    expect 3 bootshift clone -yvJ --encrypt --unlock console --key-file key card.img new.img
    assert_json '.error.remedy | contains("cryptsetup-initramfs") and (contains("--keep-ids") | not)'
    assert_lacks "$(cat out err)" sesame
    [ ! -e new.img ]
}

test_an_update_does_not_pass_off_a_plain_copy_as_encrypted() {
    make_pi_card card.img
    expect 0 bootshift clone -y card.img spare.img
    expect 3 bootshift clone -y --update --encrypt card.img spare.img
    assert_said 'partition 2 of the target is not encrypted'
}

# Its passphrase may be long forgotten. Nothing can be mapped without it, so this needs no device-mapper.
test_a_locked_disk_names_its_key_and_can_be_overwritten() {
    make_pi_card card.img
    expect 0 bootshift clone -y card.img locked.img
    truncate -s 20M luks
    cryptsetup luksFormat -q --pbkdf pbkdf2 --pbkdf-force-iterations 1000 luks - <<<secret
    put_bytes locked.img 2 luks
    echo wrong >key
    mkdir there
    expect 3 bootshift mount --key-file key locked.img there
    assert_said 'the key file does not open partition 2'
    expect 3 bootshift verify locked.img
    assert_said '--key-file'
    expect 3 bootshift clone -y --update card.img locked.img
    assert_said 'partition 2 of locked.img is encrypted'
    expect 0 bootshift clone -y --allow newer-target card.img locked.img
    assert_pi_copy card.img locked.img
}
