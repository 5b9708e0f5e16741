/* Takes an exchange through its stages, as libmicrohttpd reports what has arrived. */
#pragma once

#include "daemon/http/exchange.h"

/* For MHD_OPTION_URI_LOG_CALLBACK, the handler, and MHD_OPTION_NOTIFY_COMPLETED. */
void *stages_begin(void *server, const char *uri, struct MHD_Connection *connection);
enum MHD_Result stages_advance(void *server, struct MHD_Connection *connection, const char *url,
			       const char *method, const char *version, const char *piece,
			       size_t *piece_size, void **exchange);
void stages_end(void *server, struct MHD_Connection *connection, void **exchange,
		enum MHD_RequestTerminationCode code);
