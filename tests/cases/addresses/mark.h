/* A marker is a long NOP that carries its own number, so its address can be
 * read from the machine code without consulting DWARF or adding a symbol. */
#ifdef __ASSEMBLER__
/* clang-format off */
#define MARK(n) nopl 0x5ac00000+n(%rax)
/* clang-format on */
#else
#define MARK(n) __asm__ volatile("nopl 0x5ac00000+" #n "(%%rax)" ::: "memory")
#define KEEP __attribute__((noinline))
#define INLINE static inline __attribute__((always_inline))
#define FILL(n) __asm__ volatile(".fill " #n ",1,0x90")
#endif
