#include "cli/address_input.h"

#include "base/line_reader.h"
#include "cli/options.h"
#include "logs/addresses.h"

#define BATCH_SIZE 4096

struct address_queue {
	struct cli *cli;
	const struct address_input *input;
	struct symd_address items[BATCH_SIZE];
	size_t count;
};

static int answer_queue(struct address_queue *queue, struct symd_error *err)
{
	size_t count = queue->count;
	queue->count = 0;
	return queue->input->answer(queue->input->context, queue->items, count, err);
}

static int add_words(struct address_queue *queue, const char *text, struct symd_error *err)
{
	for (struct bytes word; next_address_word(&text, &word);) {
		struct symd_address address = queue->input->like;
		int r = parse_address_word(word, queue->input->origin, queue->cli->result, &address,
					   err);
		if (r < 0)
			return r;
		queue->items[queue->count++] = address;
		if (queue->count == BATCH_SIZE && (r = answer_queue(queue, err)) < 0)
			return r;
	}
	return 0;
}

static int answer_operands(struct address_queue *queue, struct symd_error *err)
{
	struct cli *cli = queue->cli;
	int r = 0;
	for (size_t i = 1; r == 0 && i < cli->arg_count; i++)
		r = add_words(queue, cli->args[i], err);
	if (is_bad_word(r))
		cli_usage_error(cli, "%s", err->message);
	return r < 0 ? r : answer_queue(queue, err);
}

static int answer_lines(struct address_queue *queue, struct line_reader *reader,
			struct symd_error *err)
{
	size_t length;
	for (const char *line; (line = line_reader_next(reader, &length));) {
		int r = strlen(line) == length
				? add_words(queue, line, err)
				: fail(err, EILSEQ, "a NUL byte; addresses must be ASCII or UTF-8");
		if (r < 0) {
			answer_queue(queue, NULL);
			return fail_within(err, r, "%s, line %zu", reader->name, reader->number);
		}
	}
	return answer_queue(queue, err);
}

int answer_addresses(struct cli *cli, const struct address_input *input, struct symd_error *err)
{
	struct address_queue queue = {.cli = cli, .input = input};
	if (!cli_reads_input(cli, 1))
		return answer_operands(&queue, err);

	SCOPED(line_reader) reader = {.fd = STDIN_FILENO, .name = "standard input"};
	int r;
	while ((r = line_reader_fill(&reader, err)) > 0)
		if ((r = answer_lines(&queue, &reader, err)) < 0 ||
		    (r = console_flush(&cli->console, err)) < 0)
			break;
	return r;
}
