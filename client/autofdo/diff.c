/* How far two profiles agree. */
#include "autofdo/autofdo.h"
#include "base/text.h"
#include "render/json.h"

#define SIDES 2

struct comparison {
	const char *name;
	uint64_t totals[SIDES];
	double shares[SIDES];
};

typedef ARRAY(struct comparison) comparison_array;

static double larger_share(const struct comparison *function)
{
	return MAX(function->shares[0], function->shares[1]);
}

static int compare_heat(const void *a, const void *b)
{
	int order = (larger_share(a) < larger_share(b)) - (larger_share(a) > larger_share(b));
	return order ? order
		     : strcmp(((const struct comparison *)a)->name,
			      ((const struct comparison *)b)->name);
}

/* `names` gets a function for each entry of `functions`, in the same order. */
static bool add_side(comparison_array *functions, struct profile *names,
		     const struct profile *profile, size_t side)
{
	double total = profile_total(profile);
	CHILDREN_FOREACH(node, &profile->root) {
		const char *name = node_name(profile, node);
		const struct node *known =
			profile_function(names, profile_intern(names, name, strlen(name)));
		size_t position = known->number - 1;
		if (profile_check(names, NULL) < 0)
			return false;
		if (position >= functions->count &&
		    !array_push(functions, (struct comparison){.name = name}))
			return false;
		functions->items[position].totals[side] = node->count;
		functions->items[position].shares[side] = (double)node->count / total;
	}
	return true;
}

/* Keeps those that reach `cutoff` times the hottest in either profile. */
static void keep_hot(comparison_array *functions, double cutoff)
{
	double least[SIDES] = {0};
	ARRAY_FOREACH(function, functions)
		for (size_t side = 0; side < SIDES; side++)
			least[side] = MAX(least[side], cutoff * (double)function->totals[side]);

	size_t kept = 0;
	ARRAY_FOREACH(function, functions)
		if ((double)function->totals[0] >= least[0] ||
		    (double)function->totals[1] >= least[1])
			functions->items[kept++] = *function;
	functions->count = kept;
}

static void print_text(struct buffer *out, double overlap, const comparison_array *functions)
{
	buffer_printf(out, "overlap %.2f%%\n\n%8s %8s %8s  function\n", 100 * overlap, "first",
		      "second", "change");
	ARRAY_FOREACH(function, functions) {
		const double *shares = function->shares;
		buffer_printf(out, "%7.2f%% %7.2f%% %+8.2f  ", 100 * shares[0], 100 * shares[1],
			      100 * (shares[1] - shares[0]));
		text_append_escaped(out, function->name);
		buffer_append_char(out, '\n');
	}
}

static void json_share(struct buffer *out, const char *key, double share)
{
	json_key(out, key);
	buffer_printf(out, "%.9g", share);
}

static void print_json(struct buffer *out, double overlap, const comparison_array *functions)
{
	json_open(out, NULL, '{');
	json_share(out, "overlap", overlap);
	json_open(out, "functions", '[');
	ARRAY_FOREACH(function, functions) {
		json_open(out, NULL, '{');
		json_string(out, "name", function->name);
		for (size_t side = 0; side < SIDES; side++) {
			json_open(out, side ? "second" : "first", '{');
			json_number(out, "total", function->totals[side]);
			json_share(out, "share", function->shares[side]);
			json_close(out, "}");
		}
		json_close(out, "}");
	}
	json_close(out, "]}\n");
}

int profile_diff(const struct profile *first, const struct profile *second, double cutoff,
		 bool json, struct buffer *out, struct symd_error *err)
{
	AUTO_FREE comparison_array functions = {0};
	SCOPED(profile) names = {0};
	if (!add_side(&functions, &names, first, 0) || !add_side(&functions, &names, second, 1))
		return fail_memory(err, "comparing profiles");
	if (functions.count)
		qsort(functions.items, functions.count, sizeof(*functions.items), compare_heat);

	double overlap = 0;
	ARRAY_FOREACH(function, &functions)
		overlap += MIN(function->shares[0], function->shares[1]);
	keep_hot(&functions, cutoff);
	(json ? print_json : print_text)(out, overlap, &functions);
	return 0;
}
