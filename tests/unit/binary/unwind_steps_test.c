// Single-steps real programs. At every instruction, the stack that the tables give must be the
// calls that were seen to be made and have not returned.
#include "base/array.h"
#include "collect/address_mask.h"
#include "tests/unit/binary/unwind_support.h"
#include "tests/unit/test.h"

#ifdef __x86_64__
#include "tests/unit/binary/stepping_x86_64.h"
#else
#include "tests/unit/binary/stepping_arm64.h"
#endif

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

#define MAX_FRAMES 64
#define MAX_STEPS_BETWEEN_CALLS 300

struct mapping {
    uint64_t start, end, offset;
    struct unwind_table table;
};

struct tracee {
    pid_t pid;
    int memory;
    struct mapping *mappings;
    struct call *calls;
    uint64_t registers[UNWIND_IP + 1];
    unsigned steps_since_call; // or since a return
    unsigned steps, incomplete, wrong;
    unsigned kinds_used; // a bit for each enum rule_kind
};

static struct unwind_table table_of_vdso(const struct tracee *tracee, const struct mapping *vdso)
{
    size_t size = vdso->end - vdso->start;
    SCOPED(free) void *image = xcalloc(size, 1);
    assert_int_equal(pread(tracee->memory, image, size, (off_t)vdso->start), size);
    SCOPED(close) int fd = file_of_bytes(image, size);
    struct unwind_table table;
    struct error error;
    assert_int_equal(unwind_table_compile(fd, &table, &error), 0);
    return table;
}

static void read_mappings(struct tracee *tracee)
{
    SCOPED(free) char *path = xasprintf("/proc/%d/maps", tracee->pid);
    SCOPED(fclose) FILE *maps = fopen(path, "re");
    for (char line[4096]; fgets(line, sizeof(line), maps);) {
        char *rest, *file = strchr(line, '/');
        struct mapping mapping = {.start = strtoull(line, &rest, 16)};
        mapping.end = strtoull(rest + 1, &rest, 16);
        mapping.offset = strtoull(rest + strlen(" r-xp"), NULL, 16);
        line[strcspn(line, "\n")] = '\0';
        if (rest[3] != 'x' || (!file && !strstr(line, "[vdso]")))
            continue;
        mapping.table = file ? table_of_file(file) : table_of_vdso(tracee, &mapping);
        arrput(tracee->mappings, mapping);
    }
}

static void read_registers(struct tracee *tracee)
{
    struct user_regs_struct r;
    struct iovec place = {&r, sizeof r};
    assert_int_equal(ptrace(PTRACE_GETREGSET, tracee->pid, NT_PRSTATUS, &place), 0);
    number_registers(&r, tracee->registers);
}

static struct unwind_rule rule_at(const struct tracee *tracee, uint64_t address)
{
    array_foreach (mapping, tracee->mappings)
        if (address >= mapping->start && address < mapping->end)
            return table_rule_at(&mapping->table, address - mapping->start + mapping->offset);
    return (struct unwind_rule){.kind = RULE_NONE};
}

static uint64_t restore(const struct tracee *tracee, const uint64_t *registers, uint64_t cfa,
                        struct saved_register saved, unsigned number)
{
    switch (saved.how) {
    case SAVED_UNCHANGED:
        return registers[number];
    case SAVED_AT_CFA:
        return read_word(tracee->memory, cfa + saved.value);
    case SAVED_AT_FP:
        return read_word(tracee->memory, registers[UNWIND_FP] + saved.value);
    case SAVED_AT_SP:
        return read_word(tracee->memory, registers[UNWIND_SP] + saved.value);
    case SAVED_IN_REGISTER:
        return registers[saved.value];
    default:
        return 0;
    }
}

static void go_to_caller(const struct tracee *tracee, struct unwind_rule rule, uint64_t *registers)
{
    uint64_t cfa = registers[rule.cfa_register] + rule.cfa_offset;
    if (rule.cfa_index_register != UNWIND_NO_REGISTER)
        cfa += 8 * registers[rule.cfa_index_register];
    if (rule.cfa_indirect)
        cfa = read_word(tracee->memory, cfa) + rule.cfa_addend;
    if (rule.kind == RULE_PLT && (int)(registers[UNWIND_IP] & 15) >= rule.cfa_addend)
        cfa += 8;
    uint64_t caller[UNWIND_IP + 1] = {
        [UNWIND_SP] = cfa,
        [UNWIND_IP] =
            restore(tracee, registers, cfa, rule.return_address, UNWIND_IP) & code_address_mask(),
        [UNWIND_FP] = restore(tracee, registers, cfa, rule.fp, UNWIND_FP),
        [UNWIND_BX] = restore(tracee, registers, cfa, rule.bx, UNWIND_BX),
    };
    memcpy(registers, caller, sizeof(caller));
}

static void check_stack(struct tracee *tracee)
{
    uint64_t registers[UNWIND_IP + 1];
    memcpy(registers, tracee->registers, sizeof(registers));
    struct unwind_rule rule = rule_at(tracee, registers[UNWIND_IP]);
    size_t calls_left = arrlenu(tracee->calls);
    tracee->steps++;
    for (int depth = 0; rule.kind != RULE_ROOT; depth++) {
        if (rule.kind == RULE_NONE || rule.kind == RULE_UNSUPPORTED || depth == MAX_FRAMES) {
            print_message("incomplete at %lx, frame %d\n", tracee->registers[UNWIND_IP], depth);
            tracee->incomplete++;
            return;
        }
        tracee->kinds_used |= 1U << rule.kind;
        go_to_caller(tracee, rule, registers);
        if (calls_left > 0 && tracee->calls[--calls_left].return_address != registers[UNWIND_IP]) {
            print_message("wrong at %lx, frame %d\n", tracee->registers[UNWIND_IP], depth);
            tracee->wrong++;
            return;
        }
        rule = rule_at(tracee, registers[UNWIND_IP] - (rule.kind != RULE_SIGNAL));
    }
}

// `before` is where the last step began.
static void follow_calls(struct tracee *tracee, struct call before, bool entered_handler)
{
    uint64_t ip = tracee->registers[UNWIND_IP], sp = tracee->registers[UNWIND_SP];
    struct call top = newest_call(tracee->memory, tracee->registers);
    bool called = step_was_call(tracee->memory, tracee->registers, before);
    if (entered_handler)
        arrput(tracee->calls, before);
    if (entered_handler || called) {
        arrput(tracee->calls, top);
        return;
    }
    for (size_t i = arrlenu(tracee->calls); i-- > 0;)
        if (tracee->calls[i].return_address == ip && tracee->calls[i].caller_sp == sp)
            arrsetlen(tracee->calls, i);
}

static int resume(const struct tracee *tracee, enum __ptrace_request how, long signal)
{
    int status;
    assert_int_equal(ptrace(how, tracee->pid, NULL, signal), 0);
    assert_int_equal(waitpid(tracee->pid, &status, 0), tracee->pid);
    assert_true(WIFSTOPPED(status));
    return WSTOPSIG(status);
}

static void start(struct tracee *tracee, const char *name)
{
    SCOPED(free) char *path = stepped_program_path(name);
    tracee->pid = fork();
    if (tracee->pid == 0) {
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
        execle(path, path, NULL, (char *[]){"GODEBUG=asyncpreemptoff=1", NULL});
        _exit(127);
    }
    assert_int_equal(waitpid(tracee->pid, NULL, 0), tracee->pid);
    assert_int_equal(ptrace(PTRACE_SETOPTIONS, tracee->pid, NULL, PTRACE_O_EXITKILL), 0);
    assert_int_equal(resume(tracee, PTRACE_CONT, 0), SIGSTOP);
    SCOPED(free) char *memory = xasprintf("/proc/%d/mem", tracee->pid);
    tracee->memory = open(memory, O_RDONLY | O_CLOEXEC);
    read_mappings(tracee);
    read_registers(tracee);
}

// One instruction, or the rest of a function that seems to be stuck. Returns the signal.
static int advance(struct tracee *tracee, int signal)
{
    if (signal || ++tracee->steps_since_call < MAX_STEPS_BETWEEN_CALLS || !arrlen(tracee->calls) ||
        !set_breakpoint(tracee->pid, arrlast(tracee->calls).return_address))
        return resume(tracee, PTRACE_SINGLESTEP, signal);
    signal = resume(tracee, PTRACE_CONT, 0);
    assert_true(set_breakpoint(tracee->pid, 0));
    return signal;
}

static struct tracee step_through(const char *name)
{
    struct tracee tracee = {0};
    start(&tracee, name);
    for (int signal = 0; signal != SIGSTOP;) {
        struct call before = {tracee.registers[UNWIND_IP], tracee.registers[UNWIND_SP]};
        bool delivers = signal == SIGUSR1;
        signal = advance(&tracee, delivers ? signal : 0);
        read_registers(&tracee);
        size_t depth = arrlenu(tracee.calls);
        follow_calls(&tracee, before, delivers);
        if (arrlenu(tracee.calls) != depth)
            tracee.steps_since_call = 0;
        check_stack(&tracee);
    }
    kill(tracee.pid, SIGKILL);
    waitpid(tracee.pid, NULL, 0);
    close(tracee.memory);
    array_foreach (mapping, tracee.mappings)
        unwind_table_release(&mapping->table);
    arrfree(tracee.mappings);
    arrfree(tracee.calls);

    print_message("%s: %u steps, %u incomplete\n", name, tracee.steps, tracee.incomplete);
    assert_true(tracee.steps > 1000);
    assert_true(tracee.kinds_used & (1U << RULE_SIGNAL));
    assert_int_equal(tracee.wrong, 0);
    return tracee;
}

static void c_stacks_are_whole_at_every_instruction(void **state)
{
    struct tracee tracee = step_through(*state);
    assert_int_equal(tracee.incomplete, 0);
    assert_true(tracee.kinds_used & (1U << RULE_CLONE));
}

// The scheduler may preempt the goroutine, and its jump back has no rule.
__attribute__((unused)) static void go_stacks_are_right_at_every_instruction(void **state)
{
    struct tracee tracee = step_through(*state);
    assert_true(tracee.incomplete < tracee.steps / 20);
}

#define PROGRAM(test, program)                                             \
    {                                                                      \
        .name = (program), .test_func = (test), .initial_state = (program) \
    }
#define C_PROGRAM(program) PROGRAM(c_stacks_are_whole_at_every_instruction, program)
#define GO_PROGRAM(program) PROGRAM(go_stacks_are_right_at_every_instruction, program)

int main(void)
{
    const struct CMUnitTest tests[] = {
        STEPPED_PROGRAMS,
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
