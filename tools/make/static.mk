# `make static` builds build/static/bpfprof, which needs no library where it runs.

STATIC_LIBS = $(shell pkg-config --static --libs $(PACKAGES)) \
              $(filter-out $(shell pkg-config --libs $(PACKAGES)),$(USER_LIBS))

.PHONY: static
static: $(BUILD)/static/bpfprof

$(BUILD)/static/bpfprof: $(USER_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) -static -Wl,--gc-sections -o $@ $^ \
	    -Wl,--start-group $(STATIC_LIBS) -Wl,--end-group
