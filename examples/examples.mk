# `make demo` installs what the build needs, builds, and profiles an example.

$(BUILD)/examples/%: examples/%.c
	@mkdir -p $(@D)
	$(CC) $(WARNINGS) -O2 -g -fno-optimize-sibling-calls -pthread -o $@ $<

.PHONY: demo examples
examples: $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))

demo:
	tools/setup build
	$(PARALLEL_MAKE) --silent all examples
	$(BUILD)/bpfprof wall -- $(BUILD)/examples/orders
