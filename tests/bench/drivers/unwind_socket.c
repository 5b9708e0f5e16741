/* Times batches of whole stacks or of first steps over the socket, the client's encoding and
 * decoding included, in turns with a bare echo of as many bytes each way.
 *
 * libsymd takes steps in its own process, so those requests are made here, with protobuf-c. */
#include <err.h>
#include <stdio.h>
#include <sys/socket.h>

#include "proto/paths.h"
#include "proto/sender.h"
#include "proto/unwinding.h"
#include "samples.h"

enum {
	ROUNDS = 31,
	MAX_MAPPINGS = 64,
	/* What the columns take for each sample, besides its stack, and for each frame of a reply.
	 */
	SAMPLE_BYTES = 8 * (3 + 16),
	FRAME_BYTES = 14,
};

struct bench {
	struct profile profile;
	size_t stack_limit; /* for steps; 0 for whole stacks */
	int fd;
	struct arena arena;
	struct sender sender;
	struct inbox inbox;
	size_t request_bytes;
	size_t reply_bytes;
};

static void unwind_stacks(struct bench *bench, size_t first)
{
	bench->reply_bytes += FRAME_BYTES * profile_unwind_batch(&bench->profile, first);
	for (size_t i = first; i < first + SAMPLE_BATCH; i++)
		bench->request_bytes += SAMPLE_BYTES + bench->profile.samples[i].memory.stack_size;
}

static void call(struct bench *bench, const Symd__Request *request)
{
	struct symd_error error;
	struct bytes frame;
	const Symd__Reply *reply;
	int r = sender_load(&bench->sender, request, MAX_REQUEST_BYTES, &error);
	while (r == 0 && sender_is_busy(&bench->sender))
		r = sender_send(&bench->sender, bench->fd, NULL, 0);
	if (r < 0)
		errx(1, "cannot send a request");
	while (inbox_take_frame(&bench->inbox, MAX_REPLY_BYTES, &frame, &error) <= 0)
		if (inbox_receive(&bench->inbox, bench->fd) <= 0)
			errx(1, "no reply");
	if (frame_unpack(&symd__reply__descriptor, frame, &bench->arena, &reply, &error) < 0 ||
	    reply->body_case != SYMD__REPLY__BODY_UNWIND_STEPS)
		errx(1, "the request was refused");

	size_t stepped = 0;
	for (size_t i = 0; i < reply->unwind_steps->stops.len; i++)
		stepped += reply->unwind_steps->stops.data[i] == SYMD_GOES_ON;
	if (stepped < SAMPLE_BATCH / 2)
		errx(1, "only %zu steps found a caller", stepped);
	bench->request_bytes += bench->sender.sent;
	bench->reply_bytes += FRAME_PREFIX_SIZE + frame.size;
}

static void unwind_steps(struct bench *bench, size_t first)
{
	ProtobufCBinaryData build_ids[MAX_MAPPINGS], contents[SAMPLE_BATCH];
	uint64_t offsets[SAMPLE_BATCH], stack_addrs[SAMPLE_BATCH];
	uint32_t modules[SAMPLE_BATCH];
	uint8_t flags[SAMPLE_BATCH];
	Symd__Registers registers;
	size_t count;
	const struct symd_mapping *mappings = symd_space_mappings(bench->profile.space, &count);
	arena_reset(&bench->arena);
	if (count > MAX_MAPPINGS ||
	    !registers_reserve(&registers, SAMPLE_BATCH, SYMD_MAX_REGISTERS, &bench->arena))
		errx(1, "too many mappings");
	for (size_t i = 0; i < count; i++)
		build_ids[i].data =
			(uint8_t *)symd_module_build_id(mappings[i].module, &build_ids[i].len);

	for (size_t i = 0; i < SAMPLE_BATCH; i++) {
		const struct symd_sample *sample = &bench->profile.samples[first + i];
		const struct symd_mapping *mapping =
			symd_space_find(sample->space, sample->registers->pc);
		modules[i] = mapping ? (uint32_t)(mapping - mappings) : 0;
		offsets[i] = symd_mapping_address(&mappings[modules[i]], sample->registers->pc, 0)
				     .address;
		flags[i] = SYMD_FILE_OFFSET;
		registers_append(&registers, sample->registers, UINT64_MAX);
		stack_addrs[i] = sample->memory.stack_addr;
		contents[i] = bytes_to_wire(bytes_of(
			sample->memory.stack, MIN(sample->memory.stack_size, bench->stack_limit)));
	}

	Symd__Addresses batch = {PROTOBUF_C_MESSAGE_INIT(&symd__addresses__descriptor),
				 count,
				 build_ids,
				 SAMPLE_BATCH,
				 offsets,
				 SAMPLE_BATCH,
				 modules,
				 {SAMPLE_BATCH, flags}};
	Symd__StackCopies stacks = {PROTOBUF_C_MESSAGE_INIT(&symd__stack_copies__descriptor),
				    SAMPLE_BATCH, stack_addrs, SAMPLE_BATCH, contents};
	Symd__UnwindStepsRequest step = {
		PROTOBUF_C_MESSAGE_INIT(&symd__unwind_steps_request__descriptor), &batch,
		&registers, &stacks, 0};
	call(bench, &(Symd__Request){PROTOBUF_C_MESSAGE_INIT(&symd__request__descriptor),
				     .body_case = SYMD__REQUEST__BODY_UNWIND_STEPS,
				     .unwind_steps = &step});
}

static double time_batches(struct bench *bench)
{
	uint64_t started_ns = now_ns();
	bench->request_bytes = bench->reply_bytes = 0;
	for (size_t first = 0; first < bench->profile.count; first += SAMPLE_BATCH)
		(bench->stack_limit ? unwind_steps : unwind_stacks)(bench, first);
	return (double)(now_ns() - started_ns);
}

/* Its requests are the samples' own bytes, so they come from as far away in memory as ours. */
static double time_echoes(const struct bench *bench, const struct echo *echo)
{
	const struct profile *profile = &bench->profile;
	const char *last = (const char *)profile->samples[profile->count - 1].memory.stack -
			   echo->request_size;
	uint64_t started_ns = now_ns();
	for (size_t first = 0; first < profile->count; first += SAMPLE_BATCH) {
		const char *request = MIN((const char *)profile->samples[first].memory.stack, last);
		if (send(echo->fd, request, echo->request_size, 0) < 0 ||
		    recv(echo->fd, echo->buffer, echo->reply_size, MSG_WAITALL) <= 0)
			err(1, "the echo");
	}
	return (double)(now_ns() - started_ns);
}

static int connect_to_daemon(void)
{
	struct sockaddr_un address;
	const char *path = getenv("SYMD_SOCKET");
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	if (!path || paths_socket_address(path, &address, NULL) < 0 ||
	    connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
		err(1, "connecting to $SYMD_SOCKET");
	return fd;
}

int main(int argc, char **argv)
{
	if (argc != 2 && argc != 3)
		errx(2, "usage: unwind_socket SAMPLE_FILE [STACK_BYTES_OF_A_STEP]");
	struct bench bench = {
		.profile = profile_open(SYMD_NO_MAP, argv[1]),
		.stack_limit = argc == 3 ? strtoul(argv[2], NULL, 10) : 0,
		.fd = connect_to_daemon(),
	};
	size_t batch_count = MAX(bench.profile.count / SAMPLE_BATCH, 1);
	time_batches(&bench);
	struct echo echo =
		echo_start(bench.request_bytes / batch_count, bench.reply_bytes / batch_count);

	double ours[ROUNDS], echoes[ROUNDS];
	for (size_t round = 0; round < ROUNDS; round++) {
		ours[round] = time_batches(&bench) / (double)batch_count;
		echoes[round] = time_echoes(&bench, &echo) / (double)batch_count;
	}
	printf("{\"ns\": %.0f, \"peer_ns\": %.0f, \"request_bytes\": %zu}\n",
	       median_of(ours, ROUNDS), median_of(echoes, ROUNDS), echo.request_size);
	echo_stop(&echo);
	return 0;
}
