/* The words that go with a failure. Part of symd.h. */
#ifndef SYMD_ERROR_H
#define SYMD_ERROR_H

struct symd_error {
	int code; /* a positive errno */
	char message[508];
};

#endif
