# Programs that call one of the library's operations by itself, for the shell tests and the benchmarks.
DRIVERS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/drivers/*.c))
.SECONDARY: $(DRIVERS:=.o)
test-tools: $(DRIVERS)

$(DRIVERS): %: %.o $(BUILD)/libbootshift.a
	$(CC) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(ALL_LIBS)

-include $(wildcard $(BUILD)/tests/drivers/*.d)
