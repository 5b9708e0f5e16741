#include "daemon/helpers/question.h"

bool question_open(struct open_question *open, const struct packet *packet)
{
	if (!packet->fd_count)
		return false;

	const int *fd = packet->fds;
	open->symbols_fd = *fd++;
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		open->fds[kind] = packet->value & PART_BIT(kind) ? *fd++ : -1;
	memcpy(open->elf_addrs, packet->text.data, packet->text.size);
	open->question = (struct question){
		.elf_addrs = open->elf_addrs,
		.count = packet->text.size / sizeof(uint64_t),
		.fd = open->fds[PART_LINES],
	};
	return true;
}

static int write_companion(const struct open_question *open, const struct convert_host *host,
			   enum part_kind kind, struct symd_error *err)
{
	OWNED(part) parent = NULL;
	int r = part_open(open->fds[part_kind_parent(kind)], &parent, err);
	return r < 0 ? r : convert_demangled(host, parent, kind, open->fds[kind], err);
}

int question_complete(const struct open_question *open, const struct convert_host *host,
		      struct symd_error *err)
{
	OWNED(part) symbols = NULL;
	int r = part_open(open->symbols_fd, &symbols, err);
	if (r >= 0)
		r = convert_excerpt(symbols, &open->question, open->fds[PART_SYMBOLS], err);
	for (enum part_kind kind = 0; r >= 0 && kind < PART_KIND_COUNT; kind++)
		if (part_kind_is_companion(kind) && open->fds[kind] >= 0)
			r = write_companion(open, host, kind, err);
	return r;
}

void question_close(struct open_question *open)
{
	close_owned(&open->symbols_fd);
	for (enum part_kind kind = 0; kind < PART_KIND_COUNT; kind++)
		close_owned(&open->fds[kind]);
}
