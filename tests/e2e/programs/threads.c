/* Does with threads what is hard to follow: `threads MODE [ARGUMENT]...`. */
#include <err.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    THREADS = 8,
    ROUNDS = 50,
    OPENS = 200,
    CHANGES = 4
};

static char **arguments;
static pthread_t leader;
static pthread_barrier_t barrier;
static volatile char flipped[] = "a";

static void start(void *(*body)(void *))
{
    pthread_t thread;

    if (pthread_create(&thread, NULL, body, NULL))
        errx(2, "cannot start a thread");
}

static void *meet_and_exit(void *unused)
{
    (void)unused;
    pthread_barrier_wait(&barrier);
    _exit(7);
}

/* Forks children, each of whose threads all call exit at once. */
static void exit_together(void)
{
    for (int round = 0; round < ROUNDS; round++) {
        if (fork() == 0) {
            pthread_barrier_init(&barrier, NULL, THREADS + 1);
            for (int i = 0; i < THREADS; i++)
                start(meet_and_exit);
            meet_and_exit(NULL);
        }
        wait(NULL);
    }
}

static void *outlive_leader(void *unused)
{
    (void)unused;
    pthread_join(leader, NULL);
    mkdir("late", 0700);
    exit(5);
}

static void leader_first(void)
{
    leader = pthread_self();
    start(outlive_leader);
    pthread_exit(NULL);
}

static void *exec_when_told(void *unused)
{
    (void)unused;
    puts("ready");
    fflush(stdout);
    getchar();
    execv(arguments[0], arguments);
    err(2, "%s", arguments[0]);
}

/* A second thread prints a line, waits for input or its end, and execs the arguments. */
static void exec_in_thread(void)
{
    start(exec_when_told);
    for (;;)
        pause();
}

static void *flip(void *unused)
{
    (void)unused;
    for (;;)
        flipped[0] ^= 'a' ^ 'b';
    return NULL;
}

/* Opens a name that flips between "a" and "b", and prints each inode that it got. */
static void race(void)
{
    ino_t last = 0;

    start(flip);
    for (int i = 0, changes = 0; i < OPENS || changes < CHANGES; i++) {
        int fd = open((const char *)flipped, O_RDONLY);
        struct stat status;

        if (fd < 0 || fstat(fd, &status) < 0)
            err(2, "open");
        printf("%llu\n", (unsigned long long)status.st_ino);
        changes += status.st_ino != last;
        last = status.st_ino;
        close(fd);
    }
}

static void *idle(void *unused)
{
    (void)unused;
    for (;;)
        pause();
    return NULL;
}

/* The C library repeats the call in each thread. */
static void drop(void)
{
    for (int i = 0; i < THREADS; i++)
        start(idle);
    if (setuid(1234) < 0)
        err(2, "setuid");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } modes[] = {{"exit-together", exit_together},
                 {"leader-first", leader_first},
                 {"drop", drop},
                 {"exec", exec_in_thread},
                 {"race", race}};

    for (size_t i = 0; argc > 1 && i < sizeof modes / sizeof modes[0]; i++) {
        if (!strcmp(argv[1], modes[i].name)) {
            arguments = argv + 2;
            modes[i].run();
            return 0;
        }
    }
    errx(2, "usage: threads exit-together|leader-first|drop|exec|race");
}
