#include "binary/unwind_table.h"

#include "binary/cfi_rows.h"
#include "binary/x86_64_rows.h"

#include <errno.h>

#ifdef __x86_64__
#define THIS_MACHINE EM_X86_64
#else
#define THIS_MACHINE EM_AARCH64
#endif

// In order of trust. Go's own .debug_frame knows nothing of its switches between stacks.
static int add_rows(const struct elf_file *file, struct row_builder *rows, struct error *error)
{
    bool is_x86_64 = file->header.e_machine == EM_X86_64;
    if (is_x86_64)
        x86_64_add_go_rows(file, rows);
    int result = cfi_rows_add(file, EH_FRAME, rows, error);
    if (result == 0)
        result = cfi_rows_add(file, DEBUG_FRAME, rows, error);
    if (result == 0 && is_x86_64 && !row_builder_is_full(rows)) {
        x86_64_add_stub_rows(file, rows);
        x86_64_add_inferred_rows(file, rows);
    }
    return result;
}

int unwind_table_compile(int fd, struct unwind_table *table, struct error *error)
{
    *table = (struct unwind_table){0};
    SCOPED(elf_file_close) struct elf_file *file = NULL;
    int result = elf_file_open(fd, &file, error);
    if (result < 0)
        return result;
    if (file->header.e_machine != THIS_MACHINE)
        return error_set(error, ENOEXEC, "an ELF file for another kind of machine");

    SCOPED(row_builder_free) struct row_builder *rows = row_builder_new(file);
    result = add_rows(file, rows, error);
    return result < 0 ? result : row_builder_finish(rows, table, error);
}

void unwind_table_release(struct unwind_table *table)
{
    free(table->words);
    *table = (struct unwind_table){0};
}
