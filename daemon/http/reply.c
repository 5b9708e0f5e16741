#include "daemon/http/reply.h"

#include "daemon/cache/helper.h"
#include "proto/routes.h"

#define JSON_MEDIA_TYPE "application/json"
#define FILE_PIECE_BYTES (512 * KIB)
#define FILE_BLOCK_BYTES (128 * KIB)

static unsigned status_for(int code)
{
	static const int statuses[][2] = {
		{0, 200},       {EINVAL, 400},      {EBADMSG, 400},      {EPROTONOSUPPORT, 400},
		{EACCES, 401},  {EPERM, 403},       {ENOENT, 404},       {EOPNOTSUPP, 405},
		{E2BIG, 413},   {EMEDIUMTYPE, 415}, {EBUSY, 503},        {ENOMEM, 503},
		{EMFILE, 503},  {ESHUTDOWN, 503},   {FETCH_OUTAGE, 503}, {ECANCELED, 503},
		{ENOEXEC, 400}, {EEXIST, 409},      {ENOTUNIQ, 409},     {ENOSPC, 507},
		{EDQUOT, 507},  {ENODATA, 404},
	};
	for (size_t i = 0; i < COUNT_OF(statuses); i++)
		if (statuses[i][0] == code)
			return (unsigned)statuses[i][1];
	return MHD_HTTP_INTERNAL_SERVER_ERROR;
}

static bool add_headers(const struct exchange *x, struct MHD_Response *response, unsigned status,
			const char *media_type)
{
	bool is_last = x->client->is_surplus || x->server->loop->stopping;
	const char *headers[][2] = {
		{"Content-Type", media_type},
		{"X-Content-Type-Options", "nosniff"},
		{"Allow", x->allowed_methods},
		{"Symd-Missing-Modules", x->missing_modules},
		{"Retry-After", status == MHD_HTTP_SERVICE_UNAVAILABLE ? "1" : NULL},
		{"WWW-Authenticate",
		 status == MHD_HTTP_UNAUTHORIZED ? "Bearer realm=\"symd\"" : NULL},
		{"Connection", is_last ? "close" : NULL},
	};
	for (size_t i = 0; i < COUNT_OF(headers); i++)
		if (headers[i][1] &&
		    MHD_add_response_header(response, headers[i][0], headers[i][1]) == MHD_NO)
			return false;
	return true;
}

/* Takes `response`, which is NULL if memory ran out. */
static void send_reply(struct exchange *x, unsigned status, const char *media_type,
		       struct MHD_Response *response)
{
	if (!response || !add_headers(x, response, status, media_type) ||
	    MHD_queue_response(x->client->connection, status, response) == MHD_NO)
		http_client_drop(x->client, MHD_HTTP_SERVICE_UNAVAILABLE);
	else
		metrics_count(&x->server->metrics, x->label, status,
			      x->arrived_us ? monotonic_ns() / 1000 - x->arrived_us : 0);
	MHD_destroy_response(response);
	x->client->stage = STAGE_REPLYING;
	http_client_start_clock(x->client);
	http_client_resume(x->client);
}

/* A body that could not be made is empty. */
static struct MHD_Response *response_of(struct bytes body, enum MHD_ResponseMemoryMode mode)
{
	return body.size ? MHD_create_response_from_buffer(body.size, (void *)body.data, mode)
			 : NULL;
}

static void send_encoded(struct exchange *x, int code, const struct buffer *encoded,
			 enum MHD_ResponseMemoryMode mode)
{
	size_t skipped = x->in_protobuf ? FRAME_PREFIX_SIZE : 0;
	struct bytes body = {0};
	if (encoded->size)
		body = bytes_of(encoded->data + skipped, encoded->size - skipped);
	const char *media_type = x->in_protobuf ? PROTOBUF_MEDIA_TYPE : JSON_MEDIA_TYPE;
	send_reply(x, status_for(code), x->reply_type && !code ? x->reply_type : media_type,
		   response_of(body, mode));
}

void reply_with_text(struct exchange *x, const char *media_type, const char *text)
{
	exchange_charge(x, strlen(text));
	send_reply(x, MHD_HTTP_OK, media_type,
		   response_of(bytes_of(text, strlen(text)), MHD_RESPMEM_MUST_COPY));
}

void reply_with_json(struct exchange *x, struct buffer *json)
{
	buffer_append_char(json, '\n');
	reply_with_text(x, JSON_MEDIA_TYPE, buffer_text(json));
}

/* libmicrohttpd's own reply from a file would have the loop wait for the disk. */
struct file_reply {
	int fd;
	uint64_t offset; /* of the piece that the exchange's body holds */
	bool has_failed;
};

static void read_piece(struct task *task)
{
	struct exchange *x = CONTAINER_OF(task, struct exchange, task);
	x->body.size = 0;
	uint8_t *room = buffer_reserve(&x->body, FILE_PIECE_BYTES - 1);
	ssize_t size =
		room ? pread(x->file->fd, room, x->body.capacity, (off_t)x->file->offset) : 0;
	x->body.size = (size_t)MAX(size, 0);
	x->file->has_failed = size <= 0;
}

static ssize_t give_block(void *context, uint64_t offset, char *block, size_t room)
{
	struct exchange *x = context;
	if (x->client->has_task)
		return 0;
	if (x->file->has_failed || x->client->is_dropped)
		return MHD_CONTENT_READER_END_WITH_ERROR;
	uint64_t skipped = offset - x->file->offset;
	if (skipped >= x->body.size) {
		x->file->offset = offset;
		exchange_pause(x, read_piece);
		return 0;
	}
	size_t size = MIN(room, x->body.size - skipped);
	memcpy(block, x->body.data + skipped, size);
	http_client_start_clock(x->client);
	return (ssize_t)size;
}

void reply_with_file(struct exchange *x, int fd, uint64_t size)
{
	x->file = arena_alloc(&x->arena, sizeof(*x->file));
	if (x->file)
		*x->file = (struct file_reply){.fd = fd};
	else
		close(fd);
	buffer_clear(&x->body);
	exchange_charge(x, FILE_PIECE_BYTES + FILE_BLOCK_BYTES);
	send_reply(x, MHD_HTTP_OK, "application/octet-stream",
		   x->file ? MHD_create_response_from_callback(size, FILE_BLOCK_BYTES, give_block,
							       x, NULL)
			   : NULL);
}

void reply_end(struct exchange *x)
{
	if (x->file)
		close(x->file->fd);
}

void reply_with_error(struct exchange *x, const struct symd_error *err)
{
	SCOPED(buffer) encoded = {0};
	encode_error(&encoded, !x->in_protobuf, 0, err);
	counter_add(x->server->globals, COUNTER_REQUESTS_REFUSED, 1);
	send_encoded(x, err->code, &encoded, MHD_RESPMEM_MUST_COPY);
}

/* Admission could only guess the size of a reply. One that is past the budget by itself would never
 * find room, so it may go when little else is queued. */
static bool has_room_for(const struct exchange *x, size_t size)
{
	uint64_t budget = x->user->users->limits[RESOURCE_QUEUED_BYTES];
	uint64_t others = x->user->used[RESOURCE_QUEUED_BYTES] - x->charged;
	return size <= x->charged || others + size <= budget || others <= budget / 16;
}

void reply_with_output(struct exchange *x, struct request *request)
{
	if (!has_room_for(x, request_size(request)))
		request_shrink(request);
	if (!has_room_for(x, request_size(request))) {
		struct symd_error err;
		error_set(&err, EBUSY, "too many bytes are queued; see --user-bytes");
		request_replace_reply(request, &err);
	}
	exchange_charge(x, request_size(request));
	send_encoded(x, request->error_code, &request->output, MHD_RESPMEM_PERSISTENT);
}
