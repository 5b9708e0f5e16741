/* What a process said as it aborted, if its memory still holds that. */
#include <signal.h>

#include "crash/conclusions.h"
#include "crash/stack_words.h"

#define MAX_MESSAGE_SIZE 4096
#define SEARCH_SIZE (64 * KIB)

/* glibc's points to a size and the text. */
#define ABORT_MESSAGE "__abort_msg"
#define ABORT_TEXT_OFFSET 4

/* In the Itanium C++ ABI on 64 bits, a thrown object follows its _Unwind_Exception, which follows
 * the runtime's header. These count from the _Unwind_Exception. */
#define OBJECT_OFFSET 32
#define HANDLER_COUNT_OFFSET (-40)
#define TYPE_OFFSET (-80)
#define GNU_HEADER_SIZE 80
#define LLVM_HEADER_SIZE 96
#define MAX_LIVE_COUNT 1000
#define TYPE_INFO_PREFIX "typeinfo for "

/* One that is rethrown has no count of references, but points to the first one's object. */
static const struct exception_class {
	uint64_t value;
	int references_offset;
	int primary_offset;
} exception_classes[] = {
	{0x474e5543432b2b00, .references_offset = -96}, /* "GNUCC++" */
	{0x474e5543432b2b01, .primary_offset = -80},
	{0x434c4e47432b2b00, .references_offset = -88}, /* "CLNGC++" */
	{0x434c4e47432b2b01, .primary_offset = -88},
};

struct message_search {
	struct report *report;
	const struct report_thread *thread;
	const struct report_lookups *lookups;
	struct buffer text;
};

static void message_search_clear(struct message_search *search)
{
	buffer_clear(&search->text);
}

static uint64_t word_at(const struct message_search *search, uint64_t runtime_addr)
{
	return report_read_word(search->report, search->thread, runtime_addr);
}

static void append_string(struct message_search *search, uint64_t runtime_addr)
{
	char c;
	for (size_t i = 0; i < MAX_MESSAGE_SIZE &&
			   memory_read(&search->thread->memory, runtime_addr + i, &c, 1) && c;
	     i++)
		buffer_append_char(&search->text, c);
}

/* ---- Of assert(), and of glibc's own checks ---- */

static void append_abort_message(struct message_search *search, const struct report_frame *frame)
{
	const struct report_lookups *lookups = search->lookups;
	uint64_t elf_addr;
	if (!frame->index || !frame->site.has_elf_addr ||
	    !lookups->find_symbol(lookups->context, frame->index, ABORT_MESSAGE, &elf_addr))
		return;
	uint64_t message = word_at(search, elf_addr + frame->site.pc - frame->site.elf_addr);
	if (message)
		append_string(search, message + ABORT_TEXT_OFFSET);
}

/* ---- Of an uncaught exception ---- */

static bool is_terminating(const struct message_search *search)
{
	static const char *const names[] = {"std::terminate", "__cxa_throw", "__cxa_rethrow",
					    "__gxx_personality_v0", "__clang_call_terminate"};
	for (size_t i = 0; i < search->thread->frame_count; i++) {
		const char *name = search->lookups->short_answers[i].symbol_name;
		for (size_t n = 0; name && n < COUNT_OF(names); n++)
			if (strcmp(name, names[n]) == 0)
				return true;
	}
	return false;
}

static const struct exception_class *class_at(const struct message_search *search, uint64_t addr)
{
	uint64_t value = word_at(search, addr);
	for (size_t i = 0; i < COUNT_OF(exception_classes); i++)
		if (exception_classes[i].value == value)
			return &exception_classes[i];
	return NULL;
}

static bool is_live_count(uint64_t word)
{
	return (uint32_t)word >= 1 && (uint32_t)word <= MAX_LIVE_COUNT;
}

/* The exception that is being handled at `addr`, or 0. One that was freed keeps its class. */
static uint64_t live_exception_at(const struct message_search *search, uint64_t addr)
{
	const struct exception_class *kind = class_at(search, addr);
	if (!kind || !is_live_count(word_at(search, addr + HANDLER_COUNT_OFFSET)))
		return 0;
	if (kind->primary_offset) {
		addr = word_at(search, addr + kind->primary_offset) - OBJECT_OFFSET;
		kind = class_at(search, addr);
	}
	bool is_held = kind && kind->references_offset &&
		       is_live_count(word_at(search, addr + kind->references_offset));
	return is_held ? addr : 0;
}

/* The runtime's frames have saved pointers to it, to its header or to the object. */
static uint64_t find_exception(const struct message_search *search, const struct stack_words *stack)
{
	static const int offsets[] = {0, GNU_HEADER_SIZE, LLVM_HEADER_SIZE, -OBJECT_OFFSET};
	ARRAY_FOREACH(word, &stack->words) {
		for (size_t i = 0; *word % 8 == 0 && i < COUNT_OF(offsets); i++) {
			uint64_t exception = live_exception_at(search, *word + offsets[i]);
			if (exception)
				return exception;
		}
	}
	return 0;
}

static const char *name_at(const struct message_search *search, uint64_t runtime_addr)
{
	const struct symd_mapping *mapping = report_mapping_at(search->report, runtime_addr);
	if (!mapping || !mapping->module)
		return "";
	struct symd_address address = {mapping->module,
				       runtime_addr - mapping->start + mapping->file_offset,
				       SYMD_FILE_OFFSET | SYMD_DATA};
	const char *name = search->lookups->name_at(search->lookups->context, address);
	return name ? name : "";
}

/* what() cannot be called, but the standard ones return the pointer that follows the vtable's. */
static void append_what(struct message_search *search, uint64_t object)
{
	const char *what = name_at(search, word_at(search, word_at(search, object) + 16));
	if (!starts_with(what, "std::runtime_error::what(") &&
	    !starts_with(what, "std::logic_error::what("))
		return;
	buffer_append_text(&search->text, ": ");
	append_string(search, word_at(search, object + 8));
}

static bool append_exception(struct message_search *search)
{
	const struct arch *arch = search->report->arch;
	SCOPED(stack_words) stack = {0};
	if (arch->word_size != 8 || !is_terminating(search))
		return true;
	if (!stack_words_read(&stack, search->report, search->thread,
			      search->thread->registers->values[arch->sp], SEARCH_SIZE))
		return false;
	uint64_t exception = find_exception(search, &stack);
	if (!exception)
		return true;

	/* The type's own name lies in read-only data, which a core leaves out. */
	const char *type = name_at(search, word_at(search, exception + TYPE_OFFSET));
	buffer_append_text(&search->text, "uncaught exception");
	if (starts_with(type, TYPE_INFO_PREFIX))
		buffer_printf(&search->text, " of type %s", type + strlen(TYPE_INFO_PREFIX));
	append_what(search, exception + OBJECT_OFFSET);
	return true;
}

bool find_message(struct report *report, const struct report_lookups *lookups)
{
	const struct report_thread *thread = report->threads.items;
	SCOPED(message_search) search = {.report = report, .thread = thread, .lookups = lookups};
	bool aborted_first = report->first_fault.number == SIGABRT;
	if (report->signal.number != SIGABRT && !aborted_first)
		return true;

	append_abort_message(&search, &thread->frames[aborted_first ? report->fault_frame : 0]);
	if (!search.text.size && !append_exception(&search))
		return false;
	while (search.text.size && search.text.data[search.text.size - 1] == '\n')
		search.text.size--;
	if (search.text.size)
		report->message = arena_string(&report->arena, search.text.data, search.text.size);
	return !search.text.failed && (report->message || !search.text.size);
}
