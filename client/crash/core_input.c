#include "crash/core_input.h"

#include <fcntl.h>
#include <isa-l/igzip_lib.h>
#include <zstd.h>

#include "base/buffer.h"
#include "base/io.h"
#include "elf/header.h"

#define PIECE_SIZE (128 * KIB)
#define PAGE_BYTES 4096
#define MAGIC_SIZE 4
#define GZIP_MAGIC "\037\213"
#define MINIDUMP_MAGIC "MDMP"
/* A minidump does not say how long it is. */
#define MAX_MINIDUMP_SIZE ((uint64_t)4096 * MIB)

struct core_copy {
	int from;
	int to;
	uint64_t size;
	uint64_t end;       /* of the core, as far as what has been copied tells */
	ZSTD_DStream *zstd; /* these two are NULL for plain input */
	struct inflate_state *gzip;
	bool done;
	uint8_t input[PIECE_SIZE];
	uint8_t output[PIECE_SIZE];
};

static void core_copy_clear(struct core_copy *copy)
{
	close_owned(&copy->to);
	ZSTD_freeDStream(copy->zstd);
	free(copy->gzip);
}

/* Fills the input unless it ends. Returns how many bytes that took. */
static ssize_t read_piece(struct core_copy *copy, struct symd_error *err)
{
	size_t size = 0;
	for (ssize_t got = 1; got && size < PIECE_SIZE; size += (size_t)got)
		if ((got = TEMP_FAILURE_RETRY(
			     read(copy->from, copy->input + size, PIECE_SIZE - size))) < 0)
			return fail_errno(err, "cannot read it");
	return (ssize_t)size;
}

static bool page_is_zero(const uint8_t *page, size_t left)
{
	return page[0] == 0 && memcmp(page, page + 1, MIN(left, PAGE_BYTES) - 1) == 0;
}

static bool starts_as(int fd, const char magic[MAGIC_SIZE])
{
	char found[MAGIC_SIZE];
	return pread(fd, found, MAGIC_SIZE, 0) == MAGIC_SIZE &&
	       memcmp(found, magic, MAGIC_SIZE) == 0;
}

/* There is no use in copying what follows the core, or the rest of something else. */
static int find_end(struct core_copy *copy, struct symd_error *err)
{
	if (ftruncate(copy->to, (off_t)copy->size) < 0)
		return fail_errno(err, "cannot keep a copy of it");
	if (starts_as(copy->to, MINIDUMP_MAGIC)) {
		copy->end = MAX_MINIDUMP_SIZE + 1;
		if (copy->size < copy->end)
			return 0;
		return fail(err, E2BIG,
			    "a minidump from a pipe or an archive may have 4 GiB at most");
	}
	struct elf_file elf;
	int r = elf_read_header(memory_of_file(&copy->to), 0, &elf);
	if (r == 0 && elf.header.e_type == ET_CORE)
		copy->end = elf_extent(&elf);
	copy->done = r != -ENODATA && copy->size >= copy->end;
	return 0;
}

/* Most of a core is zeros, which become holes. */
static int append(struct core_copy *copy, const uint8_t *data, size_t size, struct symd_error *err)
{
	for (size_t start = 0, end; start < size; start = end + PAGE_BYTES) {
		for (end = start; end < size && !page_is_zero(data + end, size - end);)
			end = MIN(end + PAGE_BYTES, size);
		if (end > start && (lseek(copy->to, (off_t)(copy->size + start), SEEK_SET) < 0 ||
				    write_all(copy->to, data + start, end - start) < 0))
			return fail_errno(err, "cannot keep a copy of it; try another TMPDIR");
	}
	copy->size += size;
	return copy->size < copy->end ? 0 : find_end(copy, err);
}

static int inflate_zstd(struct core_copy *copy, size_t size, struct symd_error *err)
{
	ZSTD_inBuffer in = {copy->input, size, 0};
	ZSTD_outBuffer out = {copy->output, PIECE_SIZE, 0};
	int r = 0;
	while (r == 0 && !copy->done && (in.pos < in.size || out.pos == out.size)) {
		out.pos = 0;
		size_t result = ZSTD_decompressStream(copy->zstd, &out, &in);
		if (ZSTD_isError(result) && copy->size == 0)
			return fail(err, EBADMSG, "its zstd data is damaged: %s",
				    ZSTD_getErrorName(result));
		r = append(copy, copy->output, out.pos, err);
		copy->done |= ZSTD_isError(result) != 0;
	}
	return r;
}

static int inflate_gzip(struct core_copy *copy, size_t size, struct symd_error *err)
{
	struct inflate_state *gzip = copy->gzip;
	gzip->next_in = copy->input;
	gzip->avail_in = (uint32_t)size;
	int r = 0;
	while (r == 0 && !copy->done && (gzip->avail_in || !gzip->avail_out)) {
		/* Another member may follow. */
		if (gzip->block_state == ISAL_BLOCK_FINISH)
			isal_inflate_reset(gzip);
		gzip->crc_flag = ISAL_GZIP;
		gzip->next_out = copy->output;
		gzip->avail_out = PIECE_SIZE;
		int result = isal_inflate(gzip);
		size_t made = PIECE_SIZE - gzip->avail_out;
		if (result == ISAL_INCORRECT_CHECKSUM || (result < 0 && copy->size + made == 0))
			return fail(err, EBADMSG, "its gzip data is damaged");
		r = append(copy, copy->output, made, err);
		copy->done |= result != ISAL_DECOMP_OK;
	}
	return r;
}

static int take_piece(struct core_copy *copy, size_t size, struct symd_error *err)
{
	if (copy->zstd)
		return inflate_zstd(copy, size, err);
	return copy->gzip ? inflate_gzip(copy, size, err) : append(copy, copy->input, size, err);
}

static int choose_decoder(struct core_copy *copy, size_t size, struct symd_error *err)
{
	static const struct {
		char magic[MAGIC_SIZE + 1];
		const char *program;
	} others[] = {{"\3757zX", "xz"}, {"\004\042\115\030", "lz4"}};
	if (size < MAGIC_SIZE)
		return 0;

	for (size_t i = 0; i < COUNT_OF(others); i++)
		if (memcmp(copy->input, others[i].magic, strlen(others[i].magic)) == 0)
			return fail(err, ENOTSUP,
				    "it is compressed with %s; pipe it through `%s -dc`",
				    others[i].program, others[i].program);
	if (memcmp(copy->input, GZIP_MAGIC, strlen(GZIP_MAGIC)) == 0) {
		if (!(copy->gzip = malloc(sizeof(*copy->gzip))))
			return fail_memory(err, "inflating it");
		isal_inflate_init(copy->gzip);
		return 0;
	}
	uint32_t magic = load_u32(copy->input);
	if (magic != ZSTD_MAGICNUMBER &&
	    (magic & ZSTD_MAGIC_SKIPPABLE_MASK) != ZSTD_MAGIC_SKIPPABLE_START)
		return 0;

	if (!(copy->zstd = ZSTD_createDStream()))
		return fail_memory(err, "inflating it");
	ZSTD_DCtx_setParameter(copy->zstd, ZSTD_d_windowLogMax,
			       ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
	return 0;
}

static int open_scratch(struct symd_error *err)
{
	const char *folder = getenv("TMPDIR");
	if (!folder || !*folder)
		folder = "/var/tmp";
	SCOPED(buffer) path = {0};
	buffer_printf(&path, "%s/symd-core-XXXXXX", folder);
	int fd = mkostemp((char *)buffer_text(&path), O_CLOEXEC);
	if (fd < 0)
		return fail_errno(err, "cannot make a copy of it in %s", folder);
	unlink(buffer_text(&path));
	return fd;
}

static int open_copy(int fd, struct symd_error *err)
{
	SCOPED(core_copy) copy = {.from = fd, .to = -1};
	ssize_t size = read_piece(&copy, err);
	int r = size < 0 ? (int)size : choose_decoder(&copy, (size_t)size, err);
	if (r < 0)
		return r;
	copy.to = open_scratch(err);
	if (copy.to < 0)
		return copy.to;

	while (size > 0 && !copy.done) {
		r = take_piece(&copy, (size_t)size, err);
		size = r < 0 ? r : copy.done ? 0 : read_piece(&copy, err);
	}
	if (size == 0 && ftruncate(copy.to, (off_t)copy.size) < 0)
		return fail_errno(err, "cannot keep a copy of it");
	return size < 0 ? (int)size : MOVE_FD(copy.to);
}

int core_input_open(int fd, struct symd_error *err)
{
	if (!starts_as(fd, ELFMAG) && !starts_as(fd, MINIDUMP_MAGIC))
		return open_copy(fd, err);
	int same = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return same < 0 ? fail_errno(err, "cannot keep it open") : same;
}
