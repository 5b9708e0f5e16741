#include "convert/unwind/gaps.h"

bool list_all_code(const struct image *binary, span_array *ret)
{
	if (!image_list_code(binary, ret))
		return false;
	if (ret->count)
		return true;

	AUTO_FREE span_array segments = {0};
	ARRAY_FOREACH(segment, &binary->segments) {
		struct span span = {.start = segment->p_vaddr,
				    .end = add_saturating(segment->p_vaddr, segment->p_filesz)};
		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X &&
		    !array_push(&segments, span))
			return false;
	}
	return spans_flatten(&segments, ret);
}

bool list_code_gaps(const struct image *binary, const span_array *covered, span_array *ret)
{
	AUTO_FREE span_array code = {0};
	if (!list_all_code(binary, &code))
		return false;

	size_t next = 0;
	ARRAY_FOREACH(span, &code) {
		uint64_t end = span->start + code_between(binary, span->start, span->end).size;
		for (uint64_t at = span->start; at < end;) {
			while (next < covered->count && covered->items[next].end <= at)
				next++;
			struct span cover = next < covered->count
						    ? covered->items[next]
						    : (struct span){.start = end, .end = end};
			struct span gap = {.start = at, .end = MIN(cover.start, end)};
			if (gap.start < gap.end && !array_push(ret, gap))
				return false;
			at = cover.end;
		}
	}
	return true;
}

struct bytes code_between(const struct image *binary, uint64_t start, uint64_t end)
{
	struct bytes loaded = image_loaded_at(binary, start);
	return bytes_of(loaded.data, MIN(loaded.size, end - start));
}
