#include "testing.h"

#include <sys/mman.h>

uint64_t random_next(uint64_t *state)
{
	uint64_t z = *state += 0x9e3779b97f4a7c15;
	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return z ^ z >> 31;
}

uint64_t random_below(uint64_t *state, uint64_t limit)
{
	return random_next(state) % limit;
}

int scratch_file(void)
{
	int fd = memfd_create("test", MFD_CLOEXEC);
	assert_true(fd >= 0);
	return fd;
}

struct mapped_file mapped_file_open(int fd)
{
	size_t size = (size_t)lseek(fd, 0, SEEK_END);
	void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE, fd, 0);
	assert_true(data != MAP_FAILED);
	return (struct mapped_file){data, size};
}

void mapped_file_clear(struct mapped_file *file)
{
	if (file->data)
		munmap(file->data, file->size);
	*file = (struct mapped_file){0};
}
