#include "convert/names/source_name.h"

#include <ctype.h>
#include <libiberty/demangle.h>

#include "base/text.h"
#include "convert/names/guard.h"
#include "convert/names/shorten.h"

#define LOWER_CASE "abcdefghijklmnopqrstuvwxyz"
#define FORTRAN_LETTERS LOWER_CASE "0123456789_$"

/* LLVM's demangler, from libc++abi, whose header is for C++. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
char *__cxa_demangle(const char *mangled, char *buffer, size_t *size, int *status);

/* All of its memory is the guard's. */
struct name_decoding {
	const struct name_request *request;
	size_t mangled_size;
	const char *mangled; /* without the suffix */
	char *text;
	size_t size;
};

static void put(struct name_decoding *d, const char *text, size_t size)
{
	if (size > MAX_SOURCE_NAME_SIZE - d->size)
		guard_abort();
	memcpy(d->text + d->size, text, size);
	d->size += size;
}

/* False for NULL. */
static bool put_text(struct name_decoding *d, const char *text)
{
	if (text)
		put(d, text, strlen(text));
	return text;
}

static void on_output(const char *text, size_t size, void *context)
{
	put(context, text, size);
}

/* ---- The schemes ---- */

static bool decode_rust(struct name_decoding *d)
{
	return rust_demangle_callback(d->mangled, 0, on_output, d);
}

static bool decode_cxx_as_gnu(struct name_decoding *d)
{
	int options = DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT;
	/* The type that a typeinfo is for must stay whole. */
	if ((d->request->is_short || d->request->is_qualifier) && !starts_with(d->mangled, "_ZT"))
		options |= DMGL_RET_DROP;
	return cplus_demangle_v3_callback(d->mangled, options, on_output, d);
}

static bool decode_cxx_as_llvm(struct name_decoding *d)
{
	return put_text(d, __cxa_demangle(d->mangled, NULL, NULL, NULL));
}

/* DWARF names an instance of a template with its arguments, which a short name loses. */
static bool decode_cxx_identifier(struct name_decoding *d)
{
	return d->request->is_short && put_text(d, d->mangled);
}

static bool decode_d(struct name_decoding *d)
{
	return put_text(d, dlang_demangle(d->mangled, 0));
}

/* gfortran's __MODULE_MOD_NAME, where a submodule is MODULE.SUBMODULE. */
static bool decode_fortran_module(struct name_decoding *d)
{
	const char *module = d->mangled + strlen("__"), *mark = strstr(module, "_MOD_");
	if (!mark || !islower((unsigned char)*module) ||
	    module + strspn(module, FORTRAN_LETTERS ".") < mark || !mark[strlen("_MOD_")])
		return false;
	put(d, module, (size_t)(mark - module));
	return put_text(d, "::") && put_text(d, mark + strlen("_MOD_"));
}

/* flang's _Q, then a capital and a name for each module, submodule and host, and the procedure. */
static bool decode_flang(struct name_decoding *d)
{
	for (const char *at = d->mangled + strlen("_Q"); *at && strchr("MSFP", *at);) {
		char tag = *at++;
		size_t length = strspn(at, FORTRAN_LETTERS);
		put(d, at, length);
		at += length;
		if (tag == 'P')
			return length && !*at;
		if (length)
			put_text(d, "::");
	}
	return false;
}

/* A procedure outside any module is linked with an underscore after its name. */
static bool decode_fortran_external(struct name_decoding *d)
{
	size_t length = strspn(d->mangled, FORTRAN_LETTERS);
	if (!islower((unsigned char)*d->mangled) || d->mangled[length] ||
	    d->mangled[length - 1] != '_')
		return false;
	put(d, d->mangled, length - 1);
	return true;
}

static bool decode_ada(struct name_decoding *d)
{
	/* libiberty's buffer has room for only one stream attribute, such as SO for 'Output. */
	if (strchr(d->mangled, 'S') != strrchr(d->mangled, 'S'))
		return false;
	const char *text = ada_demangle(d->mangled, 0);
	return *text != '<' && put_text(d, text);
}

/* camlMODULE__NAME_STAMP, with a dot in place of "__" since OCaml 5.1, and $XX for a sign. The
 * stamp stays, since nothing else tells anonymous functions apart. */
static bool decode_ocaml(struct name_decoding *d)
{
	const char *at = d->mangled + strlen("caml");
	if (!isupper((unsigned char)*at) || (!strstr(at, "__") && !strchr(at, '.')))
		return false;
	while (*at) {
		char c = *at++;
		if (c == '_' && *at == '_') {
			c = '.';
			at++;
		} else if (c == '$' && isxdigit((unsigned char)at[0]) &&
			   isxdigit((unsigned char)at[1])) {
			c = (char)strtol((char[]){at[0], at[1], '\0'}, NULL, 16);
			at += 2;
		}
		put(d, &c, 1);
	}
	return true;
}

#define IN(language) (1U << LANGUAGE_##language)
#define IN_ANY UINT32_MAX

/* The first that reads a name gives it. Rust's legacy names are also valid C++ names, hash and all.
 * LLVM's demangler reads constraints, which libiberty cannot, but spells much else differently. */
static const struct mangling {
	const char *prefix;
	uint32_t languages; /* in which a name with the prefix is taken to be of this scheme */
	enum name_syntax syntax;
	bool (*decode)(struct name_decoding *d);
} manglings[] = {
	{"_R", IN_ANY, SYNTAX_RUST, decode_rust},
	{"_ZN", IN_ANY, SYNTAX_RUST, decode_rust},
	{"_Z", IN_ANY, SYNTAX_CXX, decode_cxx_as_gnu},
	{"_Z", IN_ANY, SYNTAX_CXX_WITH_RETURN_TYPE, decode_cxx_as_llvm},
	{"", IN(CXX), SYNTAX_CXX, decode_cxx_identifier},
	{"_D", IN(OTHER), SYNTAX_CXX, decode_d},
	{"__", IN(OTHER) | IN(FORTRAN), SYNTAX_PLAIN, decode_fortran_module},
	{"_Q", IN(OTHER) | IN(FORTRAN), SYNTAX_PLAIN, decode_flang},
	{"", IN(FORTRAN), SYNTAX_PLAIN, decode_fortran_external},
	{"", IN(ADA), SYNTAX_PLAIN, decode_ada},
	{"caml", IN(OTHER), SYNTAX_PLAIN, decode_ocaml},
};

/* ---- Trying them ---- */

static bool may_apply(const struct mangling *mangling, const struct name_request *request)
{
	/* With prefixes this short, starts_with() would cost more than all else. */
	size_t i = 0;
	while (mangling->prefix[i] && mangling->prefix[i] == request->name[i])
		i++;
	return !mangling->prefix[i] && (mangling->languages >> request->language & 1);
}

/* Most names of a C program end here. */
static bool may_be_mangled(const struct name_request *request)
{
	for (size_t i = 0; i < COUNT_OF(manglings); i++)
		if (may_apply(&manglings[i], request))
			return true;
	return false;
}

static void shorten(struct name_decoding *d, enum name_syntax syntax)
{
	char *text = guard_malloc(d->size);
	d->text[d->size] = '\0';
	const char *end = shorten_name(d->text, syntax, text);
	if (end) {
		d->text = text;
		d->size = (size_t)(end - text);
	}
}

static bool decode(void *context)
{
	struct name_decoding *d = context;
	char *mangled = guard_malloc(d->mangled_size + 1);
	*(char *)mempcpy(mangled, d->request->name, d->mangled_size) = '\0';
	d->mangled = mangled;
	d->text = guard_malloc(MAX_SOURCE_NAME_SIZE + 1);

	for (const struct mangling *m = manglings; m < manglings + COUNT_OF(manglings); m++) {
		d->size = 0;
		if (!may_apply(m, d->request) || !m->decode(d))
			continue;
		if (!d->size || memchr(d->text, '\0', d->size))
			return false;
		if (d->request->is_short)
			shorten(d, m->syntax);
		return true;
	}
	return false;
}

bool source_name_append(const struct name_request *request, struct buffer *out)
{
	if (!may_be_mangled(request))
		return false;
	const char *suffix = strchrnul(request->name, '@');
	struct name_decoding d = {.request = request,
				  .mangled_size = (size_t)(suffix - request->name)};
	if (d.mangled_size > MAX_MANGLED_SIZE || !guard_call(decode, &d))
		return false;
	buffer_append(out, d.text, d.size);
	buffer_append_text(out, suffix);
	return true;
}
