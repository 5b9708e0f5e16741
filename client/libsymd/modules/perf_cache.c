#include "libsymd/modules/perf_cache.h"

#include <strings.h>
#include <sys/stat.h>

#include "base/text.h"
#include "libsymd/modules/procfs.h"

#define MAX_CONFIG_SIZE MIB
#define BLANKS " \t"
#define LINE_ENDS "\r\n"

/* ---- The files of perf-config(1) ---- */

/* Quotes keep blanks and the marks of comments. */
static void read_value(const char *at, struct buffer *value)
{
	size_t kept = value->size = 0;
	bool is_quoted = false;
	for (at += strspn(at, BLANKS); !strchr(is_quoted ? LINE_ENDS : LINE_ENDS "#;", *at); at++) {
		if (*at == '"') {
			is_quoted = !is_quoted;
			continue;
		}
		at += *at == '\\' && !strchr(LINE_ENDS, at[1]);
		buffer_append_char(value, *at);
		if (is_quoted || !strchr(BLANKS, *at))
			kept = value->size;
	}
	value->size = kept;
}

/* Steps over `word`, in any case, and the blanks after it. */
static bool take_word(const char **at, const char *word)
{
	if (strncasecmp(*at, word, strlen(word)) != 0)
		return false;
	*at += strlen(word);
	*at += strspn(*at, BLANKS);
	return true;
}

void perf_config_read_cache_dir(const char *text, struct buffer *dir)
{
	bool in_section = false;
	for (const char *at = (const char *)text_trim(text).data; *at;
	     at += strspn(at, LINE_ENDS BLANKS)) {
		if (*at == '[')
			in_section = take_word(&at, "[buildid]");
		if (in_section && take_word(&at, "dir") && take_word(&at, "="))
			read_value(at, dir);
		at += strcspn(at, LINE_ENDS);
	}
}

/* Like perf, heed only our own file or root's. */
static void read_config(const char *path, struct buffer *dir)
{
	struct stat st;
	SCOPED(buffer) text = {0};
	if (stat(path, &st) == 0 && S_ISREG(st.st_mode) && (size_t)st.st_size <= MAX_CONFIG_SIZE &&
	    (st.st_uid == geteuid() || st.st_uid == 0) && read_whole_file(path, &text, NULL) == 0)
		perf_config_read_cache_dir(buffer_text(&text), dir);
}

static void append_configured_dir(struct buffer *out)
{
	const char *home = secure_getenv("HOME"), *only = secure_getenv("PERF_CONFIG");
	SCOPED(buffer) own = {0};
	SCOPED(buffer) dir = {0};
	buffer_printf(&own, "%s/.perfconfig", home ? home : "");
	if (!only)
		read_config("/etc/perfconfig", &dir);
	read_config(only ? only : buffer_text(&own), &dir);

	if (dir.size)
		buffer_append(out, dir.data, dir.size);
	else
		buffer_printf(out, "%s/.debug", home ? home : "");
	out->failed |= own.failed || dir.failed;
}

void append_perf_cache_path(struct buffer *out, const char *dir, struct bytes build_id,
			    const char *name)
{
	if (!dir)
		dir = secure_getenv("PERF_BUILDID_DIR");
	if (dir)
		buffer_append_text(out, dir);
	else
		append_configured_dir(out);
	buffer_printf(out, "/.build-id/%02x/", build_id.data[0]);
	text_append_hex(out, bytes_of(build_id.data + 1, build_id.size - 1));
	buffer_printf(out, "/%s", name);
}
