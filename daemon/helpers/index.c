/* symd-index: the one process that parses what users offer. It confines itself, and then does as
 * its job says (channel.h) until the job ends it. */

#include <signal.h>
#include <stdio.h>

#include "daemon/helpers/inspect.h"
#include "daemon/helpers/question.h"
#include "daemon/helpers/sandbox.h"

#define CHANNEL STDIN_FILENO

/* From less, the whole part is built in about the time of an early answer. */
#define MIN_EARLY_COST (2 * MIB)
/* A guess, since split files are not opened to learn the cost. */
#define SIDE_FILE_COST (64 * KIB)

struct session {
	struct convert_host host;
	struct module_files *files;
	struct buffer lacks;
	struct file_report report;
	struct open_question open;
};

/* Without its job, the helper has nobody to work for. */
static void send_packet(enum packet_type type, int64_t value, struct bytes text)
{
	if (channel_send(CHANNEL, &(struct packet){.type = type, .value = value, .text = text}) < 0)
		_exit(EXIT_FAILURE);
}

static struct packet receive_packet(struct packet_buffer *buffer)
{
	struct packet packet;
	int r = channel_receive(CHANNEL, true, buffer, &packet);
	if (r < 0)
		_exit(r == -EPIPE ? EXIT_SUCCESS : EXIT_FAILURE);
	return packet;
}

static int ask_for_file(UNUSED void *context, const struct wanted *wanted, unsigned index,
			struct buffer *name)
{
	SCOPED(buffer) encoded = {0};
	wanted_encode(&encoded, wanted);
	if (encoded.failed)
		return -ENOMEM;
	if (encoded.size > PACKET_MAX_TEXT)
		return -ENOENT;
	send_packet(PACKET_WANT, index, buffer_bytes(&encoded));

	struct packet_buffer buffer;
	struct packet answer = receive_packet(&buffer);
	buffer_append(name, answer.text.data, answer.text.size);
	return answer.fd_count ? answer.fds[0] : -ENOENT;
}

static void pass_on_line(UNUSED void *context, const char *line)
{
	send_packet(PACKET_LOG, 0, bytes_of(line, strlen(line)));
}

static void pass_on_progress(UNUSED void *context, unsigned percent_done)
{
	send_packet(PACKET_PROGRESS, percent_done, (struct bytes){0});
}

static bool take_question(void *context, struct question *ret)
{
	struct session *session = context;
	struct packet_buffer buffer;
	send_packet(PACKET_READY, 0, (struct bytes){0});
	struct packet packet = receive_packet(&buffer);
	if (!question_open(&session->open, &packet))
		return false;
	*ret = session->open.question;
	return true;
}

static void end_question(void *context, bool is_answered)
{
	struct session *session = context;
	struct symd_error err;
	if (is_answered && question_complete(&session->open, &session->host, &err) >= 0)
		send_packet(PACKET_ANSWERED, 0, (struct bytes){0});
	question_close(&session->open);
}

static int convert(struct session *session, enum part_kind kind, const struct part *previous,
		   int fd, struct symd_error *err)
{
	uint64_t cost = convert_cost(session->files, kind) +
			(previous ? previous->header->wanted_count * (uint64_t)SIDE_FILE_COST : 0);
	session->host.take_question = cost >= MIN_EARLY_COST ? take_question : NULL;
	return convert_part(session->files, kind, previous, fd, err);
}

/* The daemon has validated the part that comes with the command. */
static int write_part(struct session *session, const struct packet *command, struct symd_error *err)
{
	OWNED(part) given = NULL;
	int r = command->fd_count > 1 ? part_open(command->fds[1], &given, err) : 0;
	if (r < 0)
		return r;
	if (command->type == PACKET_CONVERT)
		return convert(session, (enum part_kind)command->value, given, command->fds[0],
			       err);

	r = convert_demangled(&session->host, given, (enum part_kind)command->value,
			      command->fds[0], err);
	return r < 0 ? r : 1;
}

static int open_file(struct session *session, const struct packet *command, struct symd_error *err)
{
	int r = files_open(&session->host, command->fds[0], (const char *)command->text.data,
			   &session->files, err);
	return r < 0 ? r : files_first_has_dwarf(session->files);
}

static int open_module(struct session *session, struct bytes key, struct symd_error *err)
{
	struct code_fingerprint code;
	struct bytes build_id = module_key_split(key, &code);
	return files_open_build_id(&session->host, build_id, &code, &session->files, err);
}

static int64_t run_command(struct session *session, const struct packet *command,
			   struct symd_error *err)
{
	switch (command->type) {
	case PACKET_OPEN_FILE:
		return open_file(session, command, err);
	case PACKET_OPEN_BUILD_ID:
		return open_module(session, command->text, err);
	case PACKET_COST: {
		uint64_t cost = convert_cost(session->files, (enum part_kind)command->value);
		return (int64_t)MIN(cost, INT64_MAX);
	}
	case PACKET_LACKS:
		files_list_lacks(session->files, &session->lacks);
		return 0;
	case PACKET_INSPECT:
		return inspect_file(command->fds[0], &session->report, err);
	case PACKET_CONVERT:
	case PACKET_DEMANGLE:
		return write_part(session, command, err);
	default:
		return fail(err, EPROTO, "symd-index is of another release than the daemon");
	}
}

static _Noreturn void serve(unsigned thread_count)
{
	struct session session = {
		.host = {.open_file = ask_for_file,
			 .log = pass_on_line,
			 .progress = pass_on_progress,
			 .end_question = end_question,
			 .context = &session,
			 .thread_count = thread_count},
	};
	for (;;) {
		struct packet_buffer buffer;
		struct packet command = receive_packet(&buffer);
		struct symd_error err = {0};
		int64_t result = run_command(&session, &command, &err);

		SCOPED(buffer) key = {0};
		if (result >= 0 && command.type == PACKET_OPEN_FILE)
			module_key_append(&key, files_build_id(session.files),
					  files_code(session.files));
		struct bytes text = {0};
		if (result < 0)
			text = bytes_of(err.message, strlen(err.message));
		else if (command.type == PACKET_OPEN_FILE)
			text = buffer_bytes(&key);
		else if (command.type == PACKET_LACKS)
			text = buffer_bytes(&session.lacks);
		else if (command.type == PACKET_INSPECT)
			text = bytes_of(&session.report, sizeof(session.report));
		send_packet(PACKET_DONE, result, text);
	}
}

int main(int argc, char **argv)
{
	if (argc != 5) {
		fputs("usage: symd-index THREADS MEMORY_BYTES CPU_SECONDS NICENESS\n"
		      "Only symd runs this program.\n",
		      stderr);
		return 2;
	}

	/* An input that is cut short under its mapping is no bug for a sanitizer to report. */
	signal(SIGBUS, SIG_DFL);

	struct sandbox_limits limits = {
		.memory_bytes = strtoull(argv[2], NULL, 10),
		.cpu_seconds = strtoull(argv[3], NULL, 10),
		.niceness = (int)strtol(argv[4], NULL, 10),
	};
	struct symd_error err;
	int r = sandbox_enter(&limits, &err);
	if (r < 0) {
		/* A packet that was never read would reset the channel, and lose the answer. */
		struct packet_buffer buffer;
		receive_packet(&buffer);
		send_packet(PACKET_DONE, r, bytes_of(err.message, strlen(err.message)));
		_exit(EXIT_FAILURE);
	}
	serve((unsigned)strtoul(argv[1], NULL, 10));
}
