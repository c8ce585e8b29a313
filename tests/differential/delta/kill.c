/* With LD_PRELOAD, kills a process just before its step number KILL_AT. A step is a sync, a rename,
   a removal, or a request that changes a bucket. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

static atomic_int steps;

static int changes_bucket(const void *bytes, size_t length) {
    return length > 4 && (!memcmp(bytes, "PUT ", 4) || !memcmp(bytes, "POST", 4) || !memcmp(bytes, "DELE", 4));
}

#define STEP(type, name, parameters, arguments, counts)                                                 \
    type name parameters {                                                                              \
        if ((counts) && steps++ == atoi(getenv("KILL_AT"))) raise(SIGKILL);                             \
        return ((type(*) parameters)dlsym(RTLD_NEXT, #name)) arguments;                                 \
    }

STEP(int, fsync, (int file), (file), 1)
STEP(int, fdatasync, (int file), (file), 1)
STEP(int, rename, (const char *from, const char *to), (from, to), 1)
STEP(int, unlink, (const char *path), (path), 1)
STEP(ssize_t, writev, (int file, const struct iovec *parts, int count), (file, parts, count),
     count > 0 && changes_bucket(parts->iov_base, parts->iov_len))
STEP(ssize_t, send, (int file, const void *bytes, size_t length, int flags), (file, bytes, length, flags),
     changes_bucket(bytes, length))
