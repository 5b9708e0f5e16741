/* A perf.data recording. All that each record points to is read, and a sound one is replayed. */

#include "perf/reader/perf_data.h"

#include "base/hash.h"
#include "fuzz.h"
#include "run_command.h"

static uint64_t read_text(const char *text)
{
	return text ? hash_bytes(text, strlen(text)) : 0;
}

static uint64_t read_sample(const struct perf_facts *facts, const struct perf_sample *sample)
{
	assert(sample->event < facts->events.count);
	return read_text(facts->events.items[sample->event].name) ^
	       hash_bytes(sample->chain, sample->chain_count * sizeof(*sample->chain)) ^
	       hash_bytes(sample->branches, sample->branch_count * sizeof(*sample->branches)) ^
	       hash_bytes(sample->registers.data, sample->registers.size) ^
	       hash_bytes(sample->user_stack.data, sample->user_stack.size);
}

static uint64_t read_record(const struct perf_facts *facts, const struct perf_record *record)
{
	switch (record->kind) {
	case PERF_IS_SAMPLE:
		return read_sample(facts, &record->sample);
	case PERF_IS_MAPPING:
		return read_text(record->mapping.path) ^
		       hash_bytes(record->mapping.build_id.data, record->mapping.build_id.size);
	case PERF_IS_COMM:
		return read_text(record->comm.name);
	case PERF_IS_KERNEL_SYMBOL:
		return read_text(record->kernel_symbol.name);
	default:
		return read_text(facts->release);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = file_holding(bytes_of(data, size));
	OWNED(perf_data) recording = NULL;
	struct symd_error err;
	if (perf_data_open(fd, "input", &recording, &err) < 0)
		return 0;
	if (size % 16 == 8)
		perf_data_time_sleeps(recording);
	int r;
	for (const struct perf_record *record; (r = perf_data_next(recording, &record, &err)) > 0;)
		read_record(perf_data_facts(recording), record);

	static const char *const formats[] = {"folded", "script", "pprof", "svg", "top"};
	const char *format = formats[hash_bytes(data, size) % COUNT_OF(formats)];
	const char *args[] = {"perf", "--format", format, "--sysroot", FUZZ_ROOT, "-", NULL};
	if (r == 0)
		run_command(&perf_command, args, bytes_of(data, size));
	return 0;
}
