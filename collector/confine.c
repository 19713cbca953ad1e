#include "collector/confine.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/bytes.h"

CU_DEFINE_CLEANUP(cap_t, cap_free)

#if defined(__x86_64__)
#define NATIVE_ARCH AUDIT_ARCH_X86_64
#else
#define NATIVE_ARCH AUDIT_ARCH_AARCH64
#endif
#define FIRST_X32_CALL 0x40000000
#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))

/* The service's own limits cannot do this, since the exporters share them. */
int cu_forgo_network(void)
{
    /* Each jump counts the instructions that it skips. io_uring can make sockets too. */
    struct sock_filter code[] = {
        LOAD(arch),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE_ARCH, 0, 7),
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, FIRST_X32_CALL, 5, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_io_uring_setup, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 2),
        LOAD(args[0]),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AF_UNIX, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };

    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                &(struct sock_fprog){CU_COUNT(code), code}) < 0)
        return cu_fail_errno("cannot give up the network");
    return 0;
}

static int confine(const cap_value_t *needed, size_t count)
{
    CU_AUTO(cap_free_drop) cap_t had = cap_get_proc(), kept = cap_init();

    for (size_t i = 0; had && kept && i < count; i++) {
        cap_flag_value_t has = CAP_CLEAR;

        cap_get_flag(had, needed[i], CAP_PERMITTED, &has);
        cap_set_flag(kept, CAP_PERMITTED, 1, &needed[i], has);
        cap_set_flag(kept, CAP_EFFECTIVE, 1, &needed[i], has);
    }
    for (cap_value_t capability = 0; capability < cap_max_bits(); capability++)
        cap_drop_bound(capability);
    if (!had || !kept || cap_set_proc(kept) < 0 || prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return cu_fail_errno("cannot give up capabilities");
    return cu_forgo_network();
}

int cu_confine_collector(void)
{
    static const cap_value_t needed[] = {
        CAP_BPF,             /* To make rings. */
        CAP_DAC_OVERRIDE,    /* To make a cgroup below one that a user owns. */
        CAP_DAC_READ_SEARCH, /* To open a cgroup by its id. */
        CAP_LINUX_IMMUTABLE, /* To make segments append-only, and to prune them. */
        CAP_SYS_NICE,        /* To move a process into a cpuset, on Linux 6.1. */
    };

    return confine(needed, CU_COUNT(needed));
}

/* CAP_SYS_PTRACE must not become a way into another process. */
static int forgo_tracing(void)
{
    struct sock_filter code[] = {
        LOAD(nr),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 6, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 5, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_writev, 4, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pidfd_getfd, 3, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_execve, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_execveat, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
    };

    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                &(struct sock_fprog){CU_COUNT(code), code}) < 0)
        return cu_fail_errno("cannot give up tracing");
    return 0;
}

int cu_confine_digester(void)
{
    static const cap_value_t needed[] = {
        CAP_DAC_READ_SEARCH, /* To read anyone's executable, and to open it by its handle. */
        CAP_SYS_PTRACE,      /* To follow the links in /proc/PID. */
    };

    CU_TRY(confine(needed, CU_COUNT(needed)));
    return forgo_tracing();
}
