// Where hand-written code is to be looked for, on any architecture.
#pragma once

#include "binary/row_builder.h"

// A C library or a static program. Other files need not be searched for trampolines.
bool may_hold_c_library(const struct elf_file *file);
