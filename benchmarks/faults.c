/* Preloaded into a process, it counts the calls that change files, and spoils one of them.
 *
 * FAULT_AT     which call, from 1
 * FAULT        "kill": SIGKILL, after half of a write. "full": ENOSPC from then on. "once": one EIO.
 * FAULT_LOG    a file that gets a line for each sync and each rename, in order
 * FAULT_COUNT  a file that gets the number of calls at exit
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static atomic_long calls;

/* Whether this call fails. A write passes what it would write, and any other call a null. */
static int fails(int needs_room, int file, const void *bytes, size_t count) {
    const char *at = getenv("FAULT_AT"), *fault = getenv("FAULT");
    long call = ++calls;
    if (!at || !fault || call < atol(at)) return 0;
    int is_full = !strcmp(fault, "full");
    if (call == atol(at) && bytes) syscall(SYS_write, file, bytes, count / 2);
    if (!strcmp(fault, "kill")) {
        kill(getpid(), SIGKILL);
        pause();
    }
    errno = is_full ? ENOSPC : EIO;
    return is_full ? needs_room : call == atol(at);
}

ssize_t write(int file, const void *bytes, size_t count) {
    struct stat its;
    int is_stored = file > 2 && !fstat(file, &its) && S_ISREG(its.st_mode);
    return is_stored && fails(1, file, bytes, count) ? -1 : syscall(SYS_write, file, bytes, count);
}

/* Files are created with openat2, which has no function of its own, or else with openat64. */
long syscall(long number, ...) {
    static long (*real)(long, ...);
    if (!real) real = dlsym(RTLD_NEXT, "syscall");
    long given[6];
    va_list rest;
    va_start(rest, number);
    for (int index = 0; index < 6; index++) given[index] = va_arg(rest, long);
    va_end(rest);
    if (number == SYS_openat2 && *(long *)given[2] & O_CREAT && fails(1, 0, NULL, 0)) return -1;
    return real(number, given[0], given[1], given[2], given[3], given[4], given[5]);
}

int openat64(int folder, const char *path, int flags, ...) {
    int mode = 0;
    if (flags & O_CREAT) {
        va_list rest;
        va_start(rest, flags);
        mode = va_arg(rest, int);
        va_end(rest);
        if (fails(1, 0, NULL, 0)) return -1;
    }
    return syscall(SYS_openat, folder, path, flags, mode);
}

/* Writes into `path` where an open file is, or the file `name` in an open folder. */
static char *locate(char path[4400], int file, const char *name) {
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = readlink(link, path, 4096);
    snprintf(path + (length > 0 ? length : 0), 300, name ? "/%s" : "%s", name ? name : "");
    return path;
}

/* It goes around the calls above, so it is not counted. */
static void note(const char *call, const char *path, const char *to) {
    const char *log = getenv("FAULT_LOG");
    if (!log) return;
    char line[9000];
    int file = syscall(SYS_openat, AT_FDCWD, log, O_WRONLY | O_APPEND | O_CREAT, 0644);
    syscall(SYS_write, file, line, snprintf(line, sizeof line, "%s\t%s\t%s\n", call, path, to));
    close(file);
}

int fsync(int file) {
    char path[4400];
    note("sync", locate(path, file, NULL), "");
    return fails(1, 0, NULL, 0) ? -1 : syscall(SYS_fsync, file);
}

int mkdir(const char *path, mode_t mode) {
    return fails(1, 0, NULL, 0) ? -1 : syscall(SYS_mkdirat, AT_FDCWD, path, mode);
}

int mkdirat(int folder, const char *name, mode_t mode) {
    return fails(1, 0, NULL, 0) ? -1 : syscall(SYS_mkdirat, folder, name, mode);
}

int renameat(int old_folder, const char *old, int new_folder, const char *new) {
    char from[4400], to[4400];
    note("rename", locate(from, old_folder, old), locate(to, new_folder, new));
    return fails(1, 0, NULL, 0) ? -1 : syscall(SYS_renameat2, old_folder, old, new_folder, new, 0);
}

int unlinkat(int folder, const char *name, int flags) {
    return fails(0, 0, NULL, 0) ? -1 : syscall(SYS_unlinkat, folder, name, flags);
}

__attribute__((destructor)) static void report(void) {
    const char *path = getenv("FAULT_COUNT");
    FILE *file = path ? fopen(path, "w") : NULL;
    if (file) {
        fprintf(file, "%ld", (long)calls);
        fclose(file);
    }
}
