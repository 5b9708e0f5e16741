#include "convert/names/shorten.h"

#include <ctype.h>
#include <string.h>

#include "base/compiler.h"
#include "base/text.h"

#define ANONYMOUS_NAMESPACE "(anonymous namespace)"

struct shortener {
	const char *name;
	const char *at; /* NULL once it has failed */
	char *out;
	char *start; /* of the output, past words such as "vtable for" */
	bool may_be_in_return_type;
	bool is_in_braces;
};

static bool is_word_char(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c == '$' || c & 0x80;
}

/* ---- Finding the end of a bracket. These give NULL if there is none. ---- */

/* As gcc writes a template's argument of type char. */
static bool is_quoted_char(const char *at)
{
	return at[0] == '\'' && at[1] && at[2] == '\'';
}

static const char *skip_group(const char *at, const char brackets[2])
{
	for (size_t depth = 0; *at; at++) {
		if (is_quoted_char(at))
			at += 2;
		else if (*at == brackets[0])
			depth++;
		else if (*at == brackets[1] && --depth == 0)
			return at + 1;
	}
	return NULL;
}

/* The length of "operator" and its sign at `at`, or 0. */
static size_t operator_length(const char *at)
{
	static const char *const signs[] = {
		"()", "[]", "<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=",
		"->", "&&", "||",  "++",  "--",  "==",  "!=", "+=", "-=", "*=",
		"/=", "%=", "&=",  "|=",  "^=",  "<",   ">",  "+",  "-",  "*",
		"/",  "%",  "&",   "|",   "^",   "~",   "!",  "=",  ",",  "\"\"",
	};
	size_t word = strlen("operator");
	if (*at != 'o' || !starts_with(at, "operator") || is_word_char(at[word]))
		return 0;
	/* LLVM puts no space between operator< and its template arguments. */
	if (starts_with(at + word, "<<") && is_word_char(at[word + 2]))
		return word + 1;
	for (size_t i = 0; i < COUNT_OF(signs); i++)
		if (starts_with(at + word, signs[i]))
			return word + strlen(signs[i]);
	return word;
}

/* The length of a sign of an expression that looks like a bracket, or 0. libiberty puts operands
 * in parentheses, and LLVM puts spaces around the sign. */
static size_t comparison_length(const char *at)
{
	size_t length = strspn(at, "<>=");
	bool is_spaced = at[-1] == ' ' && at[length] == ' ';
	if (*at == '<')
		return is_spaced || at[-1] == ')' || at[1] == '=' || at[1] == '<' ? length : 0;
	if (at[-1] == '-' || at[1] == '=')
		return 1;
	/* What follows a shift is still a template's argument, and not a list of parameters. */
	const char *after = starts_with(at - 1, ")>>(") ? skip_group(at, "()") : NULL;
	return after && (*after == '>' || *after == ',') ? length : 0;
}

static size_t false_bracket_length(const char *at)
{
	if (*at == '<' || *at == '>')
		return comparison_length(at);
	if (is_quoted_char(at))
		return strlen("'<'");
	return is_word_char(at[-1]) ? 0 : operator_length(at);
}

static const char *skip_template_arguments(const char *at)
{
	at++;
	for (size_t depth = 1; depth;) {
		if (!at || !*at)
			return NULL;
		size_t length = false_bracket_length(at);
		if (length) {
			at += length;
		} else if (*at == '(') {
			at = skip_group(at, "()");
		} else {
			depth += *at == '<';
			depth -= *at == '>';
			at++;
		}
	}
	return at;
}

/* ---- C++ ---- */

static void keep(struct shortener *s, size_t length)
{
	s->out = mempcpy(s->out, s->at, length);
	s->at += length;
}

static bool skip_word(struct shortener *s, const char *word)
{
	bool is_there = starts_with(s->at, word) && !is_word_char(s->at[strlen(word)]);
	s->at += is_there ? strlen(word) : 0;
	return is_there;
}

static bool output_ends_with(const struct shortener *s, const char *word)
{
	size_t length = strlen(word);
	return (size_t)(s->out - s->start) >= length && memcmp(s->out - length, word, length) == 0;
}

/* Nothing marks where a constraint ends, so only a lambda after one can be told from it. */
static void skip_constraint(struct shortener *s)
{
	const char *at = s->at;
	while (at && *at && !starts_with(at, "::'lambda") && !starts_with(at, "::$_")) {
		bool follows_word = is_word_char(at[-1]);
		if (*at == '(' && follows_word)
			at = NULL; /* perhaps the parameters of a local class's function */
		else if (*at == '(' || *at == '{')
			at = skip_group(at, *at == '(' ? "()" : "{}");
		else if (*at == '<' && follows_word)
			at = skip_template_arguments(at);
		else
			at++;
	}
	s->at = at;
}

/* Whether what looked like parameters was part of a type, as in "decltype(x) f()". */
static bool type_goes_on(const struct shortener *s)
{
	const char *after = s->at + strspn(s->at, " *&");
	return s->may_be_in_return_type && after > s->at && *after && *after != '[' &&
	       !starts_with(after, "(.");
}

/* The name ends with them, unless it goes on to something that is local to the function. */
static void skip_parameters(struct shortener *s)
{
	if (output_ends_with(s, "!") && !output_ends_with(s, "operator!"))
		s->out--; /* they are the arguments of a D template */
	s->at = skip_group(s->at, "()");
	if (!s->at || s->is_in_braces)
		return;

	while (skip_word(s, " const") || skip_word(s, " volatile") || skip_word(s, " restrict") ||
	       skip_word(s, " &&") || skip_word(s, " &"))
		continue;
	if (skip_word(s, " requires"))
		skip_constraint(s);
	else if (*s->at != ':' && *s->at != '.' && !type_goes_on(s))
		s->at += strlen(s->at);
}

/* All that came before was a return type. */
static void start_over(struct shortener *s)
{
	s->out = s->start;
	if (starts_with(s->at, " requires ")) {
		s->at = NULL; /* a lambda's own constraint */
		return;
	}
	s->at++;
	/* A function that returns a pointer to one is named within parentheses. */
	if (*s->at == '(' && !starts_with(s->at, ANONYMOUS_NAMESPACE))
		s->at++;
}

static void keep_word(struct shortener *s)
{
	size_t length = operator_length(s->at);
	if (length == strlen("operator") || starts_with(s->at, "operator\"\""))
		s->may_be_in_return_type = false; /* spaces are part of this name */
	if (!length)
		while (is_word_char(s->at[length]))
			length++;
	keep(s, length);
	if (starts_with(s->at, " <"))
		s->at++;
}

static void shorten_cxx_token(struct shortener *s)
{
	char c = *s->at;
	bool starts_name = s->at == s->name || s->at[-1] == ':' || s->at[-1] == '~';
	if (is_word_char(c)) {
		keep_word(s);
	} else if (starts_with(s->at, ANONYMOUS_NAMESPACE)) {
		keep(s, strlen(ANONYMOUS_NAMESPACE));
	} else if (starts_with(s->at, "[abi:")) {
		s->at = strchr(s->at, ']');
		s->at = s->at ? s->at + 1 : NULL;
	} else if (starts_with(s->at, " [clone ") || starts_with(s->at, " (.")) {
		s->at += strlen(s->at);
	} else if (c == '<' && !starts_name) {
		s->at = skip_template_arguments(s->at);
	} else if (c == '(' && !starts_name && s->at[-1] != ' ') {
		skip_parameters(s);
	} else if (strchr(" *&", c) && s->may_be_in_return_type && !s->is_in_braces) {
		start_over(s);
	} else {
		if (c == '{' || c == '}')
			s->is_in_braces = c == '{';
		keep(s, 1);
	}
}

/* Words such as "virtual thunk" would pass for a return type. */
static void keep_special_prefix(struct shortener *s)
{
	static const char *const ends[] = {"thunk to ", " for "};
	size_t words = strspn(s->at, "abcdefghijklmnopqrstuvwxyzTV- ");
	for (size_t i = 0; i < COUNT_OF(ends); i++) {
		const char *end = memmem(s->at, words, ends[i], strlen(ends[i]));
		if (end) {
			keep(s, (size_t)(end - s->at) + strlen(ends[i]));
			s->start = s->out;
			return;
		}
	}
}

/* ---- Rust ---- */

static const char *skip_generic_arguments(const char *at)
{
	for (size_t depth = 0; *at; at++) {
		if (starts_with(at, "->"))
			at++;
		else if (*at == '<')
			depth++;
		else if (*at == '>' && --depth == 0)
			return at + 1;
	}
	return NULL;
}

/* "<T as Trait>" and "<impl Trait for T>" are parts of the path, and stay. */
static void shorten_rust_token(struct shortener *s)
{
	bool follows_name = s->at > s->name && is_word_char(s->at[-1]);
	if ((*s->at == '<' && follows_name) ||
	    (starts_with(s->at, "::<") && !starts_with(s->at, "::<impl ")))
		s->at = skip_generic_arguments(s->at);
	else
		keep(s, 1);
}

char *shorten_name(const char *name, enum name_syntax syntax, char *out)
{
	struct shortener s = {
		.name = name,
		.at = name,
		.may_be_in_return_type = syntax == SYNTAX_CXX_WITH_RETURN_TYPE,
	};
	s.start = s.out = out;
	if (syntax == SYNTAX_PLAIN)
		keep(&s, strlen(name));
	if (s.may_be_in_return_type)
		keep_special_prefix(&s);
	while (s.at && *s.at)
		(syntax == SYNTAX_RUST ? shorten_rust_token : shorten_cxx_token)(&s);
	return s.at && s.out > s.start ? s.out : NULL;
}
