#include "daemon/uploads/intake.h"

#include <sys/statvfs.h>

#include "daemon/cache/disk/sweep.h"
#include "daemon/cache/indexer.h"

#define INSPECTION_TIMEOUT_MS 120000

/* Half of what the cache leaves free, so that a full cache does not keep uploads out. */
static bool disk_has_room(int fd, uint64_t size)
{
	struct statvfs disk;
	return fstatvfs(fd, &disk) < 0 || disk.f_blocks == 0 ||
	       (uint64_t)disk.f_bavail * disk.f_frsize >= size + disk_reserve(&disk) / 2;
}

int intake_append(struct intake *intake, struct bytes piece, struct symd_error *err)
{
	int r = intake->hasher ? 0 : objects_open_draft(intake->globals, &intake->draft, err);
	if (r < 0)
		return r;
	if (!intake->hasher && !(intake->hasher = hasher_new()))
		return fail_memory(err, "receiving a file");
	if (!disk_has_room(intake->draft.write_fd, piece.size))
		return fail(err, ENOSPC, "the daemon's disk is nearly full");
	if (write_all(intake->draft.write_fd, piece.data, piece.size) < 0)
		return fail_errno(err, "cannot write the file");
	hasher_add(intake->hasher, piece.data, piece.size);
	intake->size += piece.size;
	return 0;
}

static int take_report(struct intake *intake, struct bytes text, struct symd_error *err)
{
	struct file_report *report = &intake->report;
	if (text.size == sizeof(*report))
		memcpy(report, text.data, sizeof(*report));
	if (report->kind >= FILE_KIND_COUNT || report->id_size == 0 ||
	    report->id_size > REPORT_MAX_ID_SIZE || report->unit_count > REPORT_MAX_UNITS)
		return fail(err, EPROTO, "symd-index sent a malformed report");
	return 0;
}

int intake_inspect(struct intake *intake, struct symd_error *err)
{
	SCOPED(buffer) text = {0};
	SCOPED(buffer) log = {0};
	atomic_uint percent_done = 0;
	SCOPED(indexer) indexer = {.sources = &log, .percent_done = &percent_done};
	struct packet command = {
		.type = PACKET_INSPECT, .fds = {intake->draft.read_fd}, .fd_count = 1};
	int r = indexer_start(&indexer, intake->globals, INSPECTION_TIMEOUT_MS, 0, err);
	if (r == 0)
		r = indexer_ask(&indexer, &command, NULL, &text, err);
	if (r == 0)
		r = take_report(intake, buffer_bytes(&text), err);
	if (r == -ENOEXEC || r == -EPROTO)
		return fail_within(err, -ENOEXEC, "the body is no usable ELF or .sym file");
	return r;
}

int intake_store(struct intake *intake, const char *tenant, struct symd_error *err)
{
	SCOPED(objects) objects = {.globals = intake->globals, .err = err};
	int r = catalog_add(&objects, tenant, &intake->report, hasher_digest(intake->hasher),
			    &intake->draft);
	if (r == 0) {
		counter_add(intake->globals, COUNTER_UPLOADS, 1);
		counter_add(intake->globals, COUNTER_UPLOADED_BYTES, intake->size);
	}
	return r;
}

void intake_clear(struct intake *intake)
{
	draft_clear(&intake->draft);
	free(MOVE(intake->hasher));
}
