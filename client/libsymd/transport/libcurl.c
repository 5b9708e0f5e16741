#include "libsymd/transport/libcurl.h"

#include <dlfcn.h>
#include <string.h>

#define LIBCURL_SONAME "libcurl.so.4"

int libcurl_load(struct libcurl *ret, struct symd_error *err)
{
#define LIBCURL_ROW(name) {"curl_" #name, offsetof(struct libcurl, name)},
	static const struct {
		const char *name;
		size_t offset;
	} functions[] = {LIBCURL_FUNCTIONS(LIBCURL_ROW)};

	void *library = dlopen(LIBCURL_SONAME, RTLD_LAZY | RTLD_LOCAL | RTLD_NODELETE);
	for (size_t i = 0; i < COUNT_OF(functions); i++) {
		void *function = library ? dlsym(library, functions[i].name) : NULL;
		if (!function)
			return fail(err, ELIBACC, "talking to a server needs libcurl: %s",
				    dlerror());
		memcpy((char *)ret + functions[i].offset, &function, sizeof(function));
	}
	dlclose(library);
	return 0;
}
