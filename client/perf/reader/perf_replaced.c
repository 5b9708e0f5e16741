/* perf reads build ids when it stops, from the files that then lie at the recorded paths. If a
 * program was rebuilt meanwhile, its earlier runs would get the id, and the names, of the last
 * build. Two things show that: later mappings of the same path, and the times of the file. */
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/io.h"
#include "perf/reader/perf_internal.h"

/* File systems take their times from a clock that lags by up to a tick. */
#define CLOCK_SLACK_NS 20000000

static uint64_t place_key(const struct perf_mapping *mapping)
{
	return (hash_bytes(mapping->path, strlen(mapping->path)) + 2 * mapping->device) | 1;
}

static bool note_mapping(struct perf_data *data, const struct perf_record *record)
{
	const struct perf_mapping *mapping = &record->mapping;
	struct perf_last_file file = {.time_ns = record->time_ns,
				      .inode = mapping->inode,
				      .inode_generation = mapping->inode_generation};
	uint64_t *position = int_map_at(&data->last_file_positions, place_key(mapping));
	if (!position || (!*position && !array_push(&data->last_files, file)))
		return false;
	if (!*position)
		*position = data->last_files.count;
	if (data->last_files.items[*position - 1].time_ns < file.time_ns)
		data->last_files.items[*position - 1] = file;
	return true;
}

static void scan_records(struct perf_data *data, struct cursor c)
{
	SCOPED(arena) arena = {0};
	while (cursor_left(&c) && !data->out_of_memory) {
		struct perf_event_header header;
		header.type = cursor_u32(&c);
		header.misc = cursor_u16(&c);
		header.size = cursor_u16(&c);
		struct cursor body = cursor_slice(&c, header.size - sizeof(header));
		if (header.type == PERF_RECORD_AUXTRACE)
			cursor_skip(&c, cursor_u64(&body));

		struct perf_record record;
		if ((header.type != PERF_RECORD_MMAP2 && header.type != PERF_RECORD_EXIT) ||
		    !perf_peek(data, &header, body, &arena, &record))
			continue;
		data->last_seen_ns = MAX(data->last_seen_ns, record.time_ns);
		if (record.kind == PERF_IS_MAPPING && record.mapping.inode)
			data->out_of_memory |= !note_mapping(data, &record);
		arena_reset(&arena);
	}
}

static void find_last_files(struct perf_data *data)
{
	uint64_t start = data->unscanned_start;
	data->unscanned_start = 0;
	size_t size = MIN(data->end, data->facts.size);
	void *file = mmap(NULL, size, PROT_READ, MAP_PRIVATE, data->fd, 0);
	if (file == MAP_FAILED)
		return;
	scan_records(data, cursor_from(bytes_of(file, size), start, false));
	munmap(file, size);
}

/* A new file often gets the old one's inode, with another generation. perf gives none for what was
 * mapped before it began. */
static bool has_successor(const struct perf_data *data, const struct perf_record *record)
{
	const struct perf_mapping *mapping = &record->mapping;
	uint64_t position = int_map_get(&data->last_file_positions, place_key(mapping));
	const struct perf_last_file *last = position ? &data->last_files.items[position - 1] : NULL;
	if (!last || last->time_ns <= record->time_ns)
		return false;
	return last->inode != mapping->inode ||
	       (mapping->inode_generation && last->inode_generation != mapping->inode_generation);
}

/* The recording's own file was being written for as long as perf ran. A copy of it was not, so it
 * accuses no file that was copied along with it. */
static bool changed_while_recording(const struct perf_data *data, const struct perf_record *record)
{
	const struct perf_facts *facts = &data->facts;
	struct stat st;
	if (!facts->created_unix_ns || stat(record->mapping.path, &st) < 0)
		return false;
	uint64_t changed_ns = timespec_ns(st.st_ctim);
	if (changed_ns <= facts->created_unix_ns || changed_ns > facts->modified_unix_ns)
		return false;
	if (st.st_ino != record->mapping.inode)
		return true;

	/* The recording went on for at least this long after the mapping. */
	uint64_t rest_ns = data->last_seen_ns - MIN(record->time_ns, data->last_seen_ns);
	return timespec_ns(st.st_mtim) + rest_ns > facts->modified_unix_ns + CLOCK_SLACK_NS;
}

/* Whether the mapped file has lain at its path since before the recording. Most have, which spares
 * the scan. */
static bool is_untouched(struct perf_data *data, const struct perf_mapping *mapping)
{
	const uint64_t facts[] = {place_key(mapping), mapping->inode, mapping->inode_generation};
	uint64_t *known = int_map_at(&data->untouched, hash_bytes(facts, sizeof(facts)) | 1);
	if (!known || *known)
		return known;

	struct stat st;
	long generation = 0;
	AUTO_CLOSE int fd = open_regular(mapping->path);
	if (fd < 0 || fstat(fd, &st) < 0 ||
	    (mapping->inode_generation && ioctl(fd, FS_IOC_GETVERSION, &generation) == 0 &&
	     (uint32_t)generation != (uint32_t)mapping->inode_generation))
		return false;
	*known = st.st_ino == mapping->inode &&
		 timespec_ns(st.st_ctim) <= data->facts.created_unix_ns;
	return *known;
}

bool perf_was_replaced(struct perf_data *data, const struct perf_record *record)
{
	const struct perf_mapping *mapping = &record->mapping;
	if (!mapping->inode || !mapping->executable)
		return false;
	if (data->unscanned_start && !is_untouched(data, mapping))
		find_last_files(data);
	return data->last_files.count &&
	       (has_successor(data, record) || changed_while_recording(data, record));
}
