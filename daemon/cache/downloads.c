/* Files from debuginfod. Once the indexer has confirmed its build id, a file lies beside the shared
 * parts, where it is found like one in a debug directory and counts toward the disk budget. */

#include <fcntl.h>
#include <sys/file.h>

#include "base/hash.h"
#include "base/text.h"
#include "daemon/cache/builder.h"
#include "daemon/cache/indexer.h"

#define MAX_ID_SIZE 64 /* that libdebuginfod takes */
#define MAX_ROUNDS 3   /* in case a sweep deletes the files as they come */
#define MAX_WANTS 3
#define INSPECTION_NICENESS 2
#define INSPECTION_TIMEOUT_MS 60000

/* One file on its way, in a folder of its own among the drafts. */
struct download {
	struct build *build;
	struct wanted wanted;
	struct buffer folder;
	int folder_lock;
	struct buffer path;
	struct buffer lacks; /* the files that it wants in turn, encoded */
	struct symd_error error;
};

static void download_clear(struct download *d)
{
	if (d->folder_lock >= 0)
		remove_tree(buffer_text(&d->folder));
	close_owned(&d->folder_lock);
	buffer_clear(&d->folder);
	buffer_clear(&d->path);
	buffer_clear(&d->lacks);
}

/* An outage is remembered for the module as a whole, under ROLE_COUNT. */
static uint64_t backoff_key(struct bytes id, enum file_role role)
{
	return hash_bytes(id.data, id.size) + role;
}

static bool is_worth_asking(struct build *build, const struct wanted *wanted)
{
	struct backoffs *backoffs = &build->globals->backoffs;
	SCOPED(buffer) path = {0};
	store_download_path(build->globals->config, wanted, &path);
	return wanted->role <= ROLE_DWZ && wanted->id.size && wanted->id.size <= MAX_ID_SIZE &&
	       access(buffer_text(&path), F_OK) < 0 &&
	       backoff_check(backoffs, backoff_key(wanted->id, wanted->role), NULL) == 0 &&
	       backoff_check(backoffs, backoff_key(wanted->id, ROLE_COUNT),
			     &build->remote.outage) == 0;
}

/* ---- One file ---- */

/* The lock tells a sweep that the folder was not left by a killed daemon. */
static int make_folder(struct download *d)
{
	make_directories(store_root_path(d->build->globals, STORE_DRAFT_DIR, &d->folder));
	buffer_append_text(&d->folder, "/XXXXXX");
	if (*buffer_text(&d->folder) && mkdtemp((char *)d->folder.data))
		d->folder_lock = open(buffer_text(&d->folder), O_RDONLY | O_CLOEXEC);
	if (d->folder_lock < 0 || flock(d->folder_lock, LOCK_SH) < 0)
		return fail(&d->error, FETCH_OUTAGE, "cannot write to the cache: %s",
			    strerrordesc_np(errno));
	buffer_printf(&d->path, "%s/" DOWNLOAD_NAME, buffer_text(&d->folder));
	return 0;
}

static int transfer(struct download *d)
{
	SCOPED(helper) fetcher = {0};
	struct packet command = {
		.type = PACKET_DOWNLOAD, .value = d->wanted.role, .text = d->wanted.id};
	int r = make_folder(d);
	if (r == 0)
		r = fetcher_start_debuginfod(&fetcher, d->build->globals, buffer_text(&d->folder),
					     &d->error);
	return r < 0 ? r : fetcher_ask(&fetcher, &command, NULL, &d->error);
}

/* libdebuginfod checks nothing, and only the indexer may parse the file. */
static int inspect(struct download *d)
{
	AUTO_CLOSE int fd = open_regular(buffer_text(&d->path));
	if (fd < 0)
		return fail(&d->error, FETCH_OUTAGE, "cannot open it: %s", file_problem(fd));

	struct globals *globals = d->build->globals;
	SCOPED(buffer) id = {0};
	SCOPED(buffer) log = {0};
	atomic_uint percent_done = 0;
	SCOPED(indexer) indexer = {.sources = &log, .percent_done = &percent_done};
	struct packet open = {.type = PACKET_OPEN_FILE, .fds = {fd}, .fd_count = 1};
	int r = indexer_start(&indexer, globals, INSPECTION_TIMEOUT_MS, INSPECTION_NICENESS,
			      &d->error);
	if (r == 0)
		r = indexer_ask(&indexer, &open, NULL, &id, &d->error);
	struct code_fingerprint code;
	if (r == 0 && !bytes_equal(module_key_split(buffer_bytes(&id), &code), d->wanted.id))
		return fail(&d->error, ENOEXEC, "the server sent a file of another build id");
	if (r == 0)
		r = indexer_ask(&indexer, &(struct packet){.type = PACKET_LACKS}, NULL, &d->lacks,
				&d->error);
	return r;
}

static int install(struct download *d)
{
	struct globals *globals = d->build->globals;
	SCOPED(buffer) folder = {0};
	SCOPED(buffer) target = {0};
	store_module_path(globals->config, SHARED_OWNER, d->wanted.id, &folder);
	store_download_path(globals->config, &d->wanted, &target);

	struct stat st;
	if (stat(buffer_text(&d->path), &st) < 0 || make_directories(buffer_text(&folder)) < 0 ||
	    rename(buffer_text(&d->path), buffer_text(&target)) < 0)
		return fail(&d->error, FETCH_OUTAGE, "cannot save it: %s", strerrordesc_np(errno));
	globals->cache_bytes += (uint64_t)st.st_size;
	d->build->remote.downloaded = true;
	counter_add(globals, COUNTER_DOWNLOADS, 1);
	return 0;
}

/* A server that sends a bad file would send it again, so that counts as a miss. */
static void note_failure(struct download *d, int r, uint64_t asked_ms)
{
	struct globals *globals = d->build->globals;
	SCOPED(buffer) id = {0};
	text_append_hex(&id, d->wanted.id);
	error_prefix(&d->error, r, "cannot download the %s %s", file_role_name(d->wanted.role),
		     buffer_text(&id));
	log_line(&globals->logger, r == -ENOENT ? LOG_DEBUG : LOG_WARNING, "%s", d->error.message);
	sources_add_line(&d->build->targets[0].sources, "%s", d->error.message);
	counter_add(globals, r == -ENOENT ? COUNTER_DOWNLOAD_MISSES : COUNTER_DOWNLOAD_FAILURES, 1);

	if (r != -FETCH_OUTAGE && !build_failure_is_transient(r)) {
		backoff_start(&globals->backoffs, backoff_key(d->wanted.id, d->wanted.role),
			      &d->error, globals->config->miss_memory_ms);
		return;
	}
	d->error.code = FETCH_OUTAGE;
	d->build->remote.outage = d->error;
	backoff_start(&globals->backoffs, backoff_key(d->wanted.id, ROLE_COUNT), &d->error,
		      outage_memory_ms(globals->config, asked_ms));
}

static int download(struct build *build, const struct wanted *wanted, bool with_side_files);

/* They are put in place before the file itself, so that no job converts it without them. */
static int download_side_files(struct download *d)
{
	struct build *build = d->build;
	struct cursor c = cursor_over(buffer_bytes(&d->lacks), false);
	int r = 0;
	struct wanted lack;
	for (unsigned i = 0; r == 0 && i < MAX_WANTS && wanted_decode(&c, &lack); i++)
		if (lack.role != d->wanted.role &&
		    (lack.role != ROLE_MODULE || !build->offered.count))
			r = download(build, &lack, false);
	return r;
}

/* Fails only with ECANCELED. */
static int download(struct build *build, const struct wanted *wanted, bool with_side_files)
{
	if (!is_worth_asking(build, wanted))
		return 0;

	SCOPED(download) d = {.build = build, .wanted = *wanted, .folder_lock = -1};
	uint64_t asked_ms = monotonic_ms();
	int r = transfer(&d);
	if (r == 0)
		r = inspect(&d);
	if (r == 0 && with_side_files)
		r = download_side_files(&d);
	if (r == 0)
		r = install(&d);
	if (r < 0 && r != -ECANCELED)
		note_failure(&d, r, asked_ms);
	return r == -ECANCELED ? fail(&build->error, ECANCELED, "the daemon is stopping") : 0;
}

/* ---- What a target lacks ---- */

/* With no part yet, the debug file says whether the binary is needed too. */
static size_t list_wants(struct build *build, struct wanted wants[MAX_WANTS])
{
	const struct part *part = part_of(target_best(&build->targets[0]));
	size_t count = 0;
	if (!part) {
		wants[0] = wanted_by_id(ROLE_DEBUG, buffer_bytes(&build->build_id));
		if (!is_worth_asking(build, &wants[0]))
			wants[0].role = ROLE_MODULE;
		return is_worth_asking(build, &wants[0]);
	}
	for (struct cursor c = part_wanted(part);
	     count < MAX_WANTS && wanted_decode(&c, &wants[count]);)
		count += is_worth_asking(build, &wants[count]);
	return count;
}

int downloads_fetch_missing(struct build *build)
{
	/* Whoever uploaded a part has tried already; the next look at it is not waited for. */
	if (!build->globals->config->debuginfod || build->parent || build->remote.took_part ||
	    build->remote.download_rounds == MAX_ROUNDS)
		return 0;

	struct wanted wants[MAX_WANTS];
	size_t count = list_wants(build, wants);
	if (count == 0)
		return 0;
	if (build->pool != POOL_DOWNLOAD)
		return build_move(build, POOL_DOWNLOAD);

	build->remote.download_rounds++;

	/* The jobs for a module's parts all come here at once, and the first downloads for them
	 * all. */
	AUTO_CLOSE int lock = -1;
	int r = store_lock_downloads(build->globals, SHARED_OWNER, buffer_bytes(&build->build_id),
				     build_lock_deadline_ms(build), &lock, &build->error);
	for (size_t i = 0; r == 0 && i < count; i++)
		r = download(build, &wants[i], wants[i].role == ROLE_DEBUG);
	return r < 0 ? r : build_move(build, POOL_DISK);
}
