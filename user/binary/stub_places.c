#include "binary/stub_places.h"

static size_t count_needed_libraries(const struct elf_file *file)
{
    const Elf64_Phdr *dynamic = elf_file_segment(file, PT_DYNAMIC);
    SCOPED(elf_bytes_release) struct elf_bytes bytes = {0};
    if (!dynamic || !elf_file_load_at(file, dynamic->p_vaddr, dynamic->p_filesz, &bytes))
        return 0;
    const Elf64_Dyn *entries = (const Elf64_Dyn *)bytes.data;
    size_t count = 0;
    for (size_t i = 0; i < bytes.size / sizeof(*entries) && entries[i].d_tag != DT_NULL; i++)
        count += entries[i].d_tag == DT_NEEDED;
    return count;
}

bool may_hold_c_library(const struct elf_file *file)
{
    return count_needed_libraries(file) <= 1;
}
