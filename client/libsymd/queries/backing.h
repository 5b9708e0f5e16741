#pragma once

#include "libsymd/modules/module.h"

/* What mappings point to, shared by the pieces of one. */
struct backing {
	size_t references;
	struct symd_module *own_module; /* closed with it; or NULL */
	struct backing *module_owner;   /* a reference to the one that owns its module; or NULL */
	char *path;
	char *problem;
};

/* Copies the strings, which may be NULL. NULL when memory ran out. */
struct backing *backing_new(const char *path, const char *problem);
/* These two accept NULL. */
struct backing *backing_ref(struct backing *backing);
void backing_unref(struct backing *backing);
DEFINE_OWNED(backing, backing_unref);

/* Takes `module`, which may be NULL. */
void backing_adopt(struct backing *backing, struct symd_module *module);
