/* A round trip over a socket takes 4 µs with this, and 51 µs with a blocking read(). */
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

	/* What has happened at once or too late may be the work of a peer that took our core. */
	if (has_happened(context))
		return true;
	uint64_t end_ns = monotonic_ns() + SPIN_NS;
	bool happened, in_time;
	do {
		happened = has_happened(context);
		in_time = monotonic_ns() < end_ns;
	} while (!happened && in_time);

	spinner->backoff =
		in_time ? spinner->backoff / 2 : MIN(2 * spinner->backoff + 1, MAX_BACKOFF);
	spinner->chances_to_skip = in_time ? 0 : spinner->backoff;
	return happened;
}
