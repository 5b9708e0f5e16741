#include "daemon/cache/indexer.h"

#include <inttypes.h>

int indexer_start(struct indexer *indexer, struct globals *globals, uint64_t timeout_ms,
		  int niceness, struct symd_error *err)
{
	const struct config *config = globals->config;
	uint64_t cpu_seconds = (timeout_ms / 1000 + 2) * (config->threads + 1);
	const uint64_t numbers[] = {config->threads, config->job_memory, cpu_seconds, niceness};

	char texts[COUNT_OF(numbers)][NUMBER_SIZE];
	const char *args[COUNT_OF(numbers) + 2] = {"symd-index"};
	for (size_t i = 0; i < COUNT_OF(numbers); i++) {
		snprintf(texts[i], NUMBER_SIZE, "%" PRIu64, numbers[i]);
		args[i + 1] = texts[i];
	}
	/* Huge pages save most faults on its heap. Only the environment can ask for them. */
	const char *const variables[] = {"GLIBC_TUNABLES=glibc.malloc.hugetlb=1", NULL};
	return helper_start(&indexer->helper, globals, args, variables, timeout_ms, err);
}

static int serve_want(struct indexer *indexer, const struct packet *want, struct symd_error *err)
{
	struct cursor c = cursor_over(want->text, false);
	struct wanted wanted;
	if (!wanted_decode(&c, &wanted))
		return fail(err, EPROTO, "symd-index sent a malformed request");

	SCOPED(buffer) name = {0};
	int fd;
	int r = inputs_find(&indexer->inputs, &wanted, (uint64_t)want->value, &fd, &name, err);
	if (r < 0)
		return r;

	struct packet answer = {
		.type = PACKET_FILE, .text = buffer_bytes(&name), .fds = {fd}, .fd_count = fd >= 0};
	return helper_send(&indexer->helper, &answer, err);
}

static int handle_packet(struct indexer *indexer, const struct packet *packet,
			 struct symd_error *err)
{
	switch (packet->type) {
	case PACKET_WANT:
		return serve_want(indexer, packet, err);
	case PACKET_LOG:
		sources_add_line(indexer->inputs.sources, "%s", (const char *)packet->text.data);
		return 0;
	case PACKET_PROGRESS:
		*indexer->percent_done = (unsigned)MIN((uint64_t)packet->value, 100);
		return 0;
	default:
		return fail(err, EPROTO, "symd-index sent a packet of unknown type");
	}
}

/* The indexer is not trusted with codes that would make the job retry or cancel. */
static int reported_failure(const struct packet *done, struct symd_error *err)
{
	const char *message = (const char *)done->text.data;
	switch (done->value) {
	case -ENOENT:
	case -ENOEXEC:
	case -ENOSPC:
		return fail(err, (int)-done->value, "%s", message);
	case -EDQUOT:
		return fail(err, ENOSPC, "%s", message);
	case -ENOMEM:
	case -EFBIG:
		return fail(err, EIO, "%s; see --job-memory", message);
	default:
		return fail(err, EIO, "%s", message);
	}
}

int indexer_ask(struct indexer *indexer, const struct packet *command, int64_t *ret_value,
		struct buffer *ret_text, struct symd_error *err)
{
	struct packet_buffer buffer;
	struct packet packet = {0};
	int r = helper_send(&indexer->helper, command, err);
	while (r == 0) {
		r = helper_receive(&indexer->helper, &buffer, &packet, err);
		if (r < 0 || packet.type == PACKET_DONE)
			break;
		r = handle_packet(indexer, &packet, err);
	}
	if (r < 0)
		return r;

	if (packet.value < 0)
		return reported_failure(&packet, err);
	if (ret_text)
		buffer_append(ret_text, packet.text.data, packet.text.size);
	if (ret_value)
		*ret_value = packet.value;
	return 0;
}

int indexer_stop(struct indexer *indexer, int r, struct symd_error *err)
{
	helper_clear(&indexer->helper);
	if (inputs_has_changed(&indexer->inputs))
		return fail(err, ESTALE, "a file kept changing while it was being read");
	return r;
}

void indexer_clear(struct indexer *indexer)
{
	helper_clear(&indexer->helper);
	inputs_clear(&indexer->inputs);
}
