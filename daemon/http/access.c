#include "daemon/http/access.h"

#include "daemon/uploads/changes.h"

static int adopt_tokens(struct http_server *server, struct tokens *tokens, struct symd_error *err)
{
	int r = tokens_have_tenants(tokens) ? changes_watch(server->globals, err) : 0;
	if (r < 0)
		return r;
	tokens_clear(&server->tokens);
	server->tokens = *tokens;
	*tokens = (struct tokens){0};
	return 0;
}

int access_load(struct http_server *server, struct symd_error *err)
{
	SCOPED(tokens) tokens = {0};
	int r = tokens_load(&tokens, server->globals->config->http_token_file, err);
	return r < 0 ? r : adopt_tokens(server, &tokens, err);
}

static void read_again(struct task *task)
{
	struct http_server *server = CONTAINER_OF(task, struct http_server, reload.task);
	struct token_reload *reload = &server->reload;
	reload->result = tokens_load(&reload->tokens, server->globals->config->http_token_file,
				     &reload->error);
	if (reload->result == 0 && !reload->tokens.list.count)
		reload->result = fail(&reload->error, EINVAL, "there is no token any more");
}

static void end_reload(struct task *task)
{
	struct http_server *server = CONTAINER_OF(task, struct http_server, reload.task);
	struct token_reload *reload = &server->reload;
	struct logger *logger = &server->globals->logger;
	if (reload->result < 0 || adopt_tokens(server, &reload->tokens, &reload->error) < 0)
		log_line(logger, LOG_ERR, "keeping the old tokens: %s", reload->error.message);
	else
		log_line(logger, LOG_INFO, "read the tokens again: %zu", server->tokens.list.count);
	tokens_clear(&reload->tokens);

	reload->is_running = false;
	if (reload->is_due)
		http_server_reload(server);
}

void http_server_reload(struct http_server *server)
{
	if (!server || !server->tokens.list.count)
		return;
	struct token_reload *reload = &server->reload;
	reload->is_due = reload->is_running;
	if (reload->is_running)
		return;
	reload->is_running = true;
	reload->task =
		(struct task){.run = read_again, .done = end_reload, .owner = (uintptr_t)server};
	loop_submit(server->loop, POOL_FILES, &reload->task);
}

int access_check(struct exchange *x, struct symd_error *err)
{
	const char *authorization = exchange_header(x, MHD_HTTP_HEADER_AUTHORIZATION);
	const struct bearer_token *token = tokens_find(&x->server->tokens, authorization);
	if (!token)
		return fail(err, EACCES, "%s",
			    authorization ? "the token is wrong"
					  : "a token is needed, as Authorization: Bearer TOKEN");
	if (x->route && x->route->writes && !token->may_write)
		return fail(err, EPERM, "this takes a token with the right to write");
	if (!x->server->globals->changes)
		return 0;

	struct user *tenant = user_get_tenant(x->user->users, token->tenant);
	if (!tenant)
		return fail_memory(err, "accepting a request");
	if (!http_client_assign(x->client, tenant))
		return fail(err, EBUSY, "there are too many connections; see --user-connections");
	x->user = tenant;
	return 0;
}
