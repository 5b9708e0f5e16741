#include "daemon/cache/bucket_objects.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "daemon/cache/disk/aliases.h"

void bucket_append_folder(struct buffer *out, const char *area, struct bytes build_id,
			  enum part_kind kind)
{
	buffer_printf(out, "%s/v%d/", area, PART_FORMAT);
	store_append_id(out, build_id);
	buffer_printf(out, "/%s/", part_kind_name(kind));
}

void bucket_append_key(struct buffer *out, const char *area, struct bytes build_id,
		       const struct part_header *header)
{
	bool is_companion = part_kind_is_companion(header->kind);
	bucket_append_folder(out, area, build_id, header->kind);
	buffer_printf(out, "r%x-i%x-w%x-%016" PRIx64, header->revision, header->inputs,
		      header->wanted_count,
		      is_companion ? header->parent_checksum : header->checksum);
}

bool bucket_parse_name(const char *name, enum part_kind kind, struct part_header *ret)
{
	static const char *const marks[] = {"r", "-i", "-w", "-"};
	uint64_t fields[COUNT_OF(marks)];
	for (size_t i = 0; i < COUNT_OF(marks); i++) {
		size_t length = strlen(marks[i]);
		if (strncmp(name, marks[i], length) != 0)
			return false;
		char *end;
		fields[i] = strtoull(name + length, &end, 16);
		name = end;
	}
	*ret = (struct part_header){
		.kind = kind,
		.revision = (uint32_t)fields[0],
		.inputs = (uint32_t)fields[1],
		.wanted_count = (uint32_t)fields[2],
	};
	if (part_kind_is_companion(kind))
		ret->parent_checksum = fields[3];
	else
		ret->checksum = fields[3];
	return !*name;
}

void bucket_append_alias_folder(struct buffer *out, const char *area, const char *alias)
{
	buffer_printf(out, "%s/v%d/", area, PART_FORMAT);
	if (!alias_append_id_prefix(out, alias))
		alias_append_folder(out, alias);
}

bool bucket_has_key(const struct buffer *keys, const char *key)
{
	for (struct cursor at = cursor_over(buffer_bytes(keys), false); cursor_left(&at);)
		if (strcmp(cursor_string(&at), key) == 0)
			return true;
	return false;
}

int bucket_ask(struct helper *fetcher, enum packet_type type, const struct buffer *key, int fd,
	       struct buffer *ret_text, struct symd_error *err)
{
	if (key->failed)
		return fail_memory(err, "naming an object");
	struct packet command = {
		.type = type, .text = buffer_bytes(key), .fds = {fd}, .fd_count = fd >= 0};
	return fetcher_ask(fetcher, &command, ret_text, err);
}

/* An alias is an empty object, so it is whole if it is listed. */
static int put_alias(struct helper *fetcher, const char *area, const char *alias,
		     struct bytes build_id, struct symd_error *err)
{
	AUTO_CLOSE int empty = memfd_create("symd-alias", MFD_CLOEXEC);
	if (empty < 0)
		return fail_errno(err, "cannot make a file in memory");
	SCOPED(buffer) folder = {0};
	SCOPED(buffer) key = {0};
	SCOPED(buffer) names = {0};
	bucket_append_alias_folder(&folder, area, alias);
	bucket_append_alias_folder(&key, area, alias);
	store_append_id(&key, build_id);
	int r = bucket_ask(fetcher, PACKET_PUT, &key, empty, NULL, err);
	if (r < 0 || (r = bucket_ask(fetcher, PACKET_LIST, &folder, -1, &names, err)) < 0)
		return r;
	if (!bucket_has_key(&names, buffer_text(&key) + folder.size))
		return fail(err, EIO, "it does not list %s, which was stored", buffer_text(&key));
	return 0;
}

int bucket_put_aliases(struct helper *fetcher, const char *area, const struct part *part,
		       struct symd_error *err)
{
	int r = 0;
	for (struct cursor c = part_aliases(part); r == 0 && cursor_left(&c);)
		r = put_alias(fetcher, area, cursor_string(&c), part->build_id, err);
	return r;
}

int bucket_put_part(struct helper *fetcher, struct globals *globals, const char *area,
		    const struct stored_part *stored, struct symd_error *err)
{
	SCOPED(buffer) key = {0};
	bucket_append_key(&key, area, stored->part->build_id, stored->part->header);
	int r = bucket_ask(fetcher, PACKET_PUT, &key, stored->fd, NULL, err);
	counter_add(globals, COUNTER_BUCKET_UPLOADS, r == 0);
	return r;
}
