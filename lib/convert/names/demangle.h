/* Builds the parts of demangled names. */
#pragma once

#include "convert/files/host.h"

/* Writes the companion of a validated symbols or lines part. Meanwhile it takes over SIGPIPE, for
 * a timer that stops a name on which the demangler hangs. */
int convert_demangled(const struct convert_host *host, const struct part *parent, int fd,
		      struct symd_error *err);
