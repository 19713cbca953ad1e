#include "collector/config/pattern.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>

#include "base/text.h"

/* A container's id. Its fixed length keeps out the monitors, libpod-conmon-ID and crio-conmon-ID.
 * A monitor starts its container, which would otherwise belong to the monitor's sandbox. */
#define ID16 "????????????????"
#define ID ID16 ID16 ID16 ID16
#define ROOTLESS "/user.slice/*/*/user.slice"

/* A pod's containers, as each cgroup driver names them. */
#define CGROUPFS_POD(pod) pod "/" ID, pod "/crio-" ID
#define SYSTEMD_POD(pod)                                                                           \
    pod "/cri-containerd-" ID ".scope", pod "/crio-" ID ".scope", pod "/docker-" ID ".scope"

static const struct {
    const char *name;
    const char *patterns[11];
} presets[] = {
    {"docker",
     {"/docker/" ID, "/system.slice/docker-" ID ".scope", ROOTLESS "/docker-" ID ".scope"}},
    {"podman",
     {"/libpod_parent/libpod-" ID, "/libpod_parent/*/libpod-" ID,
      "/machine.slice/libpod-" ID ".scope", "/machine.slice/*/libpod-" ID ".scope",
      ROOTLESS "/libpod-" ID ".scope", ROOTLESS "/*/libpod-" ID ".scope"}},
    {"kubernetes",
     {CGROUPFS_POD("/kubepods/pod*"), CGROUPFS_POD("/kubepods/*/pod*"),
      SYSTEMD_POD("/kubepods.slice/kubepods-pod*.slice"),
      SYSTEMD_POD("/kubepods.slice/*/kubepods-*-pod*.slice")}},
};

static bool has_dots(struct cu_bytes path)
{
    struct cu_bytes name;

    while (cu_take_until(&path, '/', &name))
        if (cu_text_is(name, ".") || cu_text_is(name, ".."))
            return true;
    return false;
}

int cu_pattern_add(struct cu_config *config, const char *pattern)
{
    size_t size = strlen(pattern);

    while (size > 1 && pattern[size - 1] == '/')
        size--;
    if (pattern[0] != '/' || size < 2)
        return cu_fail(-EINVAL, "a pattern starts at the cgroup root, as /agents/* does");
    if (!strncmp(pattern, "/sys/fs/cgroup", strlen("/sys/fs/cgroup")))
        return cu_fail(-EINVAL, "a pattern leaves out the mount point: write /agents/*");
    if (strchr(pattern, '[') || strstr(pattern, "**"))
        return cu_fail(-EINVAL, "a pattern's only wildcards are * and ?, each within one name");
    if (memmem(pattern, size, "//", 2) || has_dots(cu_span(pattern, size)))
        return cu_fail(-EINVAL, "a pattern with //, . or .. would match no cgroup's path");
    if (size >= CU_PATTERN_SIZE)
        return cu_fail(-EINVAL, "a pattern is over the limit of %d bytes", CU_PATTERN_SIZE - 1);
    for (size_t i = 0; i < config->pattern_count; i++)
        if (cu_equal(cu_str(config->patterns[i]), cu_span(pattern, size)))
            return 0;
    if (config->pattern_count == CU_PATTERNS)
        return cu_fail(-EINVAL, "there are more than %d patterns", CU_PATTERNS);
    memcpy(config->patterns[config->pattern_count++], pattern, size);
    return 0;
}

static int add_preset(struct cu_config *config, struct cu_bytes name)
{
    for (size_t i = 0; i < CU_COUNT(presets); i++) {
        if (!cu_text_is(name, presets[i].name))
            continue;
        for (const char *const *pattern = presets[i].patterns; *pattern; pattern++)
            CU_TRY(cu_pattern_add(config, *pattern));
        return 0;
    }
    return cu_fail(-EINVAL, "'%.*s' is not a preset: use docker, podman or kubernetes",
                   (int)CU_MIN(name.size, 40), name.data);
}

int cu_pattern_add_presets(struct cu_config *config, const char *names)
{
    static const char separators[] = ", \t";

    while (*(names += strspn(names, separators))) {
        size_t size = strcspn(names, separators);

        CU_TRY(add_preset(config, cu_span(names, size)));
        names += size;
    }
    return 0;
}

bool cu_pattern_matches(const struct cu_config *config, const char *cgroup)
{
    for (size_t i = 0; i < config->pattern_count; i++)
        if (!fnmatch(config->patterns[i], cgroup, FNM_PATHNAME | FNM_NOESCAPE))
            return true;
    return false;
}

static size_t span_of(struct cu_bytes text, size_t from, const char *also)
{
    size_t end = from;

    while (end < text.size && text.data[end] &&
           (isxdigit(text.data[end]) || strchr(also, text.data[end])))
        end++;
    return end - from;
}

struct cu_labels cu_labels_of(struct cu_bytes cgroup)
{
    struct cu_labels labels = {0};

    for (size_t at = 1; at < cgroup.size; at++) {
        if (strchr("/-", cgroup.data[at - 1]) &&
            span_of(cgroup, at, "") == sizeof labels.container - 1)
            memcpy(labels.container, cgroup.data + at, sizeof labels.container - 1);
        if (at >= 3 && !memcmp(cgroup.data + at - 3, "pod", 3)) {
            size_t size = span_of(cgroup, at, "-_");

            /* A static pod's uid is a hash, without the four dashes. */
            if (size == sizeof labels.pod - 1 || size == sizeof labels.pod - 5)
                snprintf(labels.pod, sizeof labels.pod, "%.*s", (int)size, cgroup.data + at);
        }
    }
    /* systemd's names have underscores where a pod's uid has dashes. */
    for (char *mark = labels.pod; (mark = strchr(mark, '_'));)
        *mark = '-';
    return labels;
}
