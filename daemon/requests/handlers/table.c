#include "daemon/requests/request.h"
#include "proto/routes.h"

#define DECLARE(field, FIELD, route) extern const struct handler field##_handler;
FOR_EACH_REQUEST(DECLARE)

#define HANDLER(field, FIELD, route) [SYMD__REQUEST__BODY_##FIELD] = &field##_handler,
static const struct handler *const handlers[] = {FOR_EACH_REQUEST(HANDLER)};

const struct handler *handler_for(Symd__Request__BodyCase body)
{
	return (size_t)body < COUNT_OF(handlers) ? handlers[body] : NULL;
}
