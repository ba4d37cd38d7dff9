PREFIX ?= /usr/local
SBINDIR ?= $(PREFIX)/sbin
MANDIR ?= $(PREFIX)/share/man
BASHDIR ?= $(PREFIX)/share/bash-completion/completions
ZSHDIR ?= $(PREFIX)/share/zsh/site-functions
INSTALL ?= install

.PHONY: install uninstall print-version

install: $(BUILD)/bootshift
	$(INSTALL) -D -m 755 $< "$(DESTDIR)$(SBINDIR)/bootshift"
	$(INSTALL) -D -m 644 man/bootshift.8 "$(DESTDIR)$(MANDIR)/man8/bootshift.8"
	$(INSTALL) -D -m 644 completions/bootshift.bash "$(DESTDIR)$(BASHDIR)/bootshift"
	$(INSTALL) -D -m 644 completions/bootshift.zsh "$(DESTDIR)$(ZSHDIR)/_bootshift"

uninstall:
	$(RM) "$(DESTDIR)$(SBINDIR)/bootshift" "$(DESTDIR)$(MANDIR)/man8/bootshift.8" \
		"$(DESTDIR)$(BASHDIR)/bootshift" "$(DESTDIR)$(ZSHDIR)/_bootshift"

print-version:
	@echo $(VERSION)
