/* Takes on the seccomp filters of a running process, and prints the calls that then fail with
 * EPERM: borrow_filters PID. Each call has arguments with which it could do nothing. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    FILTERS_MAX = 8,
    CANNOT_READ = 77,
};

static struct sock_filter code[FILTERS_MAX][BPF_MAXINSNS];
static struct sock_fprog filters[FILTERS_MAX];

static int read_filters(pid_t pid)
{
    long count = 0, length;
    int problem;

    if (ptrace(PTRACE_SEIZE, pid, 0, 0) < 0 || ptrace(PTRACE_INTERRUPT, pid, 0, 0) < 0 ||
        waitpid(pid, NULL, __WALL) < 0)
        return -1;
    while (count < FILTERS_MAX &&
           (length = ptrace(PTRACE_SECCOMP_GET_FILTER, pid, count, code[count])) > 0) {
        filters[count] = (struct sock_fprog){(unsigned short)length, code[count]};
        count++;
    }
    problem = errno;
    ptrace(PTRACE_DETACH, pid, 0, 0);
    errno = problem;
    return errno == ENOENT ? (int)count : -1;
}

static void report(const char *name, long result)
{
    if (result < 0 && errno == EPERM)
        puts(name);
}

int main(int argc, char **argv)
{
    int count = argc == 2 ? read_filters((pid_t)strtol(argv[1], NULL, 10)) : -1;

    if (count < 0) {
        perror("cannot read the filters");
        return CANNOT_READ;
    }
    for (int i = 0; i < count; i++)
        if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filters[i]) < 0)
            return 1;
    report("unix", socket(AF_UNIX, SOCK_STREAM, 0));
    report("inet", socket(AF_INET, SOCK_STREAM, 0));
    report("inet6", socket(AF_INET6, SOCK_DGRAM, 0));
    report("execve", syscall(SYS_execve, "", NULL, NULL));
    report("execveat", syscall(SYS_execveat, -1, "", NULL, NULL, 0));
    report("ptrace", syscall(SYS_ptrace, PTRACE_PEEKDATA, 0, 0, 0));
    report("process_vm_readv", syscall(SYS_process_vm_readv, 0, NULL, 0, NULL, 0, 0));
    report("mount", syscall(SYS_mount, NULL, "", NULL, 0, NULL));
    report("fsopen", syscall(SYS_fsopen, "", -1));
    report("unshare", syscall(SYS_unshare, 0));
    report("io_uring", syscall(SYS_io_uring_enter, -1, 0, 0, 0, NULL, 0));
    report("bpf", syscall(SYS_bpf, -1, NULL, 0));
    return 0;
}
