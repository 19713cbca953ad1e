/* A sandbox's ring buffer, read through our own mapping. libbpf's reader frees each event as it
 * hands it over; this one frees nothing until the caller says that it is on disk. */
#pragma once

#include "base/bytes.h"

struct cu_ring {
    int fd; /* Only meaningful while `size` is not zero. */
    size_t size;
    uint64_t *consumer;
    const uint64_t *producer; /* The data follows, a page on, mapped twice in a row. */
    const uint8_t *data;
};

/* Takes over the descriptor of a ring buffer map, even on failure. */
int cu_ring_map(struct cu_ring *ring, int fd);
void cu_ring_close(struct cu_ring *ring);

uint64_t cu_ring_head(const struct cu_ring *ring);

/* How many bytes have not been freed. */
uint64_t cu_ring_fill(const struct cu_ring *ring);

/* Gives the event at `*position`, which must be before the head, and moves past it. False if the
 * kernel is still writing it. */
bool cu_ring_take(const struct cu_ring *ring, uint64_t *position, struct cu_bytes *event);

void cu_ring_free_to(struct cu_ring *ring, uint64_t position);
