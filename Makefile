VERSION := 0.2.0
BUILD ?= build
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g

LIBRARIES := fdisk blkid mount smartcols uuid ext2fs e2p com_err libxxhash inih json-c zlib \
	libkmod libzstd liblzma liblz4 lzo2
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
# GCC 10 gives this warning for designated initializers too.
WARNINGS += $(if $(filter 10,$(shell $(CC) -dumpversion)),-Wno-missing-field-initializers)
ALL_CPPFLAGS := -Iinclude -Isrc -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -DBOOTSHIFT_VERSION='"$(VERSION)"' \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES))) $(CPPFLAGS)
ALL_CFLAGS := -std=c11 -pthread $(WARNINGS) $(if $(WERROR),-Werror) $(CFLAGS) \
	$(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all)
ALL_LIBS := -Wl,--as-needed $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -lbtrfsutil -lbz2 -laio -lm $(LDLIBS)

SOURCES := $(filter-out src/cli/main.c,$(sort $(wildcard src/*/*.c src/*/*/*.c)))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/embedded.o
EMBEDDED := $(sort $(wildcard boards/*.ini suites/*.ini data/*))
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/unit/support_*.c))
TEST_TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c))

.PHONY: all unit-tests test-tools print-cppflags clean
.DELETE_ON_ERROR:
.SECONDARY: $(UNIT_SUPPORT) $(UNIT_TESTS:=.o)

all: $(BUILD)/bootshift
unit-tests: $(UNIT_TESTS)
test-tools: $(TEST_TOOLS)

$(BUILD)/bootshift: $(BUILD)/src/cli/main.o $(BUILD)/libbootshift.a
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(ALL_LIBS)

$(BUILD)/libbootshift.a: $(OBJECTS)
	$(RM) $@
	$(AR) qcs $@ $^

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/embedded.c: scripts/embed $(EMBEDDED) $(wildcard boards suites data)
	@mkdir -p $(@D)
	scripts/embed $(EMBEDDED) >$@

$(BUILD)/embedded.o: $(BUILD)/embedded.c
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) -c -o $@ $<

$(BUILD)/tests/unit/test_%: $(BUILD)/tests/unit/test_%.o $(UNIT_SUPPORT) $(BUILD)/libbootshift.a
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(ALL_LIBS) -lcmocka

# The stand-ins for hardware are not under test, and their timing matters: no sanitizers.
$(BUILD)/tests/tools/%: tests/tools/%.c
	@mkdir -p $(@D)
	$(CC) -std=c11 -O2 -pthread -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 $(WARNINGS) $(if $(WERROR),-Werror) \
		-o $@ $< $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags --libs fuse3 sqlite3))

print-cppflags:
	@printf '%s\n' $(ALL_CPPFLAGS)

clean:
	$(RM) -r $(BUILD)

-include $(wildcard $(BUILD)/src/*/*.d $(BUILD)/src/*/*/*.d $(BUILD)/tests/unit/*.d)
-include $(wildcard mk/*.mk)
