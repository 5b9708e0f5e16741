#include "daemon/requests/workspace.h"

static void workspace_free(struct workspace *workspace)
{
	answers_clear(&workspace->answers);
	for (size_t i = 0; i < WORKSPACE_COLUMN_COUNT; i++)
		buffer_clear(&workspace->columns[i]);
	interner_clear(&workspace->strings);
	int_map_clear(&workspace->string_offsets);
	free(workspace);
}

static struct workspace *take_spare(struct workspaces *workspaces, bool large)
{
	pthread_mutex_lock(&workspaces->mutex);
	size_t *count = &workspaces->spare_counts[large];
	struct workspace *workspace = *count ? workspaces->spare[large][--*count] : NULL;
	pthread_mutex_unlock(&workspaces->mutex);
	return workspace;
}

struct workspace *workspace_borrow(struct workspaces *workspaces, bool large)
{
	struct workspace *workspace = take_spare(workspaces, large);
	if (!workspace)
		workspace = calloc(1, sizeof(*workspace));
	if (workspace)
		workspace->large = large;
	return workspace;
}

void workspace_give_back(struct workspaces *workspaces, struct workspace *workspace)
{
	if (!workspace)
		return;
	for (size_t i = 0; i < WORKSPACE_COLUMN_COUNT; i++) {
		workspace->columns[i].size = 0;
		workspace->columns[i].failed = false;
	}
	interner_reset(&workspace->strings);
	int_map_reset(&workspace->string_offsets);

	pthread_mutex_lock(&workspaces->mutex);
	size_t *count = &workspaces->spare_counts[workspace->large];
	struct workspace **spare = workspaces->spare[workspace->large];
	if (*count < MAX_SPARE)
		spare[(*count)++] = MOVE(workspace);
	pthread_mutex_unlock(&workspaces->mutex);
	if (workspace)
		workspace_free(workspace);
}

void workspaces_clear(struct workspaces *workspaces)
{
	for (size_t large = 0; large < COUNT_OF(workspaces->spare); large++)
		for (struct workspace *spare; (spare = take_spare(workspaces, large));)
			workspace_free(spare);
}

uint32_t workspace_add_string(struct workspace *workspace, const char *text)
{
	if (workspace->strings.data.size > MAX_REPLY_BYTES)
		return 0; /* the reply will be refused anyway */

	uint32_t offset = intern_string(&workspace->strings, text, strlen(text));
	uint64_t *known = int_map_at(&workspace->string_offsets, (uintptr_t)text);
	if (known)
		*known = offset;
	return offset;
}

int workspace_finish_strings(struct workspace *workspace, ProtobufCBinaryData *ret,
			     struct symd_error *err)
{
	const struct buffer *strings = &workspace->strings.data;
	intern_string(&workspace->strings, "", 0);
	if (strings->failed)
		return fail_reply_memory(err);
	*ret = bytes_to_wire(buffer_bytes(strings));
	return strings->size > MAX_REPLY_BYTES ? fail_reply_size(err) : 0;
}
