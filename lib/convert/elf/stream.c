#include "convert/elf/stream.h"

#include <isa-l/igzip_lib.h>
#include <pthread.h>
#include <sys/mman.h>

#include "base/io.h"

#define STEP_SIZE MIB
#define PREPARED_SIZE (16 * MIB)

struct section_stream {
	struct packed_section packed;
	uint8_t *to;
	struct inflate_state inflater;
	bool is_sound;
	uint64_t prepared; /* the waiting thread's own */

	pthread_t thread;
	pthread_mutex_t mutex; /* guards those below */
	pthread_cond_t has_grown;
	uint64_t ready;
	bool has_ended;
};

static void announce(struct section_stream *stream, uint64_t ready, bool has_ended)
{
	pthread_mutex_lock(&stream->mutex);
	stream->ready = ready;
	stream->has_ended = has_ended;
	pthread_mutex_unlock(&stream->mutex);
	pthread_cond_broadcast(&stream->has_grown);
}

/* False if the data is damaged, or if nothing more comes of it. */
static bool inflate_step(struct section_stream *stream)
{
	const struct packed_section *packed = &stream->packed;
	struct inflate_state *inflater = &stream->inflater;
	const uint8_t *from = inflater->next_in, *to = inflater->next_out;
	size_t read = from - packed->payload.data, written = to - stream->to;
	inflater->avail_in = (uint32_t)MIN(packed->payload.size - read, UINT32_MAX);
	inflater->avail_out = (uint32_t)MIN(packed->size - written, STEP_SIZE);
	int result = isal_inflate(inflater);

	if (!packed->image->allocation)
		drop_pages(bytes_of(from, inflater->next_in - from));
	stream->is_sound = result == ISAL_DECOMP_OK && inflater->block_state == ISAL_BLOCK_FINISH &&
			   inflater->next_out == stream->to + packed->size;
	return result == ISAL_DECOMP_OK && inflater->block_state != ISAL_BLOCK_FINISH &&
	       (inflater->next_in != from || inflater->next_out != to);
}

static void *inflate_all(void *context)
{
	struct section_stream *stream = context;
	while (inflate_step(stream))
		announce(stream, stream->inflater.next_out - stream->to, false);
	announce(stream, 0, true);
	if (!stream->packed.image->allocation)
		drop_pages(stream->packed.payload);
	return NULL;
}

struct section_stream *section_stream_start(const struct packed_section *packed, uint8_t *to)
{
	AUTO_FREE struct section_stream *stream = calloc(1, sizeof(*stream));
	if (!stream)
		return NULL;

	stream->packed = *packed;
	stream->to = to;
	isal_inflate_init(&stream->inflater);
	stream->inflater.crc_flag = ISAL_ZLIB;
	stream->inflater.next_in = (uint8_t *)packed->payload.data;
	stream->inflater.next_out = to;
	pthread_mutex_init(&stream->mutex, NULL);
	pthread_cond_init(&stream->has_grown, NULL);
	return pthread_create(&stream->thread, NULL, inflate_all, stream) == 0 ? MOVE(stream)
									       : NULL;
}

/* The first answer waits for the inflater, which would spend a fifth of its time on page faults. */
static void prepare_pages(struct section_stream *stream, uint64_t ready)
{
	uintptr_t base = (uintptr_t)stream->to;
	uint64_t start = MAX(stream->prepared, ready + 2 * STEP_SIZE);
	uint64_t end = MIN(ready + PREPARED_SIZE, stream->packed.size);
	start = align_up(base + start, (size_t)getpagesize()) - base;
	if (start >= end)
		return;
	madvise(stream->to + start, end - start, MADV_POPULATE_WRITE);
	stream->prepared = end;
}

uint64_t section_stream_wait(struct section_stream *stream, uint64_t size)
{
	pthread_mutex_lock(&stream->mutex);
	while (stream->ready <= size && !stream->has_ended)
		pthread_cond_wait(&stream->has_grown, &stream->mutex);
	uint64_t ready = stream->ready;
	pthread_mutex_unlock(&stream->mutex);
	if (ready)
		prepare_pages(stream, ready);
	return ready;
}

int section_stream_finish(struct section_stream *stream, struct symd_error *err)
{
	AUTO_FREE struct section_stream *ending = stream;
	if (!ending)
		return 0;
	pthread_join(ending->thread, NULL);
	return ending->is_sound ? 0
				: fail(err, EBADMSG, "%s has damaged zlib data",
				       ending->packed.section->name);
}
