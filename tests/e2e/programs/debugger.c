/* Debugs a child of its own, in a new pid namespace, as busily as a real debugger. */
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ROUNDS = 300,
    CHILD_PID = 5000 /* Deep enough in the kernel's table of pids to need three levels. */
};

static long word;

static void must(long result, const char *what)
{
    if (result < 0)
        err(2, "%s", what);
}

static void debug(pid_t child, int memory)
{
    const struct iovec place = {&word, sizeof word};

    for (int round = 0; round < ROUNDS; round++) {
        must(ptrace(PTRACE_PEEKDATA, child, &word, NULL), "peek");
        must(ptrace(PTRACE_POKEDATA, child, &word, NULL), "poke");
        must(process_vm_writev(child, &place, 1, &place, 1, 0), "process_vm_writev");
        must(pwrite(memory, &word, sizeof word, (off_t)&word), "pwrite");
        must(process_vm_writev(getpid(), &place, 1, &place, 1, 0), "a write to itself");
    }
}

static int be_debugger(void)
{
    int last = open("/proc/sys/kernel/ns_last_pid", O_WRONLY), ends[2];
    char name[32] = "", path[64];
    pid_t child;

    /* The setting is that of the writer's namespace. A kernel may be built without it. */
    if (last >= 0)
        dprintf(last, "%d", CHILD_PID - 1);
    must(pipe(ends), "pipe");
    must(child = fork(), "fork");
    if (!child) {
        must(ptrace(PTRACE_TRACEME, 0, NULL, NULL), "traceme");
        must(readlink("/proc/self", name, sizeof name - 1), "readlink");
        must(write(ends[1], name, sizeof name), "write");
        return kill(getpid(), SIGSTOP);
    }
    must(waitpid(child, NULL, 0), "waitpid");
    must(read(ends[0], name, sizeof name), "read");
    snprintf(path, sizeof path, "/proc/%s/mem", name);
    debug(child, open(path, O_RDWR));
    must(kill(child, SIGKILL), "kill");
    return wait(NULL) < 0;
}

int main(void)
{
    int status;

    must(unshare(CLONE_NEWPID), "unshare");
    if (!fork())
        return be_debugger();
    must(wait(&status), "wait");
    return status != 0;
}
