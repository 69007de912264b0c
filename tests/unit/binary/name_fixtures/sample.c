#include "mark.h"

// No system header, so that this compiles for any architecture.
int getpid(void);
int getppid(void);

// Each call of an inlined function is on the line after its caller's mark.
INLINED void inner(void)
{
    MARK(inner);
}

INLINED void middle(void)
{
    MARK(middle);
    inner();
}

void outer(void);
KEPT void outer(void)
{
    MARK(outer);
    middle();
}

KEPT static void private_work(void)
{
    MARK(private_work);
}

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*): as in glibc
void __libc_fetch(int rare);
KEPT void __libc_fetch(int rare)
{
    MARK(fetch);
    if (rare)
        private_work();
}
// NOLINTEND(*-reserved-identifier,cert-dcl*)
void fetch(int rare) __attribute__((weak, alias("__libc_fetch")));
void fetch64(int rare) __attribute__((weak, alias("__libc_fetch")));
static void get(int rare) __attribute__((used, alias("__libc_fetch")));

KEPT static void fetch_rarely(void) __asm__("__libc_fetch.cold");
static void fetch_rarely(void)
{
    MARK(fetch_cold);
}

// No unwind data: a function with a size, code that is in no function, and one without a size.
__asm__(".pushsection .text\n"
        ".globl sized\n.type sized, %function\n"
        "sized: nop\nlabel: .ascii \"MARK sized 0;\"\n.balign 4\n.size sized, . - sized\n"
        ".ascii \"MARK gap 0;\"\n.balign 4\n"
        ".globl unsized\nunsized: nop\n.ascii \"MARK unsized 0;\"\n.balign 4\n"
        ".popsection");

#ifdef WITH_UNUSED_CODE
// The linker drops this, and leaves its DWARF at address 0, across the real code.
#define TWICE(code) code code
#define TIMES_16(code) TWICE(TWICE(TWICE(TWICE(code))))
void unused(void);
void unused(void)
{
    TIMES_16(TIMES_16(__asm__ volatile("nop\n.fill 64, 1, 0");))
}
#endif

int main(int count, __attribute__((unused)) char **arguments)
{
    outer();
    fetch(count);
    return getpid() + getppid();
}
