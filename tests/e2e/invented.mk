# A program that writes made-up profiles through bpfprof's own formats.

INVENTED := $(BUILD)/invented

$(INVENTED): tests/e2e/invented.c tests/unit/profiles.c $(filter-out %/main.o,$(USER_OBJECTS))
	$(CC) $(USER_FLAGS) $(CFLAGS) -o $@ $^ $(USER_LIBS) -lcmocka
