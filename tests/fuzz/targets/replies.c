/* What a daemon or a fleet's server sends to libsymd: a byte that picks what the client does, and
 * then frames. A thread answers each request with the next of them that is of its kind. */

#include <elf.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "fuzz.h"
#include "proto/frame.h"
#include "run_command.h"

#define BUILD_ID "6d6f6475"
#define MODULE "--sysroot", FUZZ_ROOT, BUILD_ID
#define RSP 7

DEFINE_OWNED(symd, symd_close);

struct impostor {
	int listener;
	struct cursor replies;
};

static Symd__Reply *next_reply(struct cursor *replies, uint32_t kind, struct arena *arena)
{
	while (cursor_left(replies)) {
		struct bytes body = cursor_bytes(replies, cursor_u32(replies));
		Symd__Reply *reply;
		if (frame_unpack(&symd__reply__descriptor, body, arena, &reply, NULL) == 0 &&
		    (reply->body_case == kind || reply->body_case == SYMD__REPLY__BODY_ERROR))
			return reply;
	}
	return NULL;
}

static bool answer(struct impostor *impostor, int fd, struct bytes body)
{
	SCOPED(arena) arena = {0};
	const Symd__Request *request;
	if (frame_unpack(&symd__request__descriptor, body, &arena, &request, NULL) < 0)
		abort();
	Symd__Reply *reply = next_reply(&impostor->replies, request->body_case, &arena);
	if (!reply)
		return false;

	reply->id = request->id;
	SCOPED(buffer) out = {0};
	return frame_append(&out, &reply->base, MAX_REPLY_BYTES, NULL) == 0 &&
	       frame_send(fd, buffer_bytes(&out), NULL, 0) > 0;
}

static void converse(struct impostor *impostor, int fd)
{
	SCOPED(inbox) inbox = {0};
	while (inbox_receive(&inbox, fd) > 0)
		for (struct bytes body;
		     inbox_take_frame(&inbox, MAX_REQUEST_BYTES, &body, NULL) > 0;)
			if (!answer(impostor, fd, body))
				return;
}

static void *serve(void *context)
{
	struct impostor *impostor = context;
	for (int fd; (fd = accept4(impostor->listener, NULL, NULL, SOCK_CLOEXEC)) >= 0; close(fd))
		converse(impostor, fd);
	return NULL;
}

/* Beside the socket that the target was given, and in its place. */
static int take_over_socket(void)
{
	static struct sockaddr_un address = {.sun_family = AF_UNIX};
	if (!address.sun_path[0]) {
		assert(getenv("SYMD_SOCKET"));
		snprintf(address.sun_path, sizeof(address.sun_path), "%s2", getenv("SYMD_SOCKET"));
		setenv("SYMD_SOCKET", address.sun_path, true);
	}
	unlink(address.sun_path);
	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 || listen(fd, 1) < 0)
		abort();
	return fd;
}

/* The requests that no command makes of a bare build id. */
static void unwind_and_list(void)
{
	struct symd_options options = {sizeof(options), .flags = SYMD_NO_MAP | SYMD_NO_SIDE_FILES};
	OWNED(symd) symd = NULL;
	OWNED(symd_result) result = symd_result_new();
	struct symd_mapping code = {.start = 0, .end = 0x1000};
	if (symd_open(&options, &symd, NULL) < 0 ||
	    symd_module_open_build_id(symd, "modu", 4, &code.module, NULL) < 0)
		return;

	struct symd_registers registers = {.pc = 0x340, .known = 1 << RSP};
	struct symd_step step = {.address = {code.module, registers.pc}, .registers = &registers};
	symd_unwind_steps(symd, &step, 1, result, &(const struct symd_step_answer *){0}, NULL);

	struct symd_sample sample = {.registers = &registers};
	struct symd_unwind_options how = {sizeof(how), .symbolize = true};
	if (symd_space_new(symd, EM_X86_64, &sample.space, NULL) == 0 &&
	    symd_space_map(sample.space, &code, NULL) == 0)
		symd_unwind_stacks(symd, &sample, 1, &how, result, &(const struct symd_stack *){0},
				   NULL);
	symd_space_free(sample.space);

	struct symd_range all = {code.start, code.end};
	size_t count;
	symd_list_symbols(code.module, &all, 1, 0, result, &(const struct symd_symbol *){0}, &count,
			  NULL);
	symd_list_rows(code.module, &all, 1, 0, result, &(struct symd_rows){0}, NULL);
	symd_list_segments(code.module, result, &(const struct symd_segment *){0}, &count, NULL);
	symd_compact_rules(code.module, result, &(struct symd_compact_table){0}, NULL);
}

static void act(uint8_t choice)
{
	static const struct {
		const struct command *command;
		const char *args[8];
	} runs[] = {
		{&lookup_command, {"lookup", "--rpc", MODULE, "0x340", "0x349"}},
		{&rules_command, {"rules", "--rpc", MODULE, "0x340", "0x349"}},
		{&find_command, {"find", "--rpc", MODULE, "outer"}},
		{&stack_sizes_command, {"stack-sizes", "--rpc", MODULE}},
		{&info_command, {"info", MODULE}},
		{&status_command, {"status"}},
		{&cache_command, {"cache"}},
	};
	if (choice < COUNT_OF(runs))
		run_command(runs[choice].command, runs[choice].args, (struct bytes){0});
	else
		unwind_and_list();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int listener = take_over_socket();
	struct impostor impostor = {listener, cursor_over(bytes_of(data, size), false)};
	uint8_t choice = cursor_u8(&impostor.replies);
	pthread_t thread;
	if (pthread_create(&thread, NULL, serve, &impostor) != 0)
		abort();
	act(choice);
	shutdown(listener, SHUT_RDWR);
	pthread_join(thread, NULL);
	return 0;
}
