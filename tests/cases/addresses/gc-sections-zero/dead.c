#include "mark.h"
#define STEP                                                                                       \
	FILL(13);                                                                                  \
	*p += 1;
#define X8(s) s s s s s s s s
/* Many short line rows, so that they interleave with the live ones. */
void NAME(volatile int *p)
{
	FILL(0x1000);
	X8(X8(STEP))
	FILL(0x1000);
}
