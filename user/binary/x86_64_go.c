// Go's table gives the depth of the stack at every instruction, but not where %rbp is saved,
// which is read from the prologue, nor what the runtime's assembly does to switch stacks.
#include "binary/gopclntab.h"
#include "binary/x86_64_rows.h"

#include <sys/param.h>

#define MAX_DEPTH (1 << 30)
#define ADD_TO_SP_BYTES 4 // add $BYTE,%rsp

enum treatment {
    ORDINARY,
    INTERRUPTS_CALLER, // a signal handler made it look as if it had been called
    RETURNS_FROM_SIGNAL,
    STARTS_STACK,
    VISITS_SYSTEM_STACK, // and its frame pointer leads back
    LEAVES_GOROUTINE,    // likewise if it has one; else the system stack stands alone
    UNFOLLOWABLE,
};

struct special_function {
    const char *name;
    uint8_t needed_flags; // which tell it from a wrapper of the same name
    enum treatment treatment;
};

static const struct special_function special_functions[] = {
    {"runtime.asyncPreempt", GO_ASSEMBLY, INTERRUPTS_CALLER},
    {"runtime.sigpanic", 0, INTERRUPTS_CALLER},
    {"runtime.sigtramp", GO_ASSEMBLY, ORDINARY}, // marked as a top frame, but the kernel calls it
    {"runtime.sigreturn", GO_ASSEMBLY, RETURNS_FROM_SIGNAL},
    {"runtime.sigreturn__sigaction", GO_ASSEMBLY, RETURNS_FROM_SIGNAL},
    // After these the goroutine may be moved, or be running on another thread.
    {"runtime.mcall", GO_WRITES_SP, STARTS_STACK},
    {"runtime.morestack", GO_WRITES_SP, STARTS_STACK},
    {"runtime.systemstack", GO_WRITES_SP, LEAVES_GOROUTINE},
    {"runtime.asmcgocall", GO_WRITES_SP, VISITS_SYSTEM_STACK},
    {"runtime.nanotime1", GO_WRITES_SP, VISITS_SYSTEM_STACK},
    {"runtime.walltime", GO_WRITES_SP, VISITS_SYSTEM_STACK},
    {"runtime.vgetrandom1", GO_WRITES_SP, VISITS_SYSTEM_STACK},
    {"runtime.callCgoMmap", GO_WRITES_SP, VISITS_SYSTEM_STACK},
    {"runtime.callCgoMunmap", GO_WRITES_SP, VISITS_SYSTEM_STACK},
    {"runtime.callCgoSigaction", GO_WRITES_SP, VISITS_SYSTEM_STACK},
    {"time.now", GO_WRITES_SP, VISITS_SYSTEM_STACK},
};

static enum treatment treatment_of(const struct go_function *function)
{
    for (size_t i = 0; i < COUNT_OF(special_functions); i++) {
        const struct special_function *special = &special_functions[i];
        if ((function->flags & special->needed_flags) == special->needed_flags &&
            strcmp(function->name, special->name) == 0)
            return special->treatment;
    }
    if (function->flags & GO_TOP_FRAME)
        return STARTS_STACK;
    return function->flags & GO_WRITES_SP ? UNFOLLOWABLE : ORDINARY;
}

// Both are 0 in a function that keeps no frame pointer.
struct prologue {
    uint64_t fp_saved; // the address from which the caller's is on the stack
    uint64_t fp_set;
};

// `opcode` with %rbp and OFFSET(%rsp) for operands.
static bool accept_fp_and_slot(struct cursor *code, uint8_t opcode, int32_t offset)
{
    if (!cursor_accept(code, 0x48) || !cursor_accept(code, opcode))
        return false;
    uint8_t form = cursor_u8(code);
    if (!cursor_accept(code, 0x24))
        return false;
    return (form == 0x2c && offset == 0) || (form == 0x6c && cursor_signed(code, 1) == offset) ||
           (form == 0xac && cursor_signed(code, 4) == offset);
}

// From Go 1.21: push %rbp; mov %rsp,%rbp
// Before:       sub $N,%rsp; mov %rbp,N-8(%rsp); lea N-8(%rsp),%rbp
static struct prologue read_prologue(const struct elf_file *file, struct go_values depths)
{
    struct prologue prologue = {0};
    uint8_t bytes[1 + 2 * 8];
    // The first stretch is the check for room on the stack.
    for (int stretch = 0; stretch < 2; stretch++)
        if (!go_values_next(&depths))
            return prologue;
    if (depths.value <= 0 || !elf_file_read_at(file, depths.start - 1, bytes, sizeof(bytes)))
        return prologue;
    if (depths.value == X86_64_WORD && memcmp(bytes, "\x55\x48\x89\xe5", 4) == 0)
        return (struct prologue){depths.start, depths.start + 3};

    struct cursor code = cursor_at(bytes, sizeof(bytes), 1);
    uint64_t end = depths.start - 1 + sizeof(bytes);
    if (!accept_fp_and_slot(&code, 0x89, depths.value - X86_64_WORD))
        return prologue;
    uint64_t saved = end - code.left;
    if (accept_fp_and_slot(&code, 0x8d, depths.value - X86_64_WORD))
        prologue = (struct prologue){saved, end - code.left};
    return prologue;
}

static void add_stretch(struct row_builder *rows, const struct go_values *depths,
                        struct prologue prologue, enum treatment treatment)
{
    struct unwind_rule rule = x86_64_rule_at_depth(depths->value);
    rule.bx.how = SAVED_LOST; // Go preserves no registers
    if (treatment == INTERRUPTS_CALLER)
        rule.kind = RULE_SIGNAL;
    if (depths->value == 0 || !prologue.fp_saved) {
        if (depths->value > 0)
            rule.fp.how = SAVED_LOST;
        row_builder_add(rows, depths->start, depths->end, rule);
        return;
    }

    uint64_t start = MIN(MAX(depths->start, prologue.fp_saved), depths->end);
    row_builder_add(rows, depths->start, start, rule);
    rule.fp = x86_64_frame_pointer_rule().fp;
    // An epilogue may restore %rbp one instruction before it releases the frame.
    uint64_t switched = MAX(start, prologue.fp_set), released = depths->end - ADD_TO_SP_BYTES;
    if (treatment == VISITS_SYSTEM_STACK && switched < released) {
        row_builder_add(rows, start, switched, rule);
        row_builder_add(rows, switched, released, x86_64_frame_pointer_rule());
        start = released;
    }
    row_builder_add(rows, start, depths->end, rule);
}

static void add_function(const struct elf_file *file, const struct go_function *function,
                         struct go_values depths, struct row_builder *rows)
{
    enum treatment treatment = treatment_of(function);
    struct prologue prologue = read_prologue(file, depths);
    if (treatment == LEAVES_GOROUTINE)
        treatment = prologue.fp_set ? VISITS_SYSTEM_STACK : STARTS_STACK;
    if (treatment == VISITS_SYSTEM_STACK && !prologue.fp_set)
        treatment = UNFOLLOWABLE;

    if (treatment == RETURNS_FROM_SIGNAL) {
        // A handler returns to the first byte, and return addresses are looked up one byte early.
        row_builder_add(rows, function->start - 1, function->end, x86_64_signal_return_rule());
    } else if (treatment == STARTS_STACK || treatment == UNFOLLOWABLE) {
        row_builder_add(rows, function->start, function->end,
                        rule_of_kind(treatment == STARTS_STACK ? RULE_ROOT : RULE_UNSUPPORTED));
    } else {
        while (go_values_next(&depths) && depths.end <= function->end && depths.value >= 0 &&
               depths.value < MAX_DEPTH)
            add_stretch(rows, &depths, prologue, treatment);
    }
}

void x86_64_add_go_rows(const struct elf_file *file, struct row_builder *rows)
{
    SCOPED(gopclntab_free) struct gopclntab *table = gopclntab_read(file);
    uint32_t count = table ? gopclntab_function_count(table) : 0;
    uint64_t reached = 0;
    for (uint32_t i = 0; i < count && !row_builder_is_full(rows); i++) {
        struct go_function function;
        // C functions that Go's own linker took in are listed too, with no depths.
        if (!gopclntab_function(table, i, &function) || function.start < reached ||
            !function.sp_table)
            continue;
        reached = function.end;
        add_function(file, &function, gopclntab_stack_depths(table, &function), rows);
    }
    row_builder_commit(rows);
}
