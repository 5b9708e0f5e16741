#include "libsymd/queries/backing.h"

struct backing *backing_new(const char *path, const char *problem)
{
	OWNED(backing) backing = calloc(1, sizeof(*backing));
	if (!backing)
		return NULL;
	backing->references = 1;
	if ((path && !(backing->path = strdup(path))) ||
	    (problem && !(backing->problem = strdup(problem))))
		return NULL;
	return MOVE(backing);
}

struct backing *backing_ref(struct backing *backing)
{
	if (backing)
		backing->references++;
	return backing;
}

void backing_unref(struct backing *backing)
{
	if (!backing || --backing->references)
		return;
	symd_module_close(backing->own_module);
	backing_unref(backing->module_owner);
	free(backing->path);
	free(backing->problem);
	free(backing);
}

void backing_adopt(struct backing *backing, struct symd_module *module)
{
	backing->own_module = module;
	if (module)
		client_module_of(module)->owner = backing;
}
