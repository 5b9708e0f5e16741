#include "mark.h"
#include <unistd.h>

int main(void)
{
	/* Both called and address-taken, which moves its stub to .plt.got. */
	uid_t (*volatile taken)(void) = getuid;
	MARK(1);
	return getpid() + getppid() + getuid() + taken() == 0;
}
