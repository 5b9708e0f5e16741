#include "daemon/cache/indexer.h"

#include <inttypes.h>

#include "base/hash.h"
#include "daemon/cache/disk/store.h"

/* An honest indexer asks for a few of the daemon's files, and for each offered one a few times. */
#define MAX_LOCAL_FILES 32
#define MAX_LOANS (1 << 20)

struct lent_file {
	int fd;
	bool owned;
	uint64_t stamp; /* this and the rest, as they were when the indexer got it */
	uint64_t change;
	uint64_t link_count;
};

static struct lent_file examine(int fd, bool owned)
{
	struct stat st = {0};
	fstat(fd, &st);
	return (struct lent_file){
		.fd = fd,
		.owned = owned,
		.stamp = file_stamp(&st),
		.change = hash_bytes(&st.st_ctim, sizeof(st.st_ctim)),
		.link_count = st.st_nlink,
	};
}

/* A writer can set the modification time back, as reproducible builds do, but not the change time.
 * That also moves when the file is deleted, which does no harm. */
static bool was_written(const struct lent_file *file)
{
	struct lent_file now = examine(file->fd, file->owned);
	return now.stamp != file->stamp ||
	       (now.change != file->change && now.link_count == file->link_count);
}

static bool any_was_written(const struct indexer *indexer)
{
	ARRAY_FOREACH(file, &indexer->lent)
		if (was_written(file))
			return true;
	return false;
}

bool indexer_has_file(const struct indexer *indexer, const struct offered_file *file)
{
	struct file_identity identity;
	ARRAY_FOREACH(lent, &indexer->lent)
		if (file_identify(lent->fd, &identity) >= 0 &&
		    file_identity_equal(&identity, &file->identity))
			return true;
	return false;
}

int indexer_lend(struct indexer *indexer, int fd, bool owned, struct symd_error *err)
{
	size_t own_count = 0;
	for (size_t i = 0; owned && i < indexer->lent.count; i++)
		own_count += indexer->lent.items[i].owned;
	if (own_count >= MAX_LOCAL_FILES || indexer->lent.count >= MAX_LOANS)
		return fail(err, E2BIG, "the indexer asked for too many files");
	struct lent_file file = examine(fd, owned);
	return array_push(&indexer->lent, file)
		       ? 0
		       : fail_memory(err, "finding a file for the indexer");
}

static bool is_module_or_debug(enum file_role role)
{
	return role == ROLE_MODULE || role == ROLE_DEBUG;
}

/* An unstripped copy of a binary serves as its debug file, and the other way round. */
static bool may_serve_as(const struct offered_file *file, const struct wanted *wanted)
{
	if (is_module_or_debug(wanted->role))
		return is_module_or_debug(file->role);
	return file->role == wanted->role &&
	       (!file->id.size || !wanted->id.size || bytes_equal(file->id, wanted->id));
}

/* Newest first. Subtracts from `*index` the candidates that it skips. */
static const struct offered_file *find_offered(const struct indexer *indexer,
					       const struct wanted *wanted, uint64_t *index)
{
	for (size_t i = indexer->offered.count; i-- > 0;) {
		if (!may_serve_as(indexer->offered.items[i], wanted))
			continue;
		if (*index == 0)
			return indexer->offered.items[i];
		--*index;
	}
	return NULL;
}

static int find_local(struct indexer *indexer, const struct wanted *wanted, uint64_t index,
		      int *ret_fd, struct buffer *name, struct symd_error *err)
{
	SCOPED(buffer) paths = {0};
	if (!debug_dirs_list(indexer->helper.globals->config, wanted, &paths))
		return fail_memory(err, "searching the debug directories");

	for (struct cursor c = cursor_over(buffer_bytes(&paths), false); cursor_left(&c);) {
		const char *path = cursor_string(&c);
		AUTO_CLOSE int fd = open_regular(path);
		if (fd == -EMFILE || fd == -ENFILE)
			return fail(err, -fd, "cannot open %s: %s", path, file_problem(fd));
		if (fd < 0 && (fd != -ENOENT || wanted->role != ROLE_MODULE))
			sources_add_line(indexer->sources, "sought %s: %s", path, file_problem(fd));
		if (fd < 0 || index-- > 0)
			continue;

		buffer_append_text(name, path);
		int r = indexer_lend(indexer, fd, true, err);
		if (r == 0)
			*ret_fd = MOVE_FD(fd);
		return r;
	}
	return 0;
}

/* Answers with the candidate that has the packet's number, or with no file after the last. */
static int serve_want(struct indexer *indexer, const struct packet *want, struct symd_error *err)
{
	struct cursor c = cursor_over(want->text, false);
	struct wanted wanted;
	if (!wanted_decode(&c, &wanted))
		return fail(err, EPROTO, "symd-index sent a malformed request");

	uint64_t index = (uint64_t)want->value;
	const struct offered_file *file = find_offered(indexer, &wanted, &index);
	int fd = file ? file->fd : -1;
	SCOPED(buffer) name = {0};
	buffer_append_text(&name, file ? file->name : "");
	int r = file ? indexer_lend(indexer, fd, false, err)
		     : find_local(indexer, &wanted, index, &fd, &name, err);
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
		sources_add_line(indexer->sources, "%s", (const char *)packet->text.data);
		return 0;
	case PACKET_PROGRESS:
		*indexer->percent_done = (unsigned)MIN((uint64_t)packet->value, 100);
		return 0;
	case PACKET_READY:
		return early_exchange_ask(&indexer->early, &indexer->helper, err);
	case PACKET_ANSWERED:
		if (!any_was_written(indexer))
			early_exchange_accept(&indexer->early, indexer->helper.globals);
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
	if (any_was_written(indexer))
		return fail(err, ESTALE, "a file kept changing while it was being read");
	return r;
}

void indexer_clear(struct indexer *indexer)
{
	helper_clear(&indexer->helper);
	ARRAY_FOREACH(file, &indexer->lent)
		if (file->owned)
			close(file->fd);
	free(indexer->lent.items);
	early_exchange_clear(&indexer->early);
}
