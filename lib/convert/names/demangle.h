/* Builds the parts of demangled and of short names. */
#pragma once

#include "convert/files/host.h"

/* Writes the companion `kind` of a validated symbols or lines part. Meanwhile it takes over
 * SIGPIPE, for a timer that stops a name on which a demangler hangs. */
int convert_demangled(const struct convert_host *host, const struct part *parent,
		      enum part_kind kind, int fd, struct symd_error *err);
