#include "libsymd/modules/inode.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "base/io.h"

/* Devices are not compared: overlay file systems and btrfs show perf and stat() different ones.
 * The time is that of modification, since a new link moves that of change. */
bool mapped_file_has_inode(const struct symd_mapped_file *file, int fd)
{
	struct stat st;
	long generation = 0;
	if (fstat(fd, &st) < 0 || (file->inode && st.st_ino != file->inode))
		return false;
	if (file->inode_generation && ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 &&
	    (uint32_t)generation != (uint32_t)file->inode_generation)
		return false;
	return !file->recorded_unix_ns || timespec_ns(st.st_mtim) <= file->recorded_unix_ns;
}
