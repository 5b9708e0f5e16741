#include "cli/options.h"

#include <assert.h>
#include <getopt.h>
#include <stdio.h>
#include <strings.h>
#include <sys/stat.h>

#define MAX_OPTIONS 48
#define FIRST_LONG_CODE 256
#define HELP_COLUMN 26

/* A command's own options, then its shared ones, then --help. */
struct option_list {
	const struct cli_option *items[MAX_OPTIONS];
	size_t count;
	/* The same, as getopt takes them. */
	struct option long_options[MAX_OPTIONS + 1];
	char letters[2 * MAX_OPTIONS + 2];
};

void cli_usage_error(struct cli *cli, const char *format, ...)
{
	char message[512];
	va_list args;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	console_warn(&cli->console, "%s", message);
	fprintf(stderr, "Try '%s --help'.\n", cli->console.name);
	exit(EXIT_USAGE);
}

void cli_exit_printed(struct cli *cli)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		exit(EXIT_SUCCESS);
	console_warn(&cli->console, "cannot write to standard output: %s", strerror(errno));
	exit(EXIT_FAILURE);
}

static const char *require_directory(struct cli *cli, const char *path)
{
	struct stat st;
	if (stat(path, &st) < 0)
		cli_usage_error(cli, "%s: %s", path, strerror(errno));
	if (!S_ISDIR(st.st_mode))
		cli_usage_error(cli, "%s is not a directory", path);
	return path;
}

void cli_take_debug_dir(struct cli *cli, const char *value)
{
	if (!array_push(&cli->debug_dirs, require_directory(cli, value)))
		cli_usage_error(cli, "too many debug directories");
}

void cli_take_version(struct cli *cli, UNUSED const char *value)
{
	printf("%s (symd) %s\n", cli->console.name, symd_version());
	cli_exit_printed(cli);
}

static void take_sysroot(struct cli *cli, const char *value)
{
	cli->options.sysroot = require_directory(cli, value);
}

static void take_module(struct cli *cli, const char *value)
{
	if (!array_push(&cli->binaries, value))
		cli_usage_error(cli, "too many binaries");
}

static void take_binary(struct cli *cli, const char *value)
{
	if (access(value, R_OK) < 0)
		cli_usage_error(cli, "%s: %s", value, strerror(errno));
	take_module(cli, value);
}

static void take_rpc(struct cli *cli, UNUSED const char *value)
{
	cli->options.flags |= SYMD_NO_MAP;
}

static void take_server(struct cli *cli, const char *value)
{
	cli->options.server_url = value;
}

static void take_remote_only(struct cli *cli, UNUSED const char *value)
{
	cli->options.flags &= ~(uint32_t)SYMD_LOCAL_FALLBACK;
}

static void take_timeout(struct cli *cli, const char *value)
{
	char *unit;
	double number = strtod(value, &unit);
	bool in_ms = strcmp(unit, "ms") == 0;
	double ms = in_ms ? number : number * 1000;
	if (unit == value || (*unit && !in_ms && strcmp(unit, "s") != 0) ||
	    !(ms >= 0 && ms <= UINT32_MAX))
		cli_usage_error(cli, "--timeout takes a time such as 2, 0.5s or 20ms, not '%s'",
				value);
	cli->options.timeout_ms = MAX((uint32_t)ms, 1);
}

static const struct {
	enum shared_option group;
	struct cli_option option;
} shared_options[] = {
	{TAKES_SEARCH_PATHS,
	 {"debug-dir", "DIR", "also look here for debug files and binaries; may be repeated",
	  .take = cli_take_debug_dir}},
	{TAKES_SEARCH_PATHS,
	 {"sysroot", "DIR", "where the files of the profiled system are", .take = take_sysroot}},
	{TAKES_BINARIES,
	 {"binary", "FILE", "use this for the binary of its build id or name; may be repeated",
	  .take = take_binary}},
	{TAKES_ONE_BINARY,
	 {"binary", "MODULE", "the program that ran: a path or a build id", .take = take_module}},
	{TAKES_TIMEOUT,
	 {"timeout", "SECONDS", "wait only so long for an index, then give what is ready",
	  .take = take_timeout}},
	{TAKES_RPC, {"rpc", NULL, "ask the daemon, rather than map its index", .take = take_rpc}},
	{TAKES_RPC | TAKES_SERVER,
	 {"server", "URL", "ask replicas over HTTP, with the token in $SYMD_TOKEN",
	  .take = take_server}},
	{TAKES_RPC | TAKES_SERVER,
	 {"remote-only", NULL, "ask no local daemon for what the server lacks",
	  .take = take_remote_only}},
};

static const struct cli_option help_option = {"help", NULL, "show this text", .letter = 'h'};

static void add_option(struct option_list *list, const struct cli_option *option)
{
	assert(list->count < MAX_OPTIONS);
	int argument = option->value ? required_argument : no_argument;
	if (option->optional)
		argument = optional_argument;
	list->long_options[list->count] =
		(struct option){.name = option->name,
				.has_arg = argument,
				.val = FIRST_LONG_CODE + (int)list->count};
	list->items[list->count++] = option;

	char *letters = strchr(list->letters, '\0');
	letters[0] = option->letter;
	if (option->letter && argument == required_argument)
		letters[1] = ':';
}

static void print_option(const struct cli_option *option)
{
	int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");
	width += printf("--%s", option->name);
	if (option->value)
		width += printf(option->optional ? "[=%s]" : " %s", option->value);
	if (width + 2 > HELP_COLUMN)
		printf("\n%*s%s\n", HELP_COLUMN, "", option->help);
	else
		printf("%*s%s\n", HELP_COLUMN - width, "", option->help);
}

static _Noreturn void print_help(struct cli *cli, const struct option_list *list)
{
	const struct command *command = cli->command;
	printf("usage: %s [OPTIONS]%s%s\n\n%s\nOptions:\n", cli->console.name,
	       command->operands ? " " : "", command->operands ? command->operands : "",
	       command->details);
	for (size_t i = 0; i < list->count; i++)
		if (list->items[i]->help)
			print_option(list->items[i]);
	printf("\nExamples:\n%s", command->examples);
	cli_exit_printed(cli);
}

static int choose(struct cli *cli, const char *name, const char *choices, const char *value)
{
	const char *choice = choices;
	for (int position = 0; *choice; position++) {
		size_t length = strcspn(choice, "|");
		if (strlen(value) == length && strncasecmp(choice, value, length) == 0)
			return position;
		choice += length + (choice[length] == '|');
	}
	cli_usage_error(cli, "--%s takes one of %s, not '%s'", name, choices, value);
}

static void apply(struct cli *cli, const struct cli_option *option, const char *value)
{
	if (option->flag) {
		bool on = !value || choose(cli, option->name, "false|true|0|1", value) % 2;
		*option->flag = on != option->inverted;
	} else if (option->bits) {
		*option->bits = option->inverted ? *option->bits & ~option->bit
						 : *option->bits | option->bit;
	} else if (option->text) {
		*option->text = value ? value : "";
	} else if (option->choice) {
		/* An optional value that is left out means the first choice. */
		*option->choice = value ? choose(cli, option->name, option->value, value) : 0;
	} else if (option->take) {
		option->take(cli, value);
	}
}

/* getopt takes the start of an option's name, unless several have it. */
static bool is_ambiguous(const struct option_list *list, const char *arg)
{
	arg += strspn(arg, "-");
	for (size_t i = 0; i < list->count; i++)
		if (strncmp(list->items[i]->name, arg, strcspn(arg, "=")) == 0)
			return true;
	return false;
}

static const struct cli_option *option_for(struct cli *cli, const struct option_list *list,
					   int code)
{
	for (size_t i = 0; i < list->count; i++)
		if (code == FIRST_LONG_CODE + (int)i || code == list->items[i]->letter)
			return list->items[i];

	if (code == ':')
		cli_usage_error(cli, "%s needs a value", cli->args[optind - 1]);
	if (optopt >= FIRST_LONG_CODE)
		cli_usage_error(cli, "--%s takes no value",
				list->items[optopt - FIRST_LONG_CODE]->name);
	if (optopt)
		cli_usage_error(cli, "unsupported option -%c", optopt);
	cli_usage_error(cli, "%s option %s",
			is_ambiguous(list, cli->args[optind - 1]) ? "ambiguous" : "unsupported",
			cli->args[optind - 1]);
}

/* With one dash, only a whole name is a long option: "-fi" is not "--filter-markup". */
static bool single_dash_is_next(const struct cli *cli, const struct option_list *list)
{
	size_t next = (size_t)optind;
	while (next < cli->arg_count && (cli->args[next][0] != '-' || !cli->args[next][1]))
		next++;
	const char *name = next < cli->arg_count ? cli->args[next] + 1 : "";
	size_t length = strcspn(name, "=");
	for (size_t i = 0; i < list->count; i++)
		if (strncmp(list->items[i]->name, name, length) == 0 &&
		    !list->items[i]->name[length])
			return true;
	return false;
}

static int next_code(const struct cli *cli, const struct option_list *list)
{
	bool single_dash = cli->command->single_dash && single_dash_is_next(cli, list);
	return (single_dash ? getopt_long_only : getopt_long)(
		(int)cli->arg_count, cli->args, list->letters, list->long_options, NULL);
}

void cli_parse(struct cli *cli, const struct cli_option *options)
{
	const struct command *command = cli->command;
	struct option_list list = {.letters = ":"};
	for (; options && options->name; options++)
		add_option(&list, options);
	for (size_t i = 0; i < COUNT_OF(shared_options); i++)
		if (command->shared_options & shared_options[i].group)
			add_option(&list, &shared_options[i].option);
	add_option(&list, &help_option);

	for (int code; (code = next_code(cli, &list)) != -1;) {
		const struct cli_option *option = option_for(cli, &list, code);
		if (option == &help_option)
			print_help(cli, &list);
		apply(cli, option, optarg);
	}

	cli->args += optind;
	cli->arg_count -= (size_t)optind;
	if (cli->arg_count < command->min_operands)
		cli_usage_error(cli, "expected %s", command->operands);
	if (cli->arg_count > command->max_operands)
		cli_usage_error(cli, "unexpected argument '%s'", cli->args[command->max_operands]);
}

uint32_t cli_parse_number(struct cli *cli, const char *what, const char *text, uint32_t most)
{
	char *end;
	unsigned long long value = strtoull(text, &end, 10);
	if (end[strspn(end, " \t\r\n")] || strchr(text, '-') || value == 0 || value > most)
		cli_usage_error(cli, "%s must be a number from 1 to %u, not '%s'", what, most,
				text);
	return (uint32_t)value;
}
