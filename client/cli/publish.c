#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/io.h"
#include "cli/commands.h"
#include "cli/file_set.h"
#include "render/json.h"
#include "render/print.h"

#define POLL_US 2000

/* A daemon for one command, with a cache that is deleted afterwards. Unlike one that is started on
 * demand, it has all of the command's environment, and so its credentials. Zero is not started. */
struct private_daemon {
	pid_t pid;
	struct buffer folder;
	struct buffer socket;
};

static int make_folder(struct private_daemon *daemon, struct symd_error *err)
{
	const char *parent = getenv("TMPDIR");
	SCOPED(buffer) name = {0};
	buffer_printf(&name, "%s/symd-XXXXXX", parent && *parent ? parent : "/tmp");
	if (!*buffer_text(&name) || !mkdtemp((char *)name.data))
		return fail_errno(err, "cannot create %s", buffer_text(&name));
	buffer_append_text(&daemon->folder, buffer_text(&name));
	buffer_printf(&daemon->socket, "%s/socket", buffer_text(&name));
	return 0;
}

/* It ends with the command, however that ends. */
static int spawn(struct private_daemon *daemon, const char *option, const char *value, int log_fd,
		 struct symd_error *err)
{
	AUTO_FREE char *own = realpath("/proc/self/exe", NULL);
	if (!own)
		return fail_errno(err, "cannot find its own executable");
	SCOPED(buffer) program = {0};
	buffer_printf(&program, "%s/symd", dirname(own));
	const char *path = buffer_text(&program);

	if ((daemon->pid = fork()) == 0) {
		prctl(PR_SET_PDEATHSIG, SIGTERM);
		dup2(log_fd, STDERR_FILENO);
		unsetenv("NOTIFY_SOCKET");
		execl(path, path, "--config", "/dev/null", "--socket", buffer_text(&daemon->socket),
		      "--cache-dir", buffer_text(&daemon->folder), "--state-dir", "/nonexistent",
		      option, value, NULL);
		perror(path);
		_exit(EXIT_FAILURE);
	}
	return daemon->pid < 0 ? fail_errno(err, "cannot start a daemon") : 0;
}

static int explain_exit(int log_fd, struct symd_error *err)
{
	char text[sizeof(err->message)] = "";
	if (pread(log_fd, text, sizeof(text) - 1, 0) <= 0)
		return fail(err, ECHILD, "the daemon ended without a word");
	return fail(err, ECHILD, "%.*s", (int)strcspn(text, "\n"), text);
}

/* Starts symd with one more option and its value, and connects `cli` to it. */
static int private_daemon_start(struct private_daemon *daemon, struct cli *cli, const char *option,
				const char *value, struct symd_error *err)
{
	AUTO_CLOSE int log_fd = memfd_create("symd-log", MFD_CLOEXEC);
	int r = log_fd < 0 ? fail_errno(err, "cannot start a daemon") : make_folder(daemon, err);
	if (r < 0 || (r = spawn(daemon, option, value, log_fd, err)) < 0)
		return r;

	cli->options.socket_path = buffer_text(&daemon->socket);
	cli->options.flags |= SYMD_NO_START;
	while ((r = cli_connect(cli, err)) == -ECONNREFUSED) {
		if (waitpid(daemon->pid, NULL, WNOHANG) != 0) {
			daemon->pid = 0;
			return explain_exit(log_fd, err);
		}
		usleep(POLL_US);
	}
	return r;
}

static void private_daemon_clear(struct private_daemon *daemon)
{
	if (daemon->pid > 0 && kill(daemon->pid, SIGTERM) == 0)
		TEMP_FAILURE_RETRY(waitpid(daemon->pid, NULL, 0));
	remove_tree(buffer_text(&daemon->folder));
	buffer_clear(&daemon->folder);
	buffer_clear(&daemon->socket);
}

struct publishing {
	struct cli *cli;
	bool json;
	bool withdraws;
	bool uploads; /* the files, to a server */
	struct symd_publication upload;
	struct buffer location; /* of that */
	uint32_t flags;
	struct file_set set;
	size_t failure_count;
	bool used_dwz; /* by some module that was published */
	bool used_split_dwarf;
};

static void publishing_clear(struct publishing *p)
{
	file_set_clear(&p->set);
	buffer_clear(&p->location);
}

static void print_publication(struct publishing *p, const struct symd_module *module,
			      const char *path, const struct symd_publication *publication)
{
	struct buffer *out = &p->cli->console.out;
	if (p->json) {
		json_open(out, NULL, '{');
		json_hex(out, "build_id", build_id_of(module));
		json_string(out, "file", path);
		json_string(out, "location", publication->location);
		if (!p->withdraws)
			json_number(out, "size", publication->size);
		json_close(out, "}\n");
		return;
	}
	SCOPED(buffer) size = {0};
	print_size(&size, publication->size);
	text_append_hex(out, build_id_of(module));
	if (p->withdraws)
		print_line(out, "  withdrawn from %s", publication->location);
	else
		print_line(out, "  %s  %s in %s", path, buffer_text(&size), publication->location);
}

static void note_failure(struct publishing *p, const struct symd_error *err)
{
	console_warn(&p->cli->console, "%s%s", err->message,
		     err->code == ENODATA
			     ? "; name a file that has what it lacks, or give --incomplete"
		     : err->code == EUCLEAN ? "; name an intact file, or give --incomplete"
					    : "");
	p->failure_count++;
}

/* The daemon knows only that it found no DWARF, and would ask for a file that may have been named.
 */
static void explain_lack(const given_array *files, struct symd_error *err)
{
	const struct given_file *binary = files->items[0], *debug = NULL;
	if (binary->kind == GIVEN_DEBUG) {
		fail(err, ENODATA,
		     "cannot publish %s: it is a debug file, and no binary that was named %s",
		     binary->path, binary->build_id.size ? "has its build id" : "links to it");
		return;
	}
	ARRAY_FOREACH(file, files) {
		if ((*file)->has_dwarf)
			return;
		if ((*file)->kind == GIVEN_DEBUG)
			debug = *file;
	}
	if (debug)
		fail(err, ENODATA, "cannot publish %s: %s has no DWARF", binary->path, debug->path);
	else if (binary->has_symtab && !*binary->debug_link)
		fail(err, ENODATA, "cannot publish %s: it has no DWARF, and links to no debug file",
		     binary->path);
}

/* Each file is offered before any is published, in case it holds more than the first. */
static int open_modules(struct publishing *p, const given_array *files,
			struct symd_module **modules, struct symd_error *err)
{
	int r = 0;
	for (size_t i = 0; r == 0 && i < files->count; i++)
		if (i == 0 || files->items[i]->build_id.size)
			r = cli_open_module(p->cli, files->items[i]->path, 0, &modules[i], err);
	return r;
}

static int note_inputs(struct publishing *p, struct symd_module *module, struct symd_error *err)
{
	const struct symd_module_info *info;
	int r = symd_module_describe(module, SYMD_PART_LINES, p->cli->result, &info, err);
	if (r < 0)
		return r;
	for (const struct symd_part_info *const *part = info->parts; *part; part++) {
		for (const char *const *input = (*part)->inputs; *input; input++) {
			p->used_dwz |= strcmp(*input, "dwz") == 0;
			p->used_split_dwarf |= strcmp(*input, "split-dwarf") == 0;
		}
	}
	return 0;
}

static bool repeats_earlier(struct symd_module *const *modules, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (modules[i] && bytes_equal(build_id_of(modules[i]), build_id_of(modules[index])))
			return true;
	return false;
}

/* The server has the files by now. It must be able to make whole parts of them. */
static int check_upload(struct publishing *p, struct symd_module *module, const char *path,
			const struct symd_publication **ret, struct symd_error *err)
{
	const struct symd_module_info *info;
	int r = symd_module_describe(module, SYMD_PART_LINES | SYMD_PART_UNWIND, p->cli->result,
				     &info, err);
	if (r < 0)
		return r;
	if (info->status != SYMD_OK)
		return fail(err, EIO, "cannot publish %s: %s", path, info->reason);

	bool must_be_whole = !(p->flags & SYMD_PUBLISH_INCOMPLETE);
	if (must_be_whole && *info->wanted)
		return fail(err, ENODATA, "cannot publish %s: the server lacks its %.*s", path,
			    (int)strcspn(info->wanted, "\n"), info->wanted);
	p->upload = (struct symd_publication){.location = buffer_text(&p->location)};
	for (const struct symd_part_info *const *part = info->parts; *part; part++) {
		if (must_be_whole && *(*part)->notes)
			return fail(err, EUCLEAN,
				    "cannot publish %s: its %s came of a damaged file: %.*s", path,
				    (*part)->name, (int)strcspn((*part)->notes, "\n"),
				    (*part)->notes);
		p->upload.size += (*part)->size;
	}
	*ret = &p->upload;
	return 0;
}

/* Every binary is published, since one build id does not show that they have the same code. */
static int publish_module(struct publishing *p, const given_array *files, struct symd_error *err)
{
	AUTO_FREE struct symd_module **modules = calloc(files->count, sizeof(void *));
	if (!modules)
		return fail_memory(err, "publishing");
	p->set.subject = files->items[0];
	int r = open_modules(p, files, modules, err);
	for (size_t i = 0; r == 0 && i < files->count; i++) {
		if (i > 0 && files->items[i]->kind != GIVEN_BINARY)
			continue;
		bool repeats = repeats_earlier(modules, i);
		uint32_t flags = p->flags & ~(uint32_t)(repeats ? SYMD_PUBLISH_REPLACE : 0);
		const struct symd_publication *publication = NULL;
		if (p->uploads && !p->withdraws)
			r = check_upload(p, modules[i], files->items[i]->path, &publication, err);
		else if (!p->withdraws)
			r = symd_module_publish(modules[i], flags, p->cli->result, &publication,
						err);
		else if (!repeats)
			r = symd_module_withdraw(modules[i], flags, p->cli->result, &publication,
						 err);
		if (r == 0 && !repeats)
			print_publication(p, modules[i], files->items[i]->path, publication);
	}
	if (r == 0 && !p->withdraws)
		r = note_inputs(p, modules[0], err);
	if (r == -ENODATA)
		explain_lack(files, err);
	for (size_t i = 0; i < files->count; i++)
		symd_module_close(modules[i]);
	return r;
}

static int publish_with_relatives(struct publishing *p, struct given_file *file,
				  struct symd_error *err)
{
	AUTO_FREE given_array files = {0};
	if (!file_set_relatives(&p->set, file, &files))
		return fail_memory(err, "publishing");
	ARRAY_FOREACH(relative, &files)
		(*relative)->is_done = true;
	if (publish_module(p, &files, err) < 0)
		note_failure(p, err);
	return console_flush(&p->cli->console, err);
}

/* Files that hold more come first. A debug file leads only if no binary has claimed it. */
static int publish_modules(struct publishing *p, struct symd_error *err)
{
	int r = 0;
	for (enum given_kind kind = GIVEN_BINARY; kind <= GIVEN_DEBUG; kind++)
		for (int has_dwarf = 1; has_dwarf >= 0; has_dwarf--)
			ARRAY_FOREACH(file, &p->set.files)
				if (r == 0 && (*file)->kind == kind &&
				    (*file)->has_dwarf == has_dwarf && !(*file)->is_done)
					r = publish_with_relatives(p, *file, err);
	return r;
}

static const char *const side_kinds[] = {
	[GIVEN_DWZ] = "a dwz file",
	[GIVEN_DWO] = "a .dwo file",
	[GIVEN_DWP] = "a .dwp file",
	[GIVEN_OBJECT] = "an object with no build id",
};

/* Which of several side files were read is not known of a module that was indexed earlier. So they
 * are reported only if no module has any of their kind. A folder may hold strays beside its
 * modules. */
static void report_unused(struct publishing *p)
{
	bool has_module = false;
	ARRAY_FOREACH(file, &p->set.files)
		has_module |= (*file)->kind <= GIVEN_DEBUG;

	ARRAY_FOREACH(item, &p->set.files) {
		const struct given_file *file = *item;
		bool used = file->kind == GIVEN_DWZ ? p->used_dwz : p->used_split_dwarf;
		if (file->kind <= GIVEN_DEBUG || used ||
		    (has_module && (file->in_folder || p->withdraws)))
			continue;
		console_warn(&p->cli->console, "%s is %s, and of no binary that was named",
			     file->path, side_kinds[file->kind]);
		p->failure_count++;
	}
}

/* A server stores side files under ids of their own, and other modules may use them. */
static void report_kept(struct publishing *p)
{
	ARRAY_FOREACH(file, &p->set.files) {
		if ((*file)->kind <= GIVEN_DEBUG || (*file)->kind == GIVEN_OBJECT)
			continue;
		console_warn(&p->cli->console,
			     "%s is %s, which the server keeps; withdraw the id that "
			     "GET /v1/modules lists for it",
			     (*file)->path, side_kinds[(*file)->kind]);
		p->failure_count++;
	}
}

static bool is_to_upload(const struct given_file *file)
{
	return !file->is_done && file->kind != GIVEN_OBJECT;
}

/* A file that is refused is noted. Any other failure would befall the rest too. */
static int upload_files(struct publishing *p, struct symd_error *err)
{
	size_t left = 0;
	ARRAY_FOREACH(file, &p->set.files)
		left += is_to_upload(*file);
	ARRAY_FOREACH(file, &p->set.files) {
		if (!is_to_upload(*file))
			continue;
		const struct symd_publication *publication;
		int r = symd_upload(p->cli->symd, (*file)->path, --left ? SYMD_UPLOAD_MORE : 0,
				    p->cli->result, &publication, err);
		if (r < 0 && r != -ENOEXEC && r != -EEXIST)
			return r;
		(*file)->is_done = r < 0;
		if (r < 0)
			note_failure(p, err);
		else if (!p->location.size)
			buffer_append_text(&p->location, publication->location);
	}
	return 0;
}

static int publish_operands(struct publishing *p, struct symd_error *err)
{
	for (size_t i = 0; i < p->cli->arg_count; i++)
		if (file_set_add(&p->set, p->cli->args[i], err) < 0)
			note_failure(p, err);

	int r = p->uploads && !p->withdraws ? upload_files(p, err) : 0;
	if (r == 0)
		r = publish_modules(p, err);
	if (r == 0 && p->uploads && p->withdraws)
		report_kept(p);
	else if (r == 0 && !p->uploads && !p->failure_count)
		report_unused(p);
	if (r < 0 || !p->failure_count)
		return r;
	return fail(err, EIO, "%zu not %s", p->failure_count,
		    p->withdraws ? "withdrawn" : "published: keep the debug files");
}

static bool has_server(const struct cli *cli)
{
	const char *url = cli->options.server_url ? cli->options.server_url : getenv("SYMD_SERVER");
	return url && *url;
}

static int run(struct cli *cli, struct symd_error *err)
{
	SCOPED(publishing) p = {.cli = cli};
	const char *bucket = NULL, *state_dir = NULL;
	const struct cli_option options[] = {
		{"bucket", "URL", "store in this bucket, with the AWS_* variables' credentials",
		 .text = &bucket},
		{"state-dir", "DIR", "store in this state directory", .text = &state_dir},
		{"local", NULL, "store in the daemon's state directory even if it has a bucket",
		 .bits = &p.flags, .bit = SYMD_PUBLISH_LOCAL},
		{"incomplete", NULL, "store a module even if a file of it is missing or damaged",
		 .bits = &p.flags, .bit = SYMD_PUBLISH_INCOMPLETE},
		{"replace", NULL, "put these files' index in place of what is published",
		 .bits = &p.flags, .bit = SYMD_PUBLISH_REPLACE},
		{"withdraw", NULL, "delete what is published of these files or build ids",
		 .flag = &p.withdraws},
		{"json", NULL, "print one line of JSON for each module", .flag = &p.json},
		{0},
	};
	cli_parse(cli, options);
	bool local = p.flags & SYMD_PUBLISH_LOCAL;
	if (!!bucket + !!state_dir + local > 1)
		cli_usage_error(cli, "--bucket, --state-dir and --local exclude each other");
	if (p.withdraws && (p.flags & ~(uint32_t)SYMD_PUBLISH_LOCAL))
		cli_usage_error(cli, "--withdraw goes with neither --replace nor --incomplete");
	const char *option = bucket ? "--bucket" : "--state-dir";
	const char *place = bucket ? bucket : state_dir;
	if (place && !*place)
		cli_usage_error(cli, "%s is empty", option);
	p.uploads = !place && !local && has_server(cli);
	if (p.uploads && (p.flags & SYMD_PUBLISH_REPLACE))
		cli_usage_error(cli, "with a server, --withdraw the module and then publish it");

	cli->options.flags |= SYMD_NO_MAP;
	cli->options.flags &= ~(uint32_t)SYMD_LOCAL_FALLBACK;
	if (!p.uploads)
		cli->options.server_url = "";
	cli->options.side_file = file_set_side_file;
	cli->options.side_file_context = &p.set;
	SCOPED(private_daemon) daemon = {0};
	int r = place ? private_daemon_start(&daemon, cli, option, place, err)
		      : cli_connect(cli, err);
	return r < 0 ? r : publish_operands(&p, err);
}

const struct command publish_command = {
	.name = "publish",
	.operands = "FILE|FOLDER...",
	.summary = "store whole indexes for good, so that debug files can go",
	.details =
		"Indexes each binary and stores all its parts for every user: in the daemon's\n"
		"bucket, or else in its state directory. Name its debug, dwz, .dwo and .dwp files\n"
		"too, in any order, or the folders that hold them. With --bucket or --state-dir "
		"it\n"
		"needs no daemon. It is safe to repeat, and to run twice at once. If it exits\n"
		"with 0, it has read back what it stored, and the files are no longer needed.\n"
		"With a server, it uploads the files for the token's tenant, and has them "
		"indexed.\n",
	.examples = "  symctl publish ./app ./app.debug\n"
		    "  symctl publish --bucket https://s3.eu-west-1.amazonaws.com/symbols out/\n"
		    "  symctl publish --withdraw 5f3a9c01d2e4b687\n",
	.min_operands = 1,
	.max_operands = ANY_NUMBER,
	.shared_options = TAKES_SEARCH_PATHS | TAKES_SERVER,
	.run = run,
};
