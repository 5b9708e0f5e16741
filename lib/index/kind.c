#include "index/kind.h"

#include "index/demangled.h"
#include "index/lines.h"
#include "index/symbols.h"
#include "index/unwind.h"

const struct part_type part_types[PART_KIND_COUNT] = {
	[PART_SYMBOLS] =
		{
			.name = "symbols",
			.parent = PART_SYMBOLS,
			.open = symbols_part_open,
			.validate = symbols_part_validate,
			.record_count = symbols_part_record_count,
		},
	[PART_LINES] =
		{
			.name = "lines",
			.parent = PART_LINES,
			.open = lines_part_open,
			.validate = lines_part_validate,
			.record_count = lines_part_record_count,
		},
	[PART_UNWIND] =
		{
			.name = "unwind",
			.parent = PART_UNWIND,
			.open = unwind_part_open,
			.validate = unwind_part_validate,
			.record_count = unwind_part_record_count,
		},
	[PART_DEMANGLED_SYMBOLS] =
		{
			.name = "demangled-symbols",
			.parent = PART_SYMBOLS,
			.open = demangled_part_open,
			.validate = demangled_part_validate,
			.record_count = demangled_part_record_count,
		},
	[PART_DEMANGLED_LINES] =
		{
			.name = "demangled-lines",
			.parent = PART_LINES,
			.open = demangled_part_open,
			.validate = demangled_part_validate,
			.record_count = demangled_part_record_count,
		},
};

enum part_kind part_kind_named(const char *name)
{
	enum part_kind kind = 0;
	while (kind < PART_KIND_COUNT && strcmp(name, part_kind_name(kind)) != 0)
		kind++;
	return kind;
}

enum part_kind part_kind_companion(enum part_kind parent)
{
	enum part_kind kind = 0;
	while (kind < PART_KIND_COUNT && (kind == parent || part_kind_parent(kind) != parent))
		kind++;
	return kind;
}
