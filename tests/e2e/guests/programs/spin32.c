// A 32-bit program that needs no C library.
void spin(void);

void spin(void)
{
    for (;;)
        __asm__ volatile("");
}
