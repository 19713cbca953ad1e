/* One io_uring, driven with no library in between. */
#pragma once

#include <err.h>
#include <errno.h>
#include <linux/io_uring.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static struct {
    int fd;
    struct io_uring_params is;
    char *queues;
    struct io_uring_sqe *requests;
    unsigned added, submitted;
} ring;

static inline unsigned *ring_word(unsigned offset)
{
    return (unsigned *)(ring.queues + offset);
}

/* Returns its descriptor. The completion queue has twice as many entries. */
static inline int ring_start(long entries, long flags)
{
    ring.is = (struct io_uring_params){.flags = flags};
    ring.added = ring.submitted = 0;
    ring.fd = syscall(SYS_io_uring_setup, entries, &ring.is);
    if (ring.fd < 0)
        err(2, "io_uring_setup");
    ring.queues = mmap(NULL, ring.is.sq_off.array + entries * sizeof(unsigned),
                       PROT_READ | PROT_WRITE, MAP_SHARED, ring.fd, IORING_OFF_SQ_RING);
    ring.requests = mmap(NULL, entries * sizeof *ring.requests, PROT_READ | PROT_WRITE, MAP_SHARED,
                         ring.fd, IORING_OFF_SQES);
    if (ring.queues == MAP_FAILED || ring.requests == MAP_FAILED)
        err(2, "mmap");
    return ring.fd;
}

/* Takes opcode, fd, addr, len, off, the operation's flags, flags, file_index and ioprio, and then
 * how many more times to add it. */
static inline void ring_add(const long a[10])
{
    for (long i = 0; i <= a[9]; i++) {
        unsigned at = ring.added++ % ring.is.sq_entries;

        ring.requests[at] = (struct io_uring_sqe){.opcode = a[0],
                                                  .fd = a[1],
                                                  .addr = a[2],
                                                  .len = a[3],
                                                  .off = a[4],
                                                  .rw_flags = a[5],
                                                  .flags = a[6],
                                                  .file_index = a[7],
                                                  .ioprio = a[8],
                                                  .user_data = ring.added};
        ring_word(ring.is.sq_off.array)[at] = at;
    }
}

/* Submits what was added, takes this many completions, and returns the result of the last. */
static inline int ring_run(long completions)
{
    unsigned *head = ring_word(ring.is.cq_off.head), *tail = ring_word(ring.is.cq_off.tail);
    struct io_uring_cqe *done = (void *)ring_word(ring.is.cq_off.cqes);
    int result = 0;

    __atomic_store_n(ring_word(ring.is.sq_off.tail), ring.added, __ATOMIC_RELEASE);
    if (syscall(SYS_io_uring_enter, ring.fd, ring.added - ring.submitted, 0, IORING_ENTER_SQ_WAKEUP,
                NULL, 0) < 0)
        err(2, "io_uring_enter");
    ring.submitted = ring.added;
    while (completions) {
        if (*head != __atomic_load_n(tail, __ATOMIC_ACQUIRE)) {
            result = done[*head % ring.is.cq_entries].res;
            __atomic_store_n(head, *head + 1, __ATOMIC_RELEASE);
            completions--;
        } else if (syscall(SYS_io_uring_enter, ring.fd, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0) <
                       0 &&
                   errno != EINTR) {
            err(2, "io_uring_enter");
        }
    }
    return result;
}
