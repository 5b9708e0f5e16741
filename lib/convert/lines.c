#include "convert/lines.h"

#include "convert/line_draft.h"

int convert_lines(struct sources *sources, const struct part *previous, struct part_writer *writer,
		  UNUSED struct error *err)
{
	sources_want_debug(sources, NULL, writer);
	if (previous && !header_improves_on(&writer->header, previous->header))
		return 0;
	line_drafts_write(NULL, 0, writer);
	return 1;
}
