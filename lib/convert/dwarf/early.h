/* Answers a question before all units are converted, exactly as the whole part will. */
#pragma once

#include "convert/dwarf/crew.h"

/* Kept from one question to the next. Zero is empty. */
struct survey {
	bool is_done;
	span_array spans; /* of worker_survey(), for each unit that was not converted by then */
};

/* Converts the units that bear on the question's addresses, which are then done for the whole part
 * too, and writes its part. False if one of those has a problem, which another file might mend. */
bool early_answer(struct crew *crew, struct survey *survey, const struct question *question);
