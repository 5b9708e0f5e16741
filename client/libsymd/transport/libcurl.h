/* libcurl, which is loaded only by a client of a server: linking it and its TLS library would cost
 * every other program several milliseconds at each start. */
#pragma once

#include <curl/curl.h>

#include "base/error.h"

/* clang-format off */
#define LIBCURL_FUNCTIONS(X) \
	X(easy_cleanup) X(easy_getinfo) X(easy_init) X(easy_setopt) X(easy_strerror) \
	X(multi_add_handle) X(multi_cleanup) X(multi_info_read) X(multi_init) X(multi_perform) \
	X(multi_poll) X(multi_remove_handle) X(slist_append) X(slist_free_all)
/* clang-format on */

struct libcurl {
#define LIBCURL_MEMBER(name) TYPEOF(curl_##name) * (name);
	LIBCURL_FUNCTIONS(LIBCURL_MEMBER)
};

/* It then stays loaded. */
int libcurl_load(struct libcurl *ret, struct symd_error *err);
