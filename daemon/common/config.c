#include "daemon/common/config.h"

#include <ctype.h>
#include <fcntl.h>
#include <getopt.h>
#include <regex.h>

#include "base/line_reader.h"
#include "base/text.h"
#include "daemon/common/machine.h"

#define CONFIG_FILE_NAME "symd.conf"
#define DEFAULT_DEBUG_DIR "/usr/lib/debug"
#define MAX_COUNT 1000000
#define MAX_SECONDS 1e8

struct value_type {
	const char *placeholder; /* NULL if a flag takes no value */
	const char *expectation;
	bool (*parse)(const char *text, void *field);
};

/* An empty value takes back a default. */
static bool parse_optional(const char *text, void *field)
{
	*(const char **)field = text;
	return true;
}

static bool parse_text(const char *text, void *field)
{
	return *text && parse_optional(text, field);
}

/* It shows in messages, so it may hold no password; and keys are made of it without escaping. */
static bool parse_bucket(const char *text, void *field)
{
	regex_t form;
	if (regcomp(&form, "^(https?://[]A-Za-z0-9.:_[-]+(/[A-Za-z0-9_][A-Za-z0-9._-]*)+/?)?$",
		    REG_EXTENDED | REG_NOSUB) != 0)
		return false;
	bool matches = regexec(&form, text, 0, NULL, 0) == 0;
	regfree(&form);
	return matches && parse_optional(text, field);
}

static bool parse_list(const char *text, void *field)
{
	return *text && array_push((string_array *)field, text);
}

static bool parse_size(const char *text, void *field)
{
	return text_parse_size(text, field) && *(uint64_t *)field > 0;
}

static bool parse_number(const char *text, int base, uint64_t most, uint64_t *ret)
{
	char *end;
	*ret = strtoull(text, &end, base);
	return isdigit((unsigned char)*text) && !*end && *ret > 0 && *ret <= most;
}

static bool parse_count(const char *text, void *field)
{
	return parse_number(text, 10, MAX_COUNT, field);
}

static bool parse_mode(const char *text, void *field)
{
	return parse_number(text, 8, 0777, field);
}

static bool parse_seconds(const char *text, void *field)
{
	char *end;
	double seconds = strtod(text, &end);
	if (end == text || (*end && strcmp(end, "s") != 0) ||
	    !(seconds >= 0 && seconds <= MAX_SECONDS))
		return false;
	*(uint64_t *)field = seconds > 0 ? MAX((uint64_t)(seconds * 1000), 1) : 0;
	return true;
}

static bool parse_timeout(const char *text, void *field)
{
	return parse_seconds(text, field) && *(uint64_t *)field > 0;
}

static bool parse_switch(const char *text, void *field)
{
	bool on = strcasecmp(text, "yes") == 0 || strcasecmp(text, "true") == 0;
	*(bool *)field = on;
	return on || strcasecmp(text, "no") == 0 || strcasecmp(text, "false") == 0;
}

static const struct value_type path = {"PATH", "a path", parse_text},
			       directory = {"DIR", "a directory", parse_text},
			       directories = {"DIR", "a directory", parse_list},
			       urls = {"URLS", "URLs with spaces between them", parse_optional},
			       bucket = {"URL",
					 "a URL of the form https://HOST/BUCKET[/PREFIX] or "
					 "https://BUCKET.HOST/PREFIX",
					 parse_bucket},
			       region = {"NAME", "a region such as eu-west-1", parse_text},
			       address = {"ADDR:PORT", "an address such as 127.0.0.1:7411",
					  parse_optional},
			       size = {"SIZE", "a size such as 512M or 2G", parse_size},
			       count = {"N", "a number from 1 to 1000000", parse_count},
			       mode = {"MODE", "an octal mode such as 0660", parse_mode},
			       seconds = {"SECONDS", "a number of seconds", parse_seconds},
			       timeout = {"SECONDS", "a positive number of seconds", parse_timeout},
			       yes_or_no = {NULL, "yes or no", parse_switch};

#define FIELD(name) offsetof(struct config, name)

static const struct config_option {
	const char *name;
	const struct value_type *type;
	size_t offset;
	const char *default_value; /* NULL for zero, or for one that derive_defaults() works out */
	const char *help;
} options[] = {
	{"socket", &path, FIELD(socket), NULL, "where to listen ($SYMD_SOCKET)"},
	{"socket-mode", &mode, FIELD(socket_mode), "0600", "who may connect"},
	{"cache-dir", &directory, FIELD(cache_dir), NULL,
	 "where to keep indexes ($SYMD_CACHE_DIR, ~/.cache/symd)"},
	{"cache-size", &size, FIELD(cache_size), "4G", "disk space for them"},
	{"state-dir", &directory, FIELD(state_dir), NULL,
	 "where to keep published indexes ($SYMD_STATE_DIR, ~/.local/state/symd)"},
	{"debug-dir", &directories, FIELD(debug_dirs), NULL,
	 "where debug files are; may be repeated (" DEFAULT_DEBUG_DIR ")"},
	{"debuginfod", &urls, FIELD(debuginfod), NULL, "servers of debug files ($DEBUGINFOD_URLS)"},
	{"bucket", &bucket, FIELD(bucket), NULL, "an S3 bucket in which to share indexes (none)"},
	{"bucket-region", &region, FIELD(bucket_region), NULL,
	 "its region ($AWS_REGION, us-east-1)"},
	{"fetches", &count, FIELD(fetches), "8",
	 "transfers at once for a user, with each of those"},
	{"fetch-timeout", &timeout, FIELD(fetch_timeout_ms), "300", "time for a transfer"},
	{"fetch-size", &size, FIELD(fetch_size), "2G", "the largest file to download"},
	{"miss-memory", &seconds, FIELD(miss_memory_ms), "600",
	 "time before a missing file is sought again"},
	{"outage-memory", &seconds, FIELD(outage_memory_ms), "10",
	 "time before a failed server is asked again"},
	{"http", &address, FIELD(http), NULL, "also serve shared indexes over HTTP (off)"},
	{"http-token-file", &path, FIELD(http_token_file), NULL,
	 "lines of TOKEN [tenant=NAME] [write] ($SYMD_TOKEN)"},
	{"http-no-token", &yes_or_no, FIELD(http_no_token), NULL,
	 "go without a token even off loopback"},
	{"http-body", &size, FIELD(http_body), "8M", "the largest request"},
	{"http-requests", &count, FIELD(http_requests), "512", "requests in flight"},
	{"http-timeout", &timeout, FIELD(http_timeout_ms), "30", "time for each step of a request"},
	{"upload-size", &size, FIELD(upload_size), "4G", "the largest file to upload"},
	{"threads", &count, FIELD(threads), NULL,
	 "threads for lookups, and for each job (one a CPU)"},
	{"jobs", &count, FIELD(jobs), NULL, "long jobs at once for a user (one for 4 CPUs)"},
	{"job-timeout", &timeout, FIELD(job_timeout_ms), "600", "time for a job"},
	{"job-memory", &size, FIELD(job_memory), NULL,
	 "memory for a job (3/4 of all, over --jobs)"},
	{"max-modules", &count, FIELD(max_modules), "4096", "modules to keep open"},
	{"max-mapped", &size, FIELD(max_mapped), "16G", "indexes to keep mapped"},
	{"user-connections", &count, FIELD(user_connections), "1024", "connections for a user"},
	{"user-bytes", &size, FIELD(user_bytes), "512M", "queued requests and replies for a user"},
	{"idle-exit", &seconds, FIELD(idle_exit_ms), NULL,
	 "leave after so long with no client (never)"},
	{"verbose", &yes_or_no, FIELD(verbose), NULL, "log every job"},
	{"config", &path, FIELD(config), NULL, "read options from this file, as NAME = VALUE"},
	{"help", &yes_or_no, FIELD(help), NULL, "show this text"},
	{"version", &yes_or_no, FIELD(version), NULL, "show the release"},
};

/* The last three are only flags. */
#define FILE_OPTION_COUNT (COUNT_OF(options) - 3)

static const struct config_option *find_option(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(options); i++)
		if (strcmp(options[i].name, name) == 0)
			return &options[i];
	return NULL;
}

static bool is_path(const struct value_type *type)
{
	return type == &path || type == &directory || type == &directories;
}

/* No shell has seen a value in the file, nor expands the tilde of --option=~/name. */
static int set_option(struct config *config, const struct config_option *option, const char *value,
		      struct symd_error *err)
{
	const char *home = getenv("HOME");
	bool is_at_home = is_path(option->type) && home && starts_with(value, "~/");
	const char *kept =
		arena_printf(&config->strings, "%s%s", is_at_home ? home : "", value + is_at_home);
	if (!kept)
		return fail_memory(err, "reading options");
	if (!option->type->parse(kept, (char *)config + option->offset))
		return fail(err, EINVAL, "%s takes %s, not \"%s\"", option->name,
			    option->type->expectation,
			    option->type == &bucket && strchr(value, '@') ? "...@..." : value);
	return 0;
}

/* What getopt_long() returns for the first option. No letter has this value. */
#define FIRST_CODE 256

static int read_flags(struct config *config, int argc, char **argv, struct symd_error *err)
{
	struct option flags[COUNT_OF(options) + 1] = {0};
	for (size_t i = 0; i < COUNT_OF(options); i++)
		flags[i] = (struct option){
			.name = options[i].name,
			.has_arg = options[i].type->placeholder ? required_argument
								: optional_argument,
			.val = FIRST_CODE + (int)i,
		};

	optind = 0;
	for (int next = 1; next < argc; next = optind) {
		int code = getopt_long(argc, argv, "+:h", flags, NULL);
		if (code == ':')
			return fail(err, EINVAL, "%s needs %s", argv[next],
				    options[optopt - FIRST_CODE].type->expectation);
		if (code != 'h' && code < FIRST_CODE)
			return fail(err, EINVAL, "unknown option %s; see symd --help", argv[next]);

		const struct config_option *option =
			code == 'h' ? find_option("help") : &options[code - FIRST_CODE];
		int r = set_option(config, option, optarg ? optarg : "yes", err);
		if (r < 0)
			return r;
	}
	return 0;
}

/* Cuts off white space, and then a pair of quotes. */
static char *trim(char *text)
{
	text += strspn(text, " \t");
	size_t length = strlen(text);
	while (length && isspace((unsigned char)text[length - 1]))
		length--;
	bool quoted = length >= 2 && strchr("\"'", text[0]) && text[length - 1] == text[0];
	text[length - quoted] = '\0';
	return text + quoted;
}

/* A comment starts a line or follows white space, outside quotes. */
static void cut_comment(char *line)
{
	char quote = '\0';
	for (char *c = line; *c; c++) {
		bool starts_word = c == line || strchr(" \t=", c[-1]);
		if (quote ? *c == quote : starts_word && strchr("\"'", *c))
			quote = quote ? '\0' : *c;
		if (!quote && starts_word && *c == '#') {
			*c = '\0';
			return;
		}
	}
}

static int read_line(struct config *config, char *line, struct symd_error *err)
{
	char *value = (char *)text_trim(line).data;
	cut_comment(value);
	const char *name = trim(strsep(&value, "="));
	if (!*name && !value)
		return 0;

	const struct config_option *option = find_option(name);
	if (!value)
		return fail(err, EINVAL, "expected NAME = VALUE, not \"%s\"", name);
	if (!option || option >= options + FILE_OPTION_COUNT)
		return fail(err, EINVAL, "unknown option \"%s\"", name);

	/* The working directory depends on who starts the daemon. */
	value = trim(value);
	if (is_path(option->type) && *value != '/' && !starts_with(value, "~/"))
		return fail(err, EINVAL, "%s takes an absolute path, not \"%s\"", name, value);
	return set_option(config, option, value, err);
}

int config_read(struct config *config, int fd, const char *name, struct symd_error *err)
{
	SCOPED(line_reader) reader = {.fd = fd, .name = name};
	int r;
	while ((r = line_reader_fill(&reader, err)) > 0) {
		size_t length;
		for (char *line; (line = line_reader_next(&reader, &length));) {
			r = strlen(line) == length
				    ? read_line(config, line, err)
				    : fail(err, EINVAL, "the file is not UTF-8 text");
			if (r < 0)
				return fail_within(err, r, "%s:%zu", name, reader.number);
		}
	}
	return r;
}

/* A variable, and what to put after its value. */
typedef const char *const fallback[2];

/* From the first variable that is set; NULL if none is. */
static const char *from_environment(struct arena *arena, const fallback *fallbacks)
{
	for (; (*fallbacks)[0]; fallbacks++) {
		const char *value = getenv((*fallbacks)[0]);
		if (value && *value)
			return arena_printf(arena, "%s%s", value, (*fallbacks)[1]);
	}
	return NULL;
}

/* systemd names a service's directories, for the system and for a user alike. */
static const fallback config_files[] = {
	{"CONFIGURATION_DIRECTORY", "/" CONFIG_FILE_NAME},
	{"XDG_CONFIG_HOME", "/symd/" CONFIG_FILE_NAME},
	{"HOME", "/.config/symd/" CONFIG_FILE_NAME},
	{NULL},
};
static const fallback state_dirs[] = {
	{"SYMD_STATE_DIR", ""},
	{"STATE_DIRECTORY", ""},
	{"XDG_STATE_HOME", "/symd"},
	{"HOME", "/.local/state/symd"},
	{NULL},
};
static const fallback regions[] = {{"AWS_REGION", ""}, {"AWS_DEFAULT_REGION", ""}, {NULL}};

static int read_file(struct config *config, struct symd_error *err)
{
	const char *name =
		config->config ? config->config : from_environment(&config->strings, config_files);
	if (!config->config && (!name || access(name, F_OK) < 0))
		return 0;

	AUTO_CLOSE int fd = open(name, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	return fd < 0 ? fail_errno(err, "cannot open %s", name)
		      : config_read(config, fd, name, err);
}

static const char *unless_blank(const char *text)
{
	return text && text[strspn(text, " ")] ? text : NULL;
}

static int derive_defaults(struct config *config, struct symd_error *err)
{
	if (!config->state_dir)
		config->state_dir = from_environment(&config->strings, state_dirs);
	if (!config->bucket_region)
		config->bucket_region = from_environment(&config->strings, regions);
	if (!config->bucket_region)
		config->bucket_region = "us-east-1";
	config->debuginfod =
		unless_blank(config->debuginfod ? config->debuginfod : getenv("DEBUGINFOD_URLS"));
	config->bucket = unless_blank(config->bucket);
	config->http = unless_blank(config->http);

	if (!config->threads)
		config->threads = machine_cpu_count();
	if (!config->jobs)
		config->jobs = MAX(config->threads / 4, 1);
	if (!config->job_memory)
		config->job_memory = machine_memory_bytes() / 4 * 3 / config->jobs;
	if (!config->debug_dirs.count && !array_push(&config->debug_dirs, DEFAULT_DEBUG_DIR))
		return fail_memory(err, "reading options");
	return 0;
}

int config_load(struct config *config, int argc, char **argv, struct symd_error *err)
{
	for (size_t i = 0; i < COUNT_OF(options); i++)
		if (options[i].default_value)
			options[i].type->parse(options[i].default_value,
					       (char *)config + options[i].offset);

	/* The flags name the file, and then override it; a list of theirs replaces the file's. */
	int r = read_flags(config, argc, argv, err);
	if (r < 0 || config->help || config->version)
		return r;
	bool flags_list_dirs = config->debug_dirs.count > 0;
	r = read_file(config, err);
	if (flags_list_dirs)
		config->debug_dirs.count = 0;
	if (r == 0)
		r = read_flags(config, argc, argv, err);
	return r < 0 ? r : derive_defaults(config, err);
}

void config_clear(struct config *config)
{
	free(config->debug_dirs.items);
	arena_clear(&config->strings);
	*config = (struct config){0};
}

void config_print_help(FILE *out)
{
	fputs("usage: symd [OPTION]...\n\n"
	      "Runs the symbolization and unwinding daemon in the foreground. symctl and libsymd\n"
	      "start one by themselves when none is listening.\n\n",
	      out);
	for (size_t i = 0; i < COUNT_OF(options); i++) {
		const char *placeholder = options[i].type->placeholder;
		int width =
			fprintf(out, "  --%s %s", options[i].name, placeholder ? placeholder : "");
		fprintf(out, "%*s%s", MAX(26 - width, 1), "", options[i].help);
		if (options[i].default_value)
			fprintf(out, " (%s)", options[i].default_value);
		fputc('\n', out);
	}
	fputs("\nexample:\n  symd --socket /tmp/symd.sock --cache-dir /tmp/symd --cache-size 1G\n",
	      out);
}
