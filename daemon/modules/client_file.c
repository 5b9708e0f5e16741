#include "daemon/modules/client_file.h"

#define MAX_NAME_SIZE 4096
#define UNNAMED "the offered file"

struct client_file *client_file_new(struct user *user, int fd)
{
	struct client_file *file = malloc(sizeof(*file));
	if (!file) {
		close(fd);
		return NULL;
	}
	*file = (struct client_file){.offered.fd = fd, .user = user, .references = 1};
	user_charge(user, RESOURCE_FILES, 1);
	return file;
}

struct client_file *client_file_ref(struct client_file *file)
{
	file->references++;
	return file;
}

static void close_file(struct task *task)
{
	close(CONTAINER_OF(task, struct client_file, task)->offered.fd);
}

static void free_file(struct task *task)
{
	struct client_file *file = CONTAINER_OF(task, struct client_file, task);
	user_charge(file->user, RESOURCE_FILES, -1);
	free((void *)file->offered.id.data);
	free(file);
}

void client_file_unref(struct client_file *file)
{
	if (file && --file->references == 0) {
		file->task = (struct task){.run = close_file, .done = free_file};
		user_submit(file->user, POOL_FILES, &file->task);
	}
}

static void inspect_file(struct task *task)
{
	struct client_file *file = CONTAINER_OF(task, struct client_file, task);
	file->problem = file_identify(file->offered.fd, &file->offered.identity);
}

static void note_inspection(struct task *task)
{
	struct client_file *file = CONTAINER_OF(task, struct client_file, task);
	file->inspected = true;
	callback_run(file->user->users->on_progress);
	client_file_unref(file);
}

int client_file_inspect(struct client_file *file, enum file_role role, struct bytes id,
			struct bytes name, struct symd_error *err)
{
	if (name.size == 0)
		name = bytes_of(UNNAMED, strlen(UNNAMED));

	/* One allocation holds the id and then the name. */
	SCOPED(buffer) text = {0};
	buffer_append(&text, id.data, id.size);
	buffer_append_string(&text, (const char *)name.data, MIN(name.size, MAX_NAME_SIZE));
	if (text.failed)
		return fail_memory(err, "accepting a file");

	file->offered.role = role;
	file->offered.name = (const char *)text.data + id.size;
	file->offered.id = bytes_of(MOVE(text.data), id.size);
	client_file_ref(file);
	file->task = (struct task){.run = inspect_file, .done = note_inspection};
	user_submit(file->user, POOL_FILES, &file->task);
	return 0;
}
