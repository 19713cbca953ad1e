#include "collector/keeper/pauser.h"

#include <sched.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/xattr.h>

#include "base/cgroup.h"
#include "base/clock.h"
#include "base/file.h"

#define FREEZE_FILE "cgroup.freeze"
/* On a cgroup while custody has it frozen. It outlives a sensor that is removed with its slots. */
#define FREEZE_MARK "user.custody.paused"

struct cu_pause {
    struct cu_ring ring;
    uint64_t progress; /* Its head and its losses, at the last look. */
};

static bool is_paused(const struct cu_slot *slot)
{
    return __atomic_load_n(&slot->pauses, __ATOMIC_ACQUIRE) & 1;
}

/* The slot changes first: a crash must not leave a frozen cgroup that nobody knows of. A cgroup
 * that someone else has frozen stays theirs to thaw. */
static void freeze(const struct cu_sensor *sensor, struct cu_slot *slot)
{
    CU_AUTO_FD int cgroup = cu_cgroup_open_id(slot->cgroup);
    CU_AUTO_BUF struct cu_buf before = {0};

    /* Custody may have been started in a sandbox, and nobody would be left to thaw that. */
    if (cgroup < 0 || cu_sensor_slot_of(sensor, getpid()) == slot - sensor->slots ||
        cu_file_read(cgroup, FREEZE_FILE, 16, &before) < 0 ||
        !cu_starts_with(cu_buf_view(&before), cu_str("0")))
        return;
    slot->froze = true;
    fsetxattr(cgroup, FREEZE_MARK, "1", 1, 0);
    if (cu_file_poke(cgroup, FREEZE_FILE, "1") < 0)
        cu_warn("cannot pause a sandbox: %s", cu_error());
}

static void thaw(int cgroup)
{
    if (cu_file_poke(cgroup, FREEZE_FILE, "0") < 0)
        cu_warn("cannot resume a sandbox: %s", cu_error());
    fremovexattr(cgroup, FREEZE_MARK);
}

void cu_resume_orphan(const struct cu_slot *slot, int cgroup)
{
    if (fgetxattr(cgroup, FREEZE_MARK, NULL, 0) >= 0 && !is_paused(slot))
        thaw(cgroup);
}

static void pause_slot(const struct cu_sensor *sensor, struct cu_slot *slot)
{
    slot->froze = false;
    slot->pause_time = cu_boot_time();
    __atomic_fetch_or(&slot->pauses, 1, __ATOMIC_RELEASE);
    freeze(sensor, slot);
}

void cu_resume_slot(struct cu_slot *slot)
{
    CU_AUTO_FD int cgroup = is_paused(slot) && slot->froze ? cu_cgroup_open_id(slot->cgroup) : -1;

    if (!is_paused(slot))
        return;
    if (cgroup >= 0)
        thaw(cgroup);
    slot->resume_time = cu_boot_time();
    __atomic_store_n(&slot->pauses, (slot->pauses + 1) & ~1ULL, __ATOMIC_RELEASE);
}

void cu_pauser_take_priority(void)
{
    if (sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &(struct sched_param){1}) == 0)
        return;
    sched_setscheduler(0, SCHED_OTHER | SCHED_RESET_ON_FORK, &(struct sched_param){0});
    setpriority(PRIO_PROCESS, 0, -20);
}

int cu_pauser_lock(struct cu_sensor *sensor)
{
    int pins = open(cu_buf_str(&sensor->pins), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

    if (pins >= 0)
        (void)TEMP_FAILURE_RETRY(flock(pins, LOCK_EX));
    return pins;
}

int cu_pauser_open(struct cu_pauser *pauser, struct cu_sensor *sensor, struct cu_status *status)
{
    *pauser =
        (struct cu_pauser){sensor, status, .pauses = cu_alloc(CU_SLOTS * sizeof(struct cu_pause))};
    return cu_ring_map(&pauser->pressure, fcntl(sensor->maps[CU_MAP_PRESSURE], F_DUPFD_CLOEXEC, 3));
}

void cu_pauser_close(struct cu_pauser *pauser)
{
    for (size_t i = 0; pauser->pauses && i < CU_SLOTS; i++)
        cu_ring_close(&pauser->pauses[i].ring);
    free(CU_MOVE(pauser->pauses));
    cu_ring_close(&pauser->pressure);
}

static bool has_room(struct cu_pauser *pauser, uint32_t number)
{
    struct cu_ring *ring = &pauser->pauses[number].ring;

    if (!ring->size && cu_sensor_open_ring(pauser->sensor, number, ring) < 0)
        return true;
    return cu_ring_fill(ring) < ring->size >> (CU_RING_PRESSURE_SHIFT + 1);
}

/* Someone may have thawed it, as `docker unpause` does. */
static void hold_still(struct cu_pauser *pauser, uint32_t number)
{
    struct cu_slot *slot = &pauser->sensor->slots[number];
    struct cu_pause *pause = &pauser->pauses[number];
    uint64_t progress = cu_ring_head(&pause->ring) + slot->lost;

    if (CU_TAKE(pause->progress, progress) != progress)
        freeze(pauser->sensor, slot);
}

uint64_t cu_pauser_step(struct cu_pauser *pauser)
{
    CU_AUTO_FD int lock = cu_pauser_lock(pauser->sensor);
    struct cu_slot *slots = pauser->sensor->slots;
    struct cu_status *status = pauser->status;
    uint64_t now = cu_boot_time(), paused = 0, latest = 0;

    cu_ring_free_to(&pauser->pressure, cu_ring_head(&pauser->pressure));
    for (uint32_t i = 0; i < CU_SLOTS; i++) {
        if (__atomic_load_n(&slots[i].pressed, __ATOMIC_ACQUIRE) && !is_paused(&slots[i])) {
            pause_slot(pauser->sensor, &slots[i]);
            status->pauses++;
        }
    }
    for (uint32_t i = 0; i < CU_SLOTS; i++) {
        if (is_paused(&slots[i]) && !has_room(pauser, i)) {
            hold_still(pauser, i);
            latest = CU_MAX(latest, slots[i].pause_time);
            paused++;
            continue;
        }
        if (is_paused(&slots[i])) {
            __atomic_store_n(&slots[i].pressed, 0, __ATOMIC_RELEASE);
            cu_resume_slot(&slots[i]);
        }
        /* Another pauser may have resumed it, and its slot may get another ring. */
        cu_ring_close(&pauser->pauses[i].ring);
    }
    status->paused_time += status->paused * (now - pauser->last_step);
    status->paused = paused;
    pauser->last_step = now;
    /* A short pause is watched closely. A long one means that the collector is down. */
    if (paused)
        return now + (now < latest + CU_SECOND ? 1 : 50) * CU_MILLISECOND;
    return CU_NEVER;
}

void cu_pause_all(struct cu_sensor *sensor)
{
    uint64_t deadline = cu_boot_time() + CU_SECOND;

    for (struct cu_slot *slot = sensor->slots; slot < sensor->slots + CU_SLOTS; slot++)
        if (cu_slot_in_use(slot) && !is_paused(slot))
            pause_slot(sensor, slot);
    for (struct cu_slot *slot = sensor->slots; slot < sensor->slots + CU_SLOTS; slot++) {
        CU_AUTO_FD int cgroup = is_paused(slot) ? cu_cgroup_open_id(slot->cgroup) : -1;
        CU_AUTO_FD int events = cgroup < 0 ? -1 : cu_file_open(cgroup, "cgroup.events", O_RDONLY);

        while (events >= 0 && cu_cgroup_event(events, "frozen") == 0 && cu_boot_time() < deadline)
            usleep(1000);
    }
}

void cu_resume_all(struct cu_sensor *sensor, bool even_pressed)
{
    for (struct cu_slot *slot = sensor->slots; slot < sensor->slots + CU_SLOTS; slot++)
        if (even_pressed || !slot->pressed)
            cu_resume_slot(slot);
}
