#include "mark.h"
/* 128 functions of 32 bytes in one section that nothing refers to. */
#define F(n)                                                                                       \
	void dead_##n(void)                                                                        \
	{                                                                                          \
		FILL(31);                                                                          \
	}
#define F4(n) F(n##0) F(n##1) F(n##2) F(n##3)
#define F16(n) F4(n##0) F4(n##1) F4(n##2) F4(n##3)
F16(a) F16(b) F16(c) F16(d) F16(e) F16(f) F16(g) F16(h)
