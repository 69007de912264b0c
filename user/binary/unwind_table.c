#include "binary/unwind_table.h"

#include "binary/cfi_rows.h"

#include <errno.h>

int unwind_table_compile(int fd, struct unwind_table *table, struct error *error)
{
    *table = (struct unwind_table){0};
    SCOPED(elf_file_close) struct elf_file *file = NULL;
    int result = elf_file_open(fd, &file, error);
    if (result < 0)
        return result;
    if (file->header.e_machine != EM_X86_64)
        return error_set(error, ENOEXEC, "an ELF file for another kind of machine");

    SCOPED(row_builder_free) struct row_builder *rows = row_builder_new(file);
    result = cfi_rows_add(file, EH_FRAME, rows, error);
    if (result == 0)
        result = cfi_rows_add(file, DEBUG_FRAME, rows, error);
    return result < 0 ? result : row_builder_finish(rows, table, error);
}

void unwind_table_release(struct unwind_table *table)
{
    free(table->words);
    *table = (struct unwind_table){0};
}
