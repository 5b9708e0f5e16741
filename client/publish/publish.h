/* Publishing or withdrawing the modules among a set of files. */
#pragma once

#include "publish/file_set.h"
#include "render/console.h"

struct publish_options {
	struct symd *symd; /* its `side_file` is file_set_side_file(), on `files` */
	struct symd_result *result;
	struct console *console; /* gets a warning for each file that fails */
	struct file_set *files;  /* empty at first */
	uint32_t flags;          /* enum symd_publish_flag */
	bool withdraws;
	bool uploads; /* the files themselves, to a server */

	/* `name` is a path or an id. */
	int (*open)(void *context, const char *name, struct symd_module **ret,
		    struct symd_error *err);
	/* Appends what became of a module to the console's output. */
	void (*print)(void *context, const struct symd_module *module, const char *path,
		      const struct symd_publication *publication);
	void *context;
};

/* Each of `names` is a file, a folder or an id. It goes on after a module that fails, and succeeds
 * only if none did. */
int publish_all(const struct publish_options *options, char *const *names, size_t count,
		struct symd_error *err);
