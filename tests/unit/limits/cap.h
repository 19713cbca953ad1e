/* These suites try the docs' limits from both sides. They spell each number as the docs do, and
 * never by the product's constant, so that neither can change alone. */
#pragma once

#include "tests/unit/unit.h"

#define KIB ((size_t)1024)
#define MIB (1024 * KIB)

/* Ends the test if it ever holds more memory than this. */
void cap_memory(size_t bytes);

/* Runs at the limit, and then with `over` set to 1. The runner caps its time. */
#define TEST_LIMIT(name, memory)                                                                   \
    static void name##_by(size_t over);                                                            \
    TEST_EACH(name, 2)                                                                             \
    {                                                                                              \
        cap_memory(memory);                                                                        \
        name##_by((size_t)_i);                                                                     \
    }                                                                                              \
    static void name##_by(size_t over)

/* The call succeeds at the limit. Over it, it fails with a message that has these words. */
#define assert_limit(call, words) check_limit(call, over, words, __FILE__, __LINE__)
void check_limit(int result, bool over, const char *words, const char *file, int line);

/* For long loops: each of Check's own assertions costs a write. */
#define MUST(call) ((call) < 0 ? check_limit(-1, false, "", __FILE__, __LINE__) : (void)0)

/* So many letters, and then a NUL. Valid until the next call. */
const char *letters(size_t count);
