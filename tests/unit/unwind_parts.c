#include "unwind_parts.h"

#include "base/io.h"

static struct part_writer start(int fd)
{
	return part_writer_start(fd, PART_UNWIND, bytes_of("id", 2));
}

static struct test_part finish(struct part_writer *writer)
{
	struct symd_error err;
	assert_ok(part_writer_finish(writer, &err), &err);

	struct test_part made = {.file = mapped_file_open(writer->fd)};
	struct bytes bytes = bytes_of(made.file.data, made.file.size);
	assert_ok(container_open(&made.container, bytes, &err), &err);
	struct part_reader reader = {.container = &made.container, .err = &err};
	unwind_part_open(&made.part, &reader);
	assert_ok(reader.failure, &err);
	assert_ok(unwind_part_validate(&made.part, &err), &err);
	return made;
}

struct test_part test_part_convert(const struct image *binary, const struct image *debug,
				   const struct test_part *previous)
{
	AUTO_CLOSE int fd = scratch_file();
	SCOPED(part_writer) writer = start(fd);
	struct symd_error err;
	uint32_t had = previous ? previous->container.header->inputs : 0;
	assert_ok(convert_unwind(binary, debug, NULL, previous ? &previous->part : NULL,
				 had & ~unwind_inputs(binary, debug), &writer, &err),
		  &err);
	return finish(&writer);
}

struct test_part test_part_build(const struct unwind_builder *builder)
{
	AUTO_CLOSE int fd = scratch_file();
	SCOPED(part_writer) writer = start(fd);
	struct unwind_target target = {builder->arch->machine, builder->arch->word_size, false};
	static const struct symd_segment code = {0, UINT32_MAX, 0, UINT32_MAX, PF_R | PF_X};
	part_writer_add(&writer, CHUNK_UNWIND_TARGET, &target, sizeof(target));
	part_writer_add(&writer, CHUNK_SEGMENTS, &code, sizeof(code));
	unwind_builder_write(builder, &writer);
	return finish(&writer);
}

void test_part_clear(struct test_part *part)
{
	mapped_file_clear(&part->file);
}

struct symd_rule test_part_rule(const struct test_part *part, uint64_t elf_addr)
{
	return unwind_part_rule(&part->part, unwind_part_find(&part->part, elf_addr));
}

struct image *open_image_at(const char *path)
{
	AUTO_CLOSE int fd = open_regular(path);
	struct image *image = NULL;
	struct symd_error err;
	if (fd >= 0)
		assert_ok(image_open(fd, &image, &err), &err);
	return image;
}
