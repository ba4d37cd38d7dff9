# For scripts/fuzz, which gives the compiler and its flags.
$(BUILD)/fuzz_parsers: tests/fuzz/fuzz_parsers.c $(BUILD)/libbootshift.a
	$(CC) $(ALL_CPPFLAGS) $(ALL_CFLAGS) $(LDFLAGS) -o $@ $^ $(ALL_LIBS)
