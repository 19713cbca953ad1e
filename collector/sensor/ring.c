#include "collector/sensor/ring.h"

#include <bpf/bpf.h>
#include <sys/mman.h>

static size_t page(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

int cu_ring_map(struct cu_ring *ring, int fd)
{
    CU_AUTO_FD int owned = fd;
    struct bpf_map_info info = {0};
    uint32_t size = sizeof info;
    void *consumer, *producer;

    if (bpf_obj_get_info_by_fd(owned, &info, &size) < 0)
        return cu_fail_errno("cannot open a ring");
    consumer = mmap(NULL, page(), PROT_READ | PROT_WRITE, MAP_SHARED, owned, 0);
    if (consumer == MAP_FAILED)
        return cu_fail_errno("cannot map a ring");
    producer = mmap(NULL, page() + 2 * (size_t)info.max_entries, PROT_READ, MAP_SHARED, owned,
                    (off_t)page());
    if (producer == MAP_FAILED) {
        munmap(consumer, page());
        return cu_fail_errno("cannot map a ring");
    }
    *ring = (struct cu_ring){CU_MOVE_FD(owned), info.max_entries, consumer, producer,
                             (const uint8_t *)producer + page()};
    return 0;
}

void cu_ring_close(struct cu_ring *ring)
{
    if (!ring->size)
        return;
    munmap(ring->consumer, page());
    munmap((void *)ring->producer, page() + 2 * ring->size);
    close(ring->fd);
    *ring = (struct cu_ring){0};
}

uint64_t cu_ring_head(const struct cu_ring *ring)
{
    return __atomic_load_n(ring->producer, __ATOMIC_ACQUIRE);
}

uint64_t cu_ring_fill(const struct cu_ring *ring)
{
    uint64_t freed = __atomic_load_n(ring->consumer, __ATOMIC_ACQUIRE);

    return cu_ring_head(ring) - freed;
}

bool cu_ring_take(const struct cu_ring *ring, uint64_t *position, struct cu_bytes *event)
{
    const uint8_t *start = ring->data + (*position & (ring->size - 1));
    uint32_t header = __atomic_load_n((const uint32_t *)start, __ATOMIC_ACQUIRE);
    size_t size = header & ~(BPF_RINGBUF_BUSY_BIT | BPF_RINGBUF_DISCARD_BIT);

    if (header & BPF_RINGBUF_BUSY_BIT)
        return false;
    *event = cu_span(start + BPF_RINGBUF_HDR_SZ, header & BPF_RINGBUF_DISCARD_BIT ? 0 : size);
    *position += (size + BPF_RINGBUF_HDR_SZ + 7) & ~(size_t)7;
    return true;
}

void cu_ring_free_to(struct cu_ring *ring, uint64_t position)
{
    /* A full barrier: the kernel wakes us only if it sees that we have caught up, so either it
     * sees this, or our next look at the head sees its event. */
    __atomic_store_n(ring->consumer, position, __ATOMIC_SEQ_CST);
    __atomic_thread_fence(__ATOMIC_SEQ_CST);
}
