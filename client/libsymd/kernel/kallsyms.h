/* The kernel's list of its symbols, as /proc/kallsyms and System.map have it. */
#pragma once

#include "base/array.h"
#include "base/buffer.h"
#include "base/error.h"

struct kallsym {
	uint64_t address;
	uint64_t size; /* of code; 0 for anything else */
	const char *name;
	const char *origin; /* "[ext4]", "[bpf]"; NULL for vmlinux */
	char type;
};

struct kallsyms {
	struct buffer text;
	ARRAY(struct kallsym) symbols; /* by address; of aliases, only the best has a size */
};

/* Fails with EACCES if the addresses are hidden, and with EBADMSG if it is no such list. */
int kallsyms_read(struct kallsyms *list, const char *path, struct symd_error *err);
void kallsyms_clear(struct kallsyms *list);

/* Where vmlinux has the symbol; 0 if it has none. */
uint64_t kallsyms_address_of(const struct kallsyms *list, const char *name);
