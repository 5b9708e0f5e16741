/* A tenant's build. Its uploads take the place of the files that a local user offers. */
#pragma once

#include "daemon/cache/build.h"
#include "daemon/uploads/copies.h"

/* Set the first three, and leave the rest zero. */
struct offering {
	const char *tenant;
	struct code_fingerprint asked_code; /* the build's may be that of old parts */
	uint64_t digest; /* of the uploads that the target is from; afterwards, of the present ones
			  */

	bool is_listed;
	bool is_unsure; /* the store could not be asked */
	bool sought_side_files;
	uint64_t own_fingerprint; /* of the offered files, before side files joined them */
	uint64_t side_stamp;      /* under which those were sought */
	uint64_t side_digest;     /* of the ones that were found */
	upload_array uploads;
	struct upload_view view;
	ARRAY(struct offered_file *) files;
};

/* As build_part(). If the digest changes, the target keeps nothing that it had. */
int offering_build(struct offering *offering, struct build *build);
void offering_clear(struct offering *offering);
