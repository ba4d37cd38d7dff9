# shellcheck shell=bash
# What a user downloads, installed the way docs/install.md says.
. "$ROOT/tests/package/lib/roots.sh"

# On Debian 11, the oldest that the source supports.
test_build_from_a_git_url_migrates() {
    fresh_system old-builder
    git clone -q --bare "$ROOT" system/srv/bootshift.git
    inside sh -ec 'git clone -q file:///srv/bootshift.git /tmp/source; cd /tmp/source
        make -s -j2 WERROR=1 CFLAGS=-O0; make -s install; rm -r /tmp/source /srv/bootshift.git'
    assert_migrates /usr/local/sbin/bootshift
}

test_debs_are_lintian_clean() {
    DEBEMAIL=packages@bootshift.example package deb arm64 armhf amd64 # whoever made the last commit
    expect 0 lintian --allow-root --fail-on error,warning,info --display-info dist/*_{arm64,armhf,amd64}.deb
}

test_installed_deb_migrates_and_uninstalls() {
    local deb
    deb=$(package deb amd64)
    fresh_system bare
    cp "$deb" system/srv/bootshift.deb
    inside sh -ec 'apt-get -q update; apt-get -qy --no-install-recommends install /srv/bootshift.deb'
    assert_migrates bootshift
    inside dpkg --purge bootshift
    assert_equal "$(find system/{etc,usr} -name '*bootshift*')" "" "what is left"
}

# The system has an older glibc, and no ARM library at all: the tarball must bring everything.
assert_tarball_migrates() {
    local tarball
    tarball=$(package tar "$1")
    enable_arm_programs
    fresh_system old
    mkdir "system/opt/any where"
    tar -C "system/opt/any where" --strip-components 1 -xf "$tarball"
    ln -s "/opt/any where/bin/bootshift" system/usr/local/sbin
    assert_migrates QEMU_CPU="$2" bootshift
}

test_arm64_tarball_migrates() { assert_tarball_migrates arm64 cortex-a53; }
test_armhf_tarball_migrates() { assert_tarball_migrates armhf cortex-a7; }

test_armel_tarball_migrates_on_armv6() {
    assert_tarball_migrates armel arm1176
    # As on Raspberry Pi OS: the system preloads a library that suits its own programs only.
    echo /lib/x86_64-linux-gnu/libz.so.1 >system/etc/ld.so.preload
    expect 0 inside bootshift --version
    assert_equal "$(<err)" ""
}
