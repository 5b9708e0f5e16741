/* The addresses of `COMMAND MODULE [ADDR...]`: its operands, or else standard input. */
#pragma once

#include "cli/cli.h"

struct address_input {
	struct symd_address like; /* the module and the flags */
	uint64_t origin;          /* from which numbers count */
	/* Prints the answers of a batch. */
	int (*answer)(void *context, const struct symd_address *addresses, size_t count,
		      struct symd_error *err);
	void *context;
};

/* Standard input is read if there is no ADDR, or just "-". Nothing stays unwritten while it waits
 * for more. */
int answer_addresses(struct cli *cli, const struct address_input *input, struct symd_error *err);
