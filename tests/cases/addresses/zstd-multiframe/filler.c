/* About 28 KiB of .debug_info and no code; linked in many times. */
#define E4(n) n##0, n##1, n##2, n##3
#define E16(n) E4(n##0), E4(n##1), E4(n##2), E4(n##3)
#define E64(n) E16(n##0), E16(n##1), E16(n##2), E16(n##3)
#define E256(n) E64(n##0), E64(n##1), E64(n##2), E64(n##3)
#define E1K(n) E256(n##0), E256(n##1), E256(n##2), E256(n##3)
enum filler {
	E1K(a),
	E1K(b),
	E1K(c),
	E1K(d)
};
