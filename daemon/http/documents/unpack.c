/* Crashpad gzips a form that holds the dump; others put a gzipped dump into a form. */
#include "daemon/http/documents/document.h"
#include "gzip/gzip.h"

#define FORM_TYPE MHD_HTTP_POST_ENCODING_MULTIPART_FORMDATA
#define FORM_BUFFER_BYTES (16 * KIB)

struct form_field {
	const char *name;
	struct buffer value;
};

// NOLINTNEXTLINE(readability-function-size): the parameters are libmicrohttpd's.
static enum MHD_Result take_piece(void *context, UNUSED enum MHD_ValueKind kind, const char *name,
				  UNUSED const char *file_name, UNUSED const char *media_type,
				  UNUSED const char *encoding, const char *piece, uint64_t offset,
				  size_t size)
{
	struct form_field *field = context;
	if (!name || strcmp(name, field->name) != 0)
		return MHD_YES;
	if (offset != field->value.size)
		return MHD_NO;
	buffer_append(&field->value, piece, size);
	return MHD_YES;
}

/* False if the form is damaged, or has the field twice. */
static bool read_form(const struct exchange *x, struct form_field *field)
{
	struct MHD_PostProcessor *form = MHD_create_post_processor(
		x->client->connection, FORM_BUFFER_BYTES, take_piece, field);
	if (!form)
		return false;
	bool is_read = MHD_post_process(form, (const char *)x->body.data, x->body.size) == MHD_YES;
	return MHD_destroy_post_processor(form) == MHD_YES && is_read;
}

static int take_form_field(struct document *document, struct exchange *x, struct symd_error *err)
{
	struct form_field field = {.name = document->type->form_field};
	const char *media_type = exchange_header(x, MHD_HTTP_HEADER_CONTENT_TYPE);
	if (!field.name || !media_type ||
	    strncasecmp(media_type, FORM_TYPE, strlen(FORM_TYPE)) != 0)
		return 0;

	bool is_whole = read_form(x, &field);
	buffer_clear(&x->body);
	x->body = field.value;
	if (x->body.failed)
		return fail_document_memory(err);
	if (!is_whole)
		return fail(err, EBADMSG, "the form is damaged or cut short, or has \"%s\" twice",
			    field.name);
	return x->body.size ? 0 : fail(err, EINVAL, "the form has no field \"%s\"", field.name);
}

static int inflate_body(struct document *document, struct exchange *x, struct symd_error *err)
{
	return gzip_inflate(&x->body, document->room, document->type->name, err);
}

int document_unpack(struct document *document, struct exchange *x, struct symd_error *err)
{
	static int (*const layers[])(struct document *, struct exchange *, struct symd_error *) = {
		inflate_body, take_form_field, inflate_body};
	for (; document->unpacked_layers < COUNT_OF(layers); document->unpacked_layers++) {
		int r = layers[document->unpacked_layers](document, x, err);
		if (r < 0)
			return r;
	}
	return 0;
}
