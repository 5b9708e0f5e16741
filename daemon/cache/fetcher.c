#include <argz.h>
#include <inttypes.h>

#include "base/io.h"
#include "base/text.h"
#include "daemon/cache/disk/sweep.h"
#include "daemon/cache/helper.h"

static const char *const proxy_variables[] = {
	"http_proxy", "https_proxy", "HTTPS_PROXY", "all_proxy",
	"ALL_PROXY",  "no_proxy",    "NO_PROXY",    NULL,
};

static const char *const credential_variables[] = {
	"AWS_ACCESS_KEY_ID",     "AWS_SECRET_ACCESS_KEY",
	"AWS_SESSION_TOKEN",     "AWS_CA_BUNDLE",
	"CREDENTIALS_DIRECTORY", "AWS_SHARED_CREDENTIALS_FILE",
	"AWS_PROFILE",           NULL,
};

static const char *const debuginfod_variables[] = {
	"DEBUGINFOD_TIMEOUT",
	"DEBUGINFOD_MAXTIME",
	"DEBUGINFOD_HEADERS_FILE",
	"DEBUGINFOD_IMA_CERT_PATH",
	NULL,
};

/* `env` holds the variables, each with its NUL. A value that came from a file of variables may have
 * a line end, which is dropped. */
static void set_trimmed(struct buffer *env, const char *name, const char *value)
{
	struct bytes trimmed = text_trim(value);
	buffer_printf(env, "%s=%.*s%c", name, (int)trimmed.size, trimmed.data, '\0');
}

static void set(struct buffer *env, const char *name, const char *value)
{
	if (value)
		buffer_printf(env, "%s=%s%c", name, value, '\0');
}

static void inherit(struct buffer *env, const char *const *names)
{
	for (; *names; names++)
		if (getenv(*names))
			set_trimmed(env, *names, getenv(*names));
}

static int start(struct helper *fetcher, struct globals *globals, struct buffer *env,
		 uint64_t max_bytes, struct symd_error *err)
{
	char limit[NUMBER_SIZE];
	snprintf(limit, sizeof(limit), "%" PRIu64, max_bytes);
	set(env, "DEBUGINFOD_MAXSIZE", limit);
	inherit(env, proxy_variables);

	const char *text = buffer_text(env);
	AUTO_FREE char **variables =
		env->failed ? NULL : calloc(argz_count(text, env->size) + 1, sizeof(char *));
	if (!variables)
		return fail_memory(err, "starting symd-fetch");
	argz_extract(text, env->size, variables);
	return helper_start(fetcher, globals, (const char *[]){"symd-fetch", limit, NULL},
			    (const char **)variables, globals->config->fetch_timeout_ms, err);
}

static int start_bucket(struct helper *fetcher, struct globals *globals, uint64_t max_bytes,
			struct symd_error *err)
{
	SCOPED(buffer) env = {0};
	set(&env, "SYMD_BUCKET", globals->config->bucket);
	set_trimmed(&env, "AWS_REGION", globals->config->bucket_region);
	inherit(&env, credential_variables);
	return start(fetcher, globals, &env, max_bytes, err);
}

int fetcher_start_bucket(struct helper *fetcher, struct globals *globals, struct symd_error *err)
{
	return start_bucket(fetcher, globals, globals->config->fetch_size, err);
}

int fetcher_start_uploads(struct helper *fetcher, struct globals *globals, struct symd_error *err)
{
	const struct config *config = globals->config;
	return start_bucket(fetcher, globals, MAX(config->fetch_size, config->upload_size), err);
}

int fetcher_start_debuginfod(struct helper *fetcher, struct globals *globals, const char *folder,
			     struct symd_error *err)
{
	SCOPED(buffer) env = {0};
	set_trimmed(&env, "DEBUGINFOD_URLS", globals->config->debuginfod);
	set(&env, "DEBUGINFOD_CACHE_PATH", folder);
	/* Its own second try is appended to what the first has left. */
	set(&env, "DEBUGINFOD_RETRY_LIMIT", "0");
	inherit(&env, debuginfod_variables);

	uint64_t max_bytes = MIN(globals->config->fetch_size, cache_budget(globals));
	const char *variable = getenv("DEBUGINFOD_MAXSIZE");
	uint64_t user_max_bytes = variable ? strtoull(variable, NULL, 10) : 0;
	if (user_max_bytes)
		max_bytes = MIN(max_bytes, user_max_bytes);
	return start(fetcher, globals, &env, MAX(max_bytes, 1), err);
}

/* Gathers a text that comes in several packets. `ret` is the last. */
static int receive_done(struct helper *fetcher, struct packet_buffer *buffer, struct packet *ret,
			struct buffer *ret_text, struct symd_error *err)
{
	int r;
	do {
		r = helper_receive(fetcher, buffer, ret, err);
		if (r == 0 && ret->value >= 0 && ret_text)
			buffer_append(ret_text, ret->text.data, ret->text.size);
	} while (r == 0 && ret->value > 0);
	return r;
}

int fetcher_ask(struct helper *fetcher, const struct packet *command, struct buffer *ret_text,
		struct symd_error *err)
{
	struct packet_buffer buffer;
	struct packet done = {0};
	int r = helper_send(fetcher, command, err);
	if (r == 0)
		r = receive_done(fetcher, &buffer, &done, ret_text, err);
	if (r == -ETIMEDOUT)
		return fail(err, FETCH_OUTAGE, "no answer within %g s; see --fetch-timeout",
			    (double)fetcher->timeout_ms / 1000);
	if (r == -ECANCELED)
		return r;
	if (r < 0)
		return fail(err, FETCH_OUTAGE, "%s", err->message);

	if (done.value < 0) {
		bool is_clear = done.value == -ENOENT || done.value == -EFBIG ||
				done.value == -ENOSPC || done.value == -FETCH_UNREADABLE;
		return fail(err, is_clear ? (int)-done.value : FETCH_OUTAGE, "%s",
			    (const char *)done.text.data);
	}
	return ret_text && ret_text->failed ? fail_memory(err, "listing the bucket") : 0;
}

/* A source that hangs is thus waited for a tenth of the time at most. */
uint64_t outage_memory_ms(const struct config *config, uint64_t asked_ms)
{
	uint64_t wasted_ms = monotonic_ms() - asked_ms;
	return MAX(config->outage_memory_ms, MIN(9 * wasted_ms, config->miss_memory_ms));
}
