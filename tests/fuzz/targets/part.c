/* A part, as a subverted indexer could write it: with a checksum that matches. If validation
 * accepts it, every lookup must be safe. */

#include "base/hash.h"
#include "fuzz.h"
#include "index/wanted.h"

static struct part *open_sealed(struct bytes input)
{
	struct part_header header;
	if (input.size < sizeof(header))
		return NULL;
	memcpy(&header, input.data, sizeof(header));
	header.size = input.size;

	OWNED(hasher) hasher = hasher_new();
	hasher_add(hasher, input.data + sizeof(header), input.size - sizeof(header));
	hasher_add(hasher, &header, offsetof(struct part_header, checksum));
	header.checksum = hasher_digest(hasher);

	AUTO_CLOSE int fd = file_holding(input);
	OWNED(part) part = NULL;
	if (write(fd, &header, sizeof(header)) < 0 || part_open(fd, &part, NULL) < 0 ||
	    part_validate(part, NULL) < 0)
		return NULL;
	return MOVE(part);
}

/* The input may hold a second part, so that a companion meets a parent, and lines meet symbols. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const uint8_t *second =
		size ? memmem(data + 1, size - 1, PART_MAGIC, strlen(PART_MAGIC)) : NULL;
	size_t first_size = second ? (size_t)(second - data) : size;
	struct part *parts[] = {
		open_sealed(bytes_of(data, first_size)),
		open_sealed(bytes_of(second, size - first_size)),
	};

	struct symd_module index = {.status = SYMD_PENDING};
	for (size_t i = 0; i < COUNT_OF(parts) && parts[i]; i++) {
		enum part_kind kind = parts[i]->header->kind, parent = part_kind_parent(kind);
		if (parent == kind ? !index.parts[kind]
				   : part_accompanies(parts[i], index.parts[parent]))
			index.parts[kind] = parts[i];

		part_item_count(parts[i]);
		struct cursor c = part_wanted(parts[i]);
		for (struct wanted wanted; wanted_decode(&c, &wanted);)
			assert(file_role_name(wanted.role));
	}
	probe_index(&index);
	part_unref(parts[0]);
	part_unref(parts[1]);
	return 0;
}
