/* symd-index's side of PACKET_QUESTION. */
#pragma once

#include "convert/convert.h"
#include "daemon/helpers/channel.h"

/* A question, and the files for its answer. */
struct open_question {
	struct question question;
	uint64_t elf_addrs[PACKET_MAX_TEXT / sizeof(uint64_t)];
	int symbols_fd;
	int fds[PART_KIND_COUNT]; /* -1 for a kind that is not asked for */
};

/* Takes the packet's descriptors. False if it holds no question. */
bool question_open(struct open_question *open, const struct packet *packet);
/* Once the lines are written: writes the other parts. */
int question_complete(const struct open_question *open, const struct convert_host *host,
		      struct symd_error *err);
void question_close(struct open_question *open);
