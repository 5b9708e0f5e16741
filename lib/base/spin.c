#include "base/spin.h"

#include "base/io.h"

#define SPIN_NS 50000
#define MAX_BACKOFF 256

bool spin_until(struct spinner *spinner, bool (*has_happened)(void *context), void *context)
{
	if (spinner->chances_to_skip) {
		spinner->chances_to_skip--;
		return false;
	}

	uint64_t end_ns = monotonic_ns() + SPIN_NS;
	bool happened;
	do
		happened = has_happened(context);
	while (!happened && monotonic_ns() < end_ns);

	spinner->backoff = happened ? 0 : MIN(2 * spinner->backoff + 1, MAX_BACKOFF);
	spinner->chances_to_skip = spinner->backoff;
	return happened;
}
