#include "libsymd/jit/jit.h"

#include <ctype.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/line_reader.h"
#include "base/text.h"
#include "libsymd/modules/procfs.h"

#define READ_SIZE (64 * KIB)
#define STDIO_BLOCK_SIZE 4096
#define MAX_RECORD_SIZE (256 * MIB)

DEFINE_OWNED(jit_feed, jit_feed_free);

static void clear_buffers(struct jit_feed *feed)
{
	buffer_clear(&feed->unread);
	buffer_clear(&feed->debug_info);
	buffer_clear(&feed->eh_frame);
	free(feed->lines.items);
}

void jit_feed_free(struct jit_feed *feed)
{
	if (!feed)
		return;
	close_owned(&feed->fd);
	free(feed->name);
	clear_buffers(feed);
	free(feed);
}

/* ---- Reading ---- */

static bool take_hex_word(char **at, uint64_t *ret)
{
	char *word = *at + strspn(*at, " \t");
	size_t length = strcspn(word, " \t");
	*at = word + length;
	return text_parse_address(word, length, ret);
}

/* "START SIZE NAME". perf passes over any other line, so runtimes get away with writing them. */
static int add_perf_map_line(struct symd_jit *jit, char *line, char *end, struct symd_error *err)
{
	while (end > line && isspace((unsigned char)end[-1]))
		end--;
	*end = '\0';
	line += starts_with(line, "\ufeff") ? strlen("\ufeff") : 0;

	struct symd_jit_symbol symbol = {0};
	if (!take_hex_word(&line, &symbol.start) || !take_hex_word(&line, &symbol.size) ||
	    !*(symbol.name = line + strspn(line, " \t")))
		return 0;
	return symd_jit_add(jit, &symbol, err);
}

static int take_perf_map_line(struct jit_feed *feed, struct symd_jit *jit, struct cursor *c,
			      UNUSED uint64_t until_ns, struct symd_error *err)
{
	char *line = (char *)feed->unread.data + feed->taken;
	size_t length = line_length(bytes_of(line, cursor_left(c)));
	if (length == cursor_left(c))
		return 0;
	cursor_skip(c, length + 1);
	int r = add_perf_map_line(jit, line, line + length, err);
	return r < 0 ? r : 1;
}

/* A last line counts without its newline, unless it ends where a buffered writer would have cut it.
 * It stays unread, so that it is replaced if it grows. */
static int peek_at_last_line(const struct jit_feed *feed, struct symd_jit *jit,
			     struct symd_error *err)
{
	size_t left = feed->unread.size - feed->taken;
	if (feed->take != take_perf_map_line || left == 0 || feed->offset % STDIO_BLOCK_SIZE == 0)
		return 0;
	AUTO_FREE char *line = strndup((const char *)feed->unread.data + feed->taken, left);
	return line ? add_perf_map_line(jit, line, line + strlen(line), err)
		    : fail_memory(err, "reading dynamic symbols");
}

/* Returns 1 if there was more. */
static int read_from(int fd, struct jit_feed *feed, struct symd_error *err)
{
	struct buffer *unread = &feed->unread;
	if (feed->taken)
		memmove(unread->data, unread->data + feed->taken, unread->size - feed->taken);
	unread->size -= feed->taken;
	feed->taken = 0;
	if (unread->size > MAX_RECORD_SIZE)
		return fail(err, E2BIG, "%s has a record of more than %zu MiB", feed->name,
			    MAX_RECORD_SIZE / MIB);

	size_t size = MAX(READ_SIZE, unread->size);
	uint8_t *to = buffer_reserve(unread, size);
	if (!to)
		return fail_memory(err, "reading dynamic symbols");
	ssize_t got = TEMP_FAILURE_RETRY(pread(fd, to, size, (off_t)feed->offset));
	if (got < 0)
		return fail_errno(err, "cannot read %s", feed->name);
	unread->size += (size_t)got;
	feed->offset += (uint64_t)got;
	return got > 0;
}

static bool is_same_file(const struct jit_feed *feed, const struct stat *st)
{
	return feed->device == st->st_dev && feed->inode == st->st_ino;
}

static int read_more(struct jit_feed *feed, struct symd_error *err)
{
	if (feed->fd >= 0)
		return read_from(feed->fd, feed, err);

	struct stat st;
	if (stat(feed->name, &st) == 0 && is_same_file(feed, &st) &&
	    (uint64_t)st.st_size <= feed->offset) {
		if (feed->taken == feed->unread.size) {
			buffer_clear(&feed->unread);
			feed->taken = 0;
		}
		return 0;
	}
	AUTO_CLOSE int fd = open_regular(feed->name);
	if (fd < 0)
		return fail(err, -fd, "cannot open %s: %s", feed->name, file_problem(fd));
	if (fstat(fd, &st) < 0 || !is_same_file(feed, &st))
		return fail(err, ESTALE, "%s was replaced while it was being read", feed->name);
	return read_from(fd, feed, err);
}

static int take_one(struct jit_feed *feed, struct symd_jit *jit, uint64_t until_ns,
		    struct symd_error *err)
{
	size_t left = feed->unread.size - feed->taken;
	if (left < (feed->take ? 1 : sizeof(uint32_t)))
		return 0;

	struct cursor c = cursor_over(bytes_of(feed->unread.data + feed->taken, left), false);
	if (!feed->take) {
		if (memcmp(c.at, "\xff\xfe", 2) == 0 || memcmp(c.at, "\xfe\xff", 2) == 0)
			return fail(err, EILSEQ, "%s is UTF-16; convert it to UTF-8", feed->name);
		uint32_t magic = load_u32(c.at);
		bool is_dump = magic == JITDUMP_MAGIC || bswap_32(magic) == JITDUMP_MAGIC;
		feed->take = is_dump ? jitdump_take_header : take_perf_map_line;
	}
	int r = feed->take(feed, jit, &c, until_ns, err);
	feed->taken += r == 1 ? left - cursor_left(&c) : 0;
	return r;
}

static int catch_up(struct jit_feed *feed, struct symd_jit *jit, uint64_t until_ns,
		    struct symd_error *err)
{
	uint64_t began_at = feed->offset;
	int r = 1;
	while (r == 1)
		if ((r = take_one(feed, jit, until_ns, err)) == 0)
			r = read_more(feed, err);
	return r == 0 && feed->offset > began_at ? peek_at_last_line(feed, jit, err) : MIN(r, 0);
}

int symd_jit_update(struct symd_jit *jit, uint64_t until_ns, struct symd_error *err)
{
	int failure = 0;
	ARRAY_FOREACH(feed, &jit->feeds) {
		int r = (*feed)->has_failed ? 0 : catch_up(*feed, jit, until_ns, err);
		if (r < 0) {
			close_owned(&(*feed)->fd);
			(*feed)->has_failed = true;
			failure = r;
		}
	}
	return failure;
}

/* Takes the unwinding records that the feed has yet to reach, so that one conversion serves a whole
 * recording. The feed meets any fault in the file again by itself. */
static void read_ahead(const struct jit_feed *feed, struct symd_jit *jit)
{
	if (feed->has_failed || !feed->machine)
		return;
	struct jit_feed ahead = {
		.fd = feed->fd,
		.name = feed->name,
		.device = feed->device,
		.inode = feed->inode,
		.offset = feed->offset - (feed->unread.size - feed->taken),
		.take = feed->take,
		.big_endian = feed->big_endian,
		.reads_ahead = true,
		.machine = feed->machine,
	};
	catch_up(&ahead, jit, UINT64_MAX, NULL);
	clear_buffers(&ahead);
}

int symd_jit_read_rules(struct symd_jit *jit, struct symd *symd, struct symd_error *err)
{
	if (jit->records.converted_count == jit->records.all.count)
		return 0;
	ARRAY_FOREACH(feed, &jit->feeds)
		read_ahead(*feed, jit);
	int r = jit_records_convert(&jit->records, symd, err);
	return r < 0 ? fail_within(err, r, "cannot use a jitdump's unwinding records") : 0;
}

void symd_jit_close_files(struct symd_jit *jit)
{
	ARRAY_FOREACH(feed, &jit->feeds)
		close_owned(&(*feed)->fd);
}

/* ---- Finding files ---- */

/* Takes `fd`. Anyone can write to /tmp, so the file must be of `owner`, of us or of root. */
static int follow(struct symd_jit *jit, int fd, const char *path, uid_t owner,
		  struct symd_error *err)
{
	AUTO_CLOSE int owned = fd;
	if (fd < 0)
		return fail(err, -fd, "cannot open %s: %s", path, file_problem(fd));
	struct stat st;
	if (fstat(fd, &st) < 0 ||
	    (owner != (uid_t)-1 && st.st_uid != owner && st.st_uid != geteuid() && st.st_uid != 0))
		return fail(err, EPERM, "%s belongs to another user than its process", path);
	ARRAY_FOREACH(feed, &jit->feeds)
		if (is_same_file(*feed, &st))
			return 0;

	OWNED(jit_feed) feed = calloc(1, sizeof(*feed));
	if (feed)
		*feed = (struct jit_feed){.fd = MOVE_FD(owned),
					  .name = strdup(path),
					  .device = st.st_dev,
					  .inode = st.st_ino};
	if (!feed || !feed->name || !array_reserve(&jit->feeds, 1))
		return fail_memory(err, "following dynamic symbols");
	jit->feeds.items[jit->feeds.count++] = MOVE(feed);
	return 0;
}

int symd_jit_follow(struct symd_jit *jit, const char *path, struct symd_error *err)
{
	return follow(jit, open_regular(path), path, (uid_t)-1, err);
}

/* The last number on the line of a process's status that starts with `key`. */
static unsigned long last_number(struct buffer *status, const char *key, unsigned long otherwise)
{
	const char *line = strstr(buffer_text(status), key);
	const char *last = line ? memrchr(line, '\t', strcspn(line + 1, "\n") + 1) : NULL;
	return last ? strtoul(last, NULL, 10) : otherwise;
}

/* A runtime maps its jitdump, so that perf learns where it is. This cuts `maps` into lines. */
static const char *find_jitdump(char *maps, unsigned long inner_pid)
{
	char name[32];
	snprintf(name, sizeof(name), "jit-%lu.dump", inner_pid);
	const char *found = NULL;
	for (const char *line; (line = strsep(&maps, "\n"));) {
		const char *path = strchr(line, '/');
		if (path && strcmp(basename(path), name) == 0)
			found = path;
	}
	return found;
}

int symd_jit_follow_process(struct symd_jit *jit, uint32_t pid, struct symd_error *err)
{
	SCOPED(buffer) status = {0};
	SCOPED(buffer) maps = {0};
	int r = proc_read(pid, "status", &status, err);
	if (r < 0 || (r = proc_read(pid, "maps", &maps, err)) < 0)
		return r == -ENOENT ? fail(err, ESRCH, "there is no process %u", pid) : r;

	/* The last of the pids is that of the innermost namespace; the last uid owns new files. */
	unsigned long inner_pid = last_number(&status, "\nNSpid:", pid);
	uid_t owner = (uid_t)last_number(&status, "\nUid:", 0);

	/* The jitdump has all that the map has, and lines. */
	char path[PATH_MAX];
	const char *dump = find_jitdump((char *)maps.data, inner_pid);
	if (dump) {
		snprintf(path, sizeof(path), "/proc/%u/root%s", pid, dump);
		int fd = open_regular(path);
		if (fd >= 0)
			return follow(jit, fd, path, owner, err);
	}

	snprintf(path, sizeof(path), "/proc/%u/root/tmp/perf-%lu.map", pid, inner_pid);
	/* A link would be resolved in our root, not in the process's. */
	struct stat st;
	int fd = lstat(path, &st) == 0 && S_ISLNK(st.st_mode) ? -ELOOP : open_regular(path);
	return follow(jit, fd, path, owner, err);
}
