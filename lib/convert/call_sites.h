/* The call-sites part, from what the builders of lines have kept of calls. */
#pragma once

#include "convert/builders/line_builder.h"
#include "convert/converter.h"

/* Writes its chunks. A lack of memory sticks in the job's writer. */
void call_sites_write(const struct line_builder *builders, size_t count,
		      const struct convert_job *job);
