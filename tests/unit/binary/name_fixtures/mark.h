// Fixtures are never run. Their code holds marks, "MARK NAME LINE;", which tests find by reading
// the file, so the expected offset and line owe nothing to symbols or DWARF.
#pragma once

#define QUOTE(text) #text
#define MARK_AT(name, line) \
    __asm__ volatile("nop\n.ascii \"MARK " #name " " QUOTE(line) ";\"\n.balign 4")
#define MARK(name) MARK_AT(name, __LINE__)

#define INLINED static inline __attribute__((always_inline))
#define KEPT __attribute__((noinline, used))
