#include "daemon/modules/offer.h"

#include "daemon/daemon.h"

#define MAX_NAME_SIZE 4096
#define UNNAMED "the offered file"

struct offer *offer_new(struct user *user, int fd)
{
	struct offer *offer = malloc(sizeof(*offer));
	if (!offer) {
		close(fd);
		return NULL;
	}
	*offer = (struct offer){.file.fd = fd, .user = user, .references = 1};
	user_charge(user, RESOURCE_FILES, 1);
	return offer;
}

struct offer *offer_ref(struct offer *offer)
{
	offer->references++;
	return offer;
}

static void submit(struct offer *offer, void (*run)(struct task *), void (*done)(struct task *))
{
	offer->task = (struct task){.run = run, .done = done, .owner = offer->user->uid};
	pool_submit(offer->user->daemon->pools[POOL_FILES], &offer->task);
}

static void close_file(struct task *task)
{
	close(CONTAINER_OF(task, struct offer, task)->file.fd);
}

static void free_offer(struct task *task)
{
	struct offer *offer = CONTAINER_OF(task, struct offer, task);
	user_charge(offer->user, RESOURCE_FILES, -1);
	free((void *)offer->file.id.data);
	free(offer);
}

void offer_unref(struct offer *offer)
{
	if (offer && --offer->references == 0)
		submit(offer, close_file, free_offer);
}

static void inspect_file(struct task *task)
{
	struct offer *offer = CONTAINER_OF(task, struct offer, task);
	offer->problem = file_identify(offer->file.fd, &offer->file.identity);
}

static void note_inspection(struct task *task)
{
	struct offer *offer = CONTAINER_OF(task, struct offer, task);
	offer->inspected = true;
	calls_wake(offer->user->daemon);
	offer_unref(offer);
}

int offer_inspect(struct offer *offer, enum file_role role, struct bytes id, struct bytes name,
		  struct symd_error *err)
{
	if (name.size == 0)
		name = bytes_of(UNNAMED, strlen(UNNAMED));

	/* One allocation holds the id and then the name. */
	SCOPED(buffer) text = {0};
	buffer_append(&text, id.data, id.size);
	buffer_append_string(&text, (const char *)name.data, MIN(name.size, MAX_NAME_SIZE));
	if (text.failed)
		return fail_memory(err, "accepting a file");

	offer->file.role = role;
	offer->file.name = (const char *)text.data + id.size;
	offer->file.id = bytes_of(MOVE(text.data), id.size);
	submit(offer_ref(offer), inspect_file, note_inspection);
	return 0;
}
