#include "frame.h"
#include <fcntl.h>
#include <sys/mman.h>

/* make.sh gives the real ones. */
#ifndef ENTRY
#define OFFSET 0
#define SIZE 0
#define ENTRY 0
#endif

FRAME void leaf(void)
{
	PAD(3);
	FAULT();
}

FRAME void outer(void (*run)(void (*)(void)))
{
	PAD(4);
	run(leaf);
}

/* Maps the library's segments out of the archive, as a loader does. */
int main(void)
{
	char *base = mmap(0, SIZE, PROT_READ, MAP_PRIVATE, open("bundle.zip", O_RDONLY), OFFSET);

	if (base == MAP_FAILED || mprotect(base + (ENTRY & -4096), 4096, PROT_READ | PROT_EXEC))
		return 1;
	outer((void (*)(void (*)(void)))(base + ENTRY));
	return 0;
}
