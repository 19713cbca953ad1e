/* Preloaded into custody, this has the kernel seem to have skipped each program once for each byte
 * of the file that $MISS_SHIM names. */
#include <bpf/bpf.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/stat.h>

int bpf_obj_get_info_by_fd(int bpf_fd, void *info, __u32 *info_len)
{
    int (*real)(int, void *, __u32 *) = dlsym(RTLD_NEXT, "bpf_obj_get_info_by_fd");
    int is_program = *info_len == sizeof(struct bpf_prog_info), r = real(bpf_fd, info, info_len);
    const char *path = getenv("MISS_SHIM");
    struct stat file;

    if (r == 0 && is_program && path && stat(path, &file) == 0)
        ((struct bpf_prog_info *)info)->recursion_misses += (__u64)file.st_size;
    return r;
}
