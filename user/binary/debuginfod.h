// Debug files from the servers in DEBUGINFOD_URLS, through the program debuginfod-find.
#pragma once

#include "base/error.h"
#include "binary/build_id.h"

#define DEBUGINFOD_TIMEOUT_S 5

// Returns a descriptor for what a server says is that build's debug file, or a negative errno.
// Does nothing unless the variable is set. Sets `warning` only if the user can mend the failure.
int debuginfod_fetch(const struct build_id *id, struct error *warning);
