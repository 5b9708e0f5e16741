#include "convert/breakpad/postfix.h"

#include <ctype.h>
#include <dwarf.h>

#include "elf/sym_words.h"

#define MAX_TOKENS 64
#define PC_SLOT SYMD_MAX_REGISTERS

enum token_kind {
	TOKEN_NUMBER = 256, /* an operator is its own character */
	TOKEN_REGISTER,
	TOKEN_CFA,
	TOKEN_UNKNOWN, /* ".undef", or a register that unwinding does not follow */
};

struct token {
	unsigned kind;
	int64_t value; /* a number, or a register's column */
};

struct postfix {
	struct token tokens[MAX_TOKENS];
	size_t count;
};

void postfix_frame_clear(struct postfix_frame *frame)
{
	buffer_clear(&frame->expressions);
}

void postfix_frame_reset(struct postfix_frame *frame)
{
	frame->cfa = (struct symd_register_rule){0};
	memset(frame->has_rule, 0, sizeof(frame->has_rule));
	frame->expressions.size = 0;
}

static unsigned return_column(const struct arch *arch)
{
	return arch->link == ARCH_NO_REGISTER ? arch->pc_column : arch->link;
}

/* ---- Tokens ---- */

/* Each register's name is tried in turn, and most differ by their second letter. */
static bool is_word(struct bytes word, const char *text)
{
	size_t same = 0;
	while (same < word.size && text[same] && word.data[same] == (uint8_t)text[same])
		same++;
	return same == word.size && !text[same];
}

static bool parse_number(struct bytes word, int64_t *ret)
{
	bool is_negative = word.size > 1 && *word.data == '-';
	uint64_t value = 0;
	for (size_t i = is_negative; i < word.size; i++) {
		if (!isdigit(word.data[i]))
			return false;
		value = value * 10 + word.data[i] - '0';
	}
	*ret = (int64_t)(is_negative ? -value : value);
	return word.size;
}

static struct token parse_token(const struct arch *arch, struct bytes word)
{
	struct token token = {.kind = TOKEN_NUMBER};
	if (parse_number(word, &token.value))
		return token;
	if (word.size == 1 && strchr("+-*/%@^", *word.data))
		return (struct token){.kind = *word.data};
	if (is_word(word, ".cfa"))
		return (struct token){.kind = TOKEN_CFA};
	if (is_word(word, ".ra"))
		return (struct token){TOKEN_REGISTER, return_column(arch)};

	if (word.size && *word.data == '$')
		word = bytes_of(word.data + 1, word.size - 1);
	for (unsigned i = 0; i <= arch->register_count; i++)
		if (is_word(word, arch->register_names[i]))
			return (struct token){TOKEN_REGISTER,
					      i < arch->register_count ? i : arch->pc_column};
	return (struct token){.kind = TOKEN_UNKNOWN};
}

/* Up to the next "NAME:". False unless the expression leaves one value. */
static bool take_postfix(const struct arch *arch, struct bytes *text, struct postfix *ret)
{
	size_t depth = 0;
	for (ret->count = 0;;) {
		struct bytes rest = *text, word = sym_take_word(&rest);
		if (!word.size || word.data[word.size - 1] == ':')
			return depth == 1;
		*text = rest;
		struct token token = parse_token(arch, word);
		size_t operand_count = token.kind >= TOKEN_NUMBER ? 0 : token.kind == '^' ? 1 : 2;
		if (ret->count == MAX_TOKENS || depth < operand_count)
			return false;
		depth = depth - operand_count + 1;
		ret->tokens[ret->count++] = token;
	}
}

static bool has_token(const struct postfix *postfix, unsigned kind)
{
	for (size_t i = 0; i < postfix->count; i++)
		if (postfix->tokens[i].kind == kind)
			return true;
	return false;
}

/* ---- Rules ---- */

/* A register's DWARF expression starts with the CFA on the stack, `depth` values down. Returns the
 * depth after the token. */
static uint8_t append_operation(struct buffer *out, struct token token, uint8_t depth)
{
	static const uint8_t operators[] = {
		['+'] = DW_OP_plus, ['-'] = DW_OP_minus, ['*'] = DW_OP_mul,   ['/'] = DW_OP_div,
		['%'] = DW_OP_mod,  ['@'] = DW_OP_and,   ['^'] = DW_OP_deref,
	};
	switch (token.kind) {
	case TOKEN_NUMBER:
		buffer_append_char(out, DW_OP_const8s);
		buffer_append(out, &token.value, sizeof(token.value));
		return depth + 1;
	case TOKEN_REGISTER:
		buffer_append(out, (uint8_t[]){DW_OP_bregx, (uint8_t)token.value, 0}, 3);
		return depth + 1;
	case TOKEN_CFA:
		buffer_append(out, (uint8_t[]){DW_OP_pick, depth}, 2);
		return depth + 1;
	default:
		if (token.kind == '@') /* rounds down to a power of two */
			buffer_append_char(out, DW_OP_neg);
		buffer_append(out, &operators[token.kind], 1);
		return token.kind == '^' ? depth : depth - 1;
	}
}

static struct symd_register_rule expression_rule(struct buffer *out, const struct postfix *postfix)
{
	size_t start = out->size;
	uint8_t depth = 0;
	for (size_t i = 0; i < postfix->count; i++)
		depth = append_operation(out, postfix->tokens[i], depth);
	return (struct symd_register_rule){.recovery = SYMD_EXPRESSION,
					   .expression_size = (uint32_t)(out->size - start),
					   .operand = (int64_t)start};
}

/* Whether its first `count` tokens are one of that kind, plus or minus a number or nothing. */
static bool is_sum(const struct postfix *postfix, size_t count, unsigned kind, int64_t *ret_offset)
{
	const struct token *tokens = postfix->tokens;
	bool adds = count == 3 && tokens[1].kind == TOKEN_NUMBER &&
		    (tokens[2].kind == '+' || tokens[2].kind == '-');
	uint64_t number = adds ? (uint64_t)tokens[1].value : 0;
	*ret_offset = (int64_t)(adds && tokens[2].kind == '-' ? -number : number);
	return (count == 1 || adds) && tokens[0].kind == kind;
}

static struct symd_register_rule cfa_rule(struct postfix_frame *frame,
					  const struct postfix *postfix)
{
	struct symd_register_rule rule = {(uint16_t)postfix->tokens[0].value,
					  .recovery = SYMD_OFFSET};
	if (has_token(postfix, TOKEN_UNKNOWN) || has_token(postfix, TOKEN_CFA))
		return (struct symd_register_rule){0};
	if (is_sum(postfix, postfix->count, TOKEN_REGISTER, &rule.operand))
		return rule;
	return expression_rule(&frame->expressions, postfix);
}

static struct symd_register_rule register_rule(struct postfix_frame *frame, unsigned column,
					       const struct postfix *postfix)
{
	const struct token *last = &postfix->tokens[postfix->count - 1];
	bool loads = last->kind == '^';
	struct symd_register_rule rule = {.recovery = loads ? SYMD_AT_OFFSET : SYMD_OFFSET};
	if (has_token(postfix, TOKEN_UNKNOWN))
		rule.recovery = SYMD_UNDEFINED;
	else if (last->kind == TOKEN_REGISTER && last->value == column)
		rule.recovery = SYMD_SAME_VALUE;
	else if (last->kind == TOKEN_REGISTER)
		rule = (struct symd_register_rule){.recovery = SYMD_REGISTER,
						   .operand = last->value};
	else if (!is_sum(postfix, postfix->count - loads, TOKEN_CFA, &rule.operand))
		rule = expression_rule(&frame->expressions, postfix);
	rule.column = (uint16_t)column;
	return rule;
}

/* A return address in a register that is not followed is lost, which is not the end of a stack. */
static bool apply_one(struct postfix_frame *frame, struct bytes *rules)
{
	struct bytes name = sym_take_word(rules);
	struct postfix postfix;
	bool is_undefined = sym_skip_word(&(struct bytes){rules->data, rules->size}, ".undef");
	if (!name.size || name.data[name.size - 1] != ':' ||
	    !take_postfix(frame->arch, rules, &postfix))
		return false;

	struct token target = parse_token(frame->arch, bytes_of(name.data, name.size - 1));
	if (target.kind == TOKEN_CFA)
		frame->cfa = cfa_rule(frame, &postfix);
	if (target.kind != TOKEN_REGISTER)
		return true;
	unsigned column = (unsigned)target.value;
	if (column == return_column(frame->arch) && !is_undefined &&
	    has_token(&postfix, TOKEN_UNKNOWN))
		return false;
	size_t slot = column < frame->arch->register_count ? column : PC_SLOT;
	frame->registers[slot] = register_rule(frame, column, &postfix);
	frame->has_rule[slot] = true;
	return true;
}

bool postfix_apply(struct postfix_frame *frame, struct bytes rules)
{
	while (rules.size) {
		if (!apply_one(frame, &rules)) {
			postfix_frame_reset(frame);
			return false;
		}
	}
	return true;
}

/* The file does not say which return addresses are signed, and stripping another does no harm. */
bool postfix_rule(const struct postfix_frame *frame,
		  struct symd_register_rule storage[SYMD_MAX_REGISTERS + 1], struct symd_rule *ret)
{
	*ret = (struct symd_rule){
		.cfa = frame->cfa,
		.registers = storage,
		.expressions = frame->expressions.data,
		.return_column = (uint16_t)return_column(frame->arch),
		.flags = frame->arch->signs_returns ? SYMD_SIGNED_RETURN : 0,
		.source = SYMD_FROM_BREAKPAD,
	};
	for (size_t slot = 0; slot <= PC_SLOT; slot++)
		if (frame->has_rule[slot] && frame->registers[slot].recovery != SYMD_SAME_VALUE)
			storage[ret->register_count++] = frame->registers[slot];
	return frame->cfa.recovery != SYMD_UNDEFINED && !frame->expressions.failed;
}
