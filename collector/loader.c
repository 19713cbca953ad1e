#include "collector/loader.h"

#include <bpf/bpf.h>
#include <stdio.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/remove.h"
#include "collector/object.h"
#include "collector/pauser.h"
#include "collector/pins.h"
#include "collector/posture.h"

/* Each build's links are pinned in a directory of this name and a hash. */
#define LINKS "links-"
#define UNFINISHED LINKS "unfinished"

int cu_sensor_probe(void)
{
    CU_AUTO_OBJECT struct bpf_object *object = NULL;

    return cu_object_load(CU_TIER_TRACE, NULL, &object);
}

static int pin_inspector(struct bpf_program *program, const char *pins)
{
    CU_AUTO_BUF struct cu_buf path = {0};

    cu_buf_printf(&path, "%s/" CU_INSPECTOR_PIN, pins);
    unlink(cu_buf_str(&path));
    if (bpf_obj_pin(bpf_program__fd(program), cu_buf_str(&path)) < 0)
        return cu_fail_errno("cannot pin %s", bpf_program__name(program));
    return 0;
}

static int attach(struct bpf_object *object, const char *pins, int dir, const char *build)
{
    CU_AUTO_FD int unfinished = cu_dir_make(dir, UNFINISHED, 0700);
    struct bpf_program *program;

    CU_TRY(unfinished);
    bpf_object__for_each_program (program, object) {
        CU_AUTO_BUF struct cu_buf path = {0};
        struct bpf_link *link;
        int r;

        if (!bpf_program__autoload(program))
            continue;
        if (bpf_program__type(program) == BPF_PROG_TYPE_SYSCALL) {
            CU_TRY(pin_inspector(program, pins));
            continue;
        }
        link = bpf_program__attach(program);
        cu_buf_printf(&path, "%s/" UNFINISHED "/%s", pins, bpf_program__name(program));
        r = link ? bpf_link__pin(link, cu_buf_str(&path)) : -errno;
        bpf_link__destroy(link);
        if (r < 0)
            return cu_fail(r, "cannot attach %s: %s", bpf_program__name(program), strerror(-r));
    }
    return renameat(dir, UNFINISHED, dir, build) < 0 ? cu_fail_errno("cannot pin the sensor") : 0;
}

/* Appends a struct bpf_link_info for each link that is pinned in a directory. */
static void list_links(const char *pins, const char *name, struct cu_buf *links)
{
    CU_AUTO_BUF struct cu_buf path = {0};
    CU_AUTO_DIR DIR *listing = NULL;
    const struct dirent *entry;
    size_t base;

    cu_buf_printf(&path, "%s/%s/", pins, name);
    base = path.size;
    listing = opendir(cu_buf_str(&path));
    while (listing && (entry = readdir(listing))) {
        struct bpf_link_info info = {0};
        uint32_t size = sizeof info;
        CU_AUTO_FD int link = -1;

        path.size = base;
        cu_buf_puts(&path, entry->d_name);
        link = bpf_obj_get(cu_buf_str(&path));
        if (link >= 0 && bpf_obj_get_info_by_fd(link, &info, &size) == 0)
            cu_buf_add(links, &info, sizeof info);
    }
}

/* An unpinned link stays attached until the kernel gets round to it. */
static void await_detached(struct cu_bytes links)
{
    struct bpf_link_info info;
    int patience = 2000;

    while (cu_take(&links, &info, sizeof info)) {
        for (int fd; (fd = bpf_link_get_fd_by_id(info.id)) >= 0; usleep(1000)) {
            close(fd);
            if (--patience <= 0)
                return;
        }
        usleep(1000);
    }
}

/* Removes each entry that starts with `prefix`, other than `keep`. */
static void remove_others(const char *pins, const char *prefix, const char *keep)
{
    CU_AUTO_DIR DIR *listing = opendir(pins);
    CU_AUTO_BUF struct cu_buf links = {0};
    const struct dirent *entry;

    while (listing && (entry = readdir(listing))) {
        if (!cu_starts_with(cu_str(entry->d_name), cu_str(prefix)) || !strcmp(entry->d_name, keep))
            continue;
        if (!strcmp(prefix, LINKS))
            list_links(pins, entry->d_name, &links);
        cu_remove_tree(dirfd(listing), entry->d_name);
    }
    await_detached(cu_buf_view(&links));
}

/* For a moment both builds are attached, and would each record an action. So the sandboxes are
 * held still until the old one has gone. */
static int replace_programs(struct cu_sensor *sensor, int dir, const char *build)
{
    CU_AUTO_OBJECT struct bpf_object *object = NULL;
    const char *pins = cu_buf_str(&sensor->pins);
    CU_AUTO_FD int lock = -1;
    int r = 0;

    if (faccessat(dir, build, F_OK, 0) < 0)
        CU_TRY(cu_object_load(sensor->tier, pins, &object));
    CU_TRY(cu_sensor_open_maps(sensor));
    if (!object) {
        remove_others(pins, LINKS, build);
        return 0;
    }
    lock = cu_pauser_lock(sensor);
    cu_pause_all(sensor);
    r = cu_remove_tree(dir, UNFINISHED);
    if (r == 0)
        r = attach(object, pins, dir, build);
    if (r == 0)
        remove_others(pins, LINKS, build);
    else
        cu_remove_tree(dir, UNFINISHED);
    cu_resume_all(sensor, false);
    return r;
}

static int open_programs(struct cu_sensor *sensor, const char *build)
{
    CU_AUTO_BUF struct cu_buf links = {0};
    struct bpf_link_info info;
    struct cu_bytes rest;

    list_links(cu_buf_str(&sensor->pins), build, &links);
    for (rest = cu_buf_view(&links); sensor->program_count < CU_COUNT(sensor->programs) &&
                                     cu_take(&rest, &info, sizeof info);) {
        int fd = bpf_prog_get_fd_by_id(info.prog_id);

        if (fd < 0)
            return cu_fail_errno("cannot open the sensor's programs");
        sensor->programs[sensor->program_count++] = fd;
    }
    return 0;
}

int cu_sensor_start(struct cu_sensor *sensor, const struct cu_runtime *runtime)
{
    CU_AUTO_BUF struct cu_buf build = {0};
    CU_AUTO_FD int dir = -1;
    const char *wanted = getenv("CUSTODY_TIER");
    struct cu_hash hash;
    char abi[16];

    sensor->tier = wanted && !strcmp(wanted, "hook") ? CU_TIER_HOOK : CU_TIER_TRACE;
    hash = cu_sha256(cu_object_bytes(sensor->tier));

    /* Where eBPF is blocked, mounting is too, and the first is the better thing to be told. */
    if (cu_pins_open(runtime, true, &sensor->pins) < 0) {
        CU_AUTO_FREE char *problem = cu_strdup(cu_error());

        CU_TRY(cu_sensor_probe());
        return cu_fail(-EPERM, "%s", problem);
    }
    snprintf(abi, sizeof abi, "abi-%d", CU_SENSOR_ABI);
    remove_others(cu_buf_str(&sensor->pins), "abi-", abi);
    cu_buf_printf(&sensor->pins, "/%s", abi);
    sensor->fresh = access(cu_buf_str(&sensor->pins), F_OK) < 0;
    dir = cu_dir_make(AT_FDCWD, cu_buf_str(&sensor->pins), 0700);
    CU_TRY(dir);
    cu_host_namespaces(sensor->host_namespaces);
    cu_buf_puts(&build, LINKS);
    cu_buf_hex(&build, cu_span(hash.bytes, 8));
    CU_TRY(replace_programs(sensor, dir, cu_buf_str(&build)));
    return open_programs(sensor, cu_buf_str(&build));
}
