PREFIX ?= /usr/local
SBINDIR ?= $(PREFIX)/sbin
MANDIR ?= $(PREFIX)/share/man
BASHDIR ?= $(PREFIX)/share/bash-completion/completions
ZSHDIR ?= $(PREFIX)/share/zsh/site-functions
UNITDIR ?= $(PREFIX)/lib/systemd/system
INSTALL ?= install
UNIT := bootshift-first-boot.service

.PHONY: install uninstall print-version

install: $(BUILD)/bootshift
	$(INSTALL) -D -m 755 $< "$(DESTDIR)$(SBINDIR)/bootshift"
	$(INSTALL) -D -m 644 man/bootshift.8 "$(DESTDIR)$(MANDIR)/man8/bootshift.8"
	$(INSTALL) -D -m 644 completions/bootshift.bash "$(DESTDIR)$(BASHDIR)/bootshift"
	$(INSTALL) -D -m 644 completions/bootshift.zsh "$(DESTDIR)$(ZSHDIR)/_bootshift"
	sed 's|^ExecStart=.*|ExecStart="$(SBINDIR)/bootshift" verify --first-boot|' data/$(UNIT) | \
		$(INSTALL) -D -m 644 /dev/stdin "$(DESTDIR)$(UNITDIR)/$(UNIT)"

uninstall:
	$(RM) "$(DESTDIR)$(SBINDIR)/bootshift" "$(DESTDIR)$(MANDIR)/man8/bootshift.8" \
		"$(DESTDIR)$(BASHDIR)/bootshift" "$(DESTDIR)$(ZSHDIR)/_bootshift" "$(DESTDIR)$(UNITDIR)/$(UNIT)"

print-version:
	@echo $(VERSION)
