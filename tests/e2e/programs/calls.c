/* Makes the system calls that its arguments spell, with no library in between.
 *
 *   calls openat -100 =/etc/hostname 0 '>f' ';' close '<f' ';'
 *
 * A call is a name or a number, its arguments, and a semicolon. On x86-64, `int80` before a number
 * enters the kernel the 32-bit way. An argument is one of:
 *
 *   NUMBER    itself
 *   =TEXT     a pointer to the text
 *   xHEX      a pointer to the bytes
 *   [ ... ]   a pointer to an array of arguments, each the size of a pointer
 *   >NAME     nothing, but the call's result is kept under the one letter NAME
 *   <NAME     that result
 *
 * Calls whose names start with `ring_` are those of ring.h.
 *
 * All memory lies below 4 GiB, within reach of 32-bit calls.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "ring.h"

enum {
    ARENA_SIZE = 4 << 20,
    LIST_MAX = 64
};

/* Made from the C library's headers by CMakeLists.txt. */
static const struct {
    const char *name;
    long number;
} names[] = {
#include "call_names.h"
};

static char **word;
static char *arena;
static long results[256];
static long *result;

static long keep(const void *data, size_t size)
{
    char *kept = memcpy(arena, data, size);

    arena += (size + 15) & ~(size_t)15;
    return (long)kept;
}

static long keep_hex(char *digits)
{
    size_t size = 0;
    unsigned char byte;

    while (digits[2 * size] && sscanf(digits + 2 * size, "%2hhx", &byte) == 1)
        digits[size++] = (char)byte;
    return keep(digits, size);
}

/* Reads arguments up to the word `end`, and returns how many there were. */
static size_t read_list(long list[LIST_MAX], const char *end)
{
    size_t count = 0;
    long inner[LIST_MAX];

    for (char *text; (text = *word++) && count < LIST_MAX;) {
        if (!strcmp(text, end))
            return count;
        if (text[0] == '=')
            list[count++] = keep(text + 1, strlen(text));
        else if (text[0] == 'x')
            list[count++] = keep_hex(text + 1);
        else if (text[0] == '[')
            list[count++] = keep(inner, read_list(inner, "]") * sizeof(long));
        else if (text[0] == '>')
            result = &results[(unsigned char)text[1]];
        else if (text[0] == '<')
            list[count++] = results[(unsigned char)text[1]];
        else
            list[count++] = (long)strtoll(text, NULL, 0);
    }
    errx(2, "expected %s", end);
}

static long number_of(const char *name)
{
    char *end;
    long number = strtol(name, &end, 0);

    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++)
        if (!strcmp(names[i].name, name))
            return names[i].number;
    if (*end)
        errx(2, "no call is named %s", name);
    return number;
}

static long int80(long number, const long *a)
{
#ifdef __x86_64__
    /* The kernel ignores the upper half of each register, and so must the sensor. */
    const long junk = 0x5a5aL << 32;

    __asm__ volatile("int $0x80"
                     : "+a"(number)
                     : "b"(a[0] ^ junk), "c"(a[1] ^ junk), "d"(a[2] ^ junk)
                     : "memory", "r8", "r9", "r10", "r11");
    return number;
#else
    (void)a;
    errx(2, "call %ld: int80 needs x86-64", number);
#endif
}

static bool use_ring(void)
{
    const char *name = *word;
    long a[LIST_MAX] = {0};

    if (strncmp(name, "ring_", 5) != 0)
        return false;
    word++;
    result = &results[0];
    read_list(a, ";");
    if (!strcmp(name, "ring_start"))
        *result = ring_start(a[0], a[1]);
    else if (!strcmp(name, "ring_add"))
        ring_add(a);
    else
        *result = ring_run(a[0]);
    return true;
}

int main(int argc, char **argv)
{
    (void)argc;
    /* Low enough for a 32-bit pointer, and above wherever the heap may start. */
    arena = mmap((void *)0x50000000, ARENA_SIZE, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    if (arena == MAP_FAILED)
        err(2, "mmap");

    for (word = argv + 1; *word;) {
        if (use_ring())
            continue;

        int narrow = !strcmp(*word, "int80") && word++;
        long number = number_of(*word++), a[LIST_MAX] = {0};

        result = &results[0];
        read_list(a, ";");
        *result = narrow ? int80(number, a) : syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    }
    return 0;
}
