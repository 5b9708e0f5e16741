#include "render/answer.h"

static void json_frame_members(struct buffer *out, const struct symd_frame *frame)
{
	json_string(out, "function", frame->function);
	json_string(out, "file", frame->file);
	json_known_number(out, "line", frame->line);
	json_known_number(out, "column", frame->column);
	json_known_number(out, "discriminator", frame->discriminator);
	json_known_number(out, "start_line", frame->start_line);
}

void json_answer(struct buffer *out, uint64_t address, const struct symd_answer *answer)
{
	json_open(out, NULL, '{');
	json_address(out, "address", address);
	json_string(out, "status", status_name(answer->status));
	json_string(out, "reason", answer->reason);
	if (answer->symbol_name) {
		json_open(out, "symbol", '{');
		json_string(out, "name", answer->symbol_name);
		json_address(out, "start", answer->symbol_start);
		json_number(out, "size", answer->symbol_size);
		json_close(out, "}");
	}

	json_open(out, "frames", '[');
	for (uint32_t i = 0; i < answer->frame_count; i++) {
		json_open(out, NULL, '{');
		json_frame_members(out, &answer->frames[i]);
		json_close(out, "}");
	}
	json_close(out, "]}");
}

void json_matches(struct buffer *out, const char *name, const struct symd_match *matches,
		  size_t count)
{
	json_open(out, NULL, '{');
	json_string(out, "name", name);
	json_open(out, "matches", '[');
	for (size_t i = 0; i < count; i++) {
		json_open(out, NULL, '{');
		json_address(out, "address", matches[i].elf_addr);
		json_number(out, "size", matches[i].size);
		json_string(out, "version", matches[i].version);
		json_close(out, "}");
	}
	json_close(out, "]}");
}

void json_described_call(struct buffer *out, const struct described_frame *site, size_t index)
{
	const struct symd_answer *answer = site->answer;
	json_address(out, "pc", site->pc);
	json_string(out, "module", site->module);
	if (site->build_id.size)
		json_hex(out, "build_id", site->build_id);
	if (site->has_elf_addr)
		json_address(out, "address", site->elf_addr);
	if (index < answer->frame_count)
		json_frame_members(out, &answer->frames[index]);

	if (index + 1 < answer->frame_count) {
		json_bool(out, "inlined", true);
	} else {
		json_string(out, "found_by", found_by_name(site->found_by));
		if (answer->status != SYMD_OK)
			json_string(out, "status", status_name(answer->status));
		json_string(out, "reason", answer->reason);
		json_string(out, "problem", site->problem);
	}
}

void json_described_frame(struct buffer *out, const struct described_frame *site)
{
	for (size_t i = 0; i < MAX(site->answer->frame_count, 1); i++) {
		json_open(out, NULL, '{');
		json_described_call(out, site, i);
		json_close(out, "}");
	}
}
