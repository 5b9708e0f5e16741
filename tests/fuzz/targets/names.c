/* A linkage name, after a byte that chooses its language and its form. */
#include "convert/names/guard.h"
#include "convert/names/shorten.h"
#include "convert/names/source_name.h"
#include "fuzz.h"
#include "render/own_name.h"

static void demangle(void *request)
{
	SCOPED(buffer) out = {0};
	bool is_read = source_name_append(request, &out);
	assert(is_read == (out.size > 0));
	assert(strlen(buffer_text(&out)) == out.size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size == 0)
		return 0;
	AUTO_FREE char *name = strndup((const char *)data + 1, size - 1);
	struct name_request request = {
		.name = name,
		.language = (data[0] & 7) % LANGUAGE_COUNT,
		.is_short = data[0] & 8,
		.is_qualifier = data[0] & 16,
	};
	guard_run(1, demangle, &request, NULL);

	/* A sanitizer cannot see the bounds of the guard's memory, but does see these. */
	AUTO_FREE char *out = malloc(strlen(name) + 1);
	for (enum name_syntax syntax = SYNTAX_PLAIN; syntax <= SYNTAX_RUST; syntax++)
		shorten_name(name, syntax, out);
	assert(own_name(name).size <= strlen(name));
	return 0;
}
