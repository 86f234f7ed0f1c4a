#include "daemon/compiler/sandbox.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#else
/* No architecture has this number, so every system call is refused and the compilation fails. */
#define ARCHITECTURE 0
#endif

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN_FOR(call, action)                                                                   \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1), BPF_STMT(BPF_RET | BPF_K, action)
#define ALLOW(call) RETURN_FOR(call, SECCOMP_RET_ALLOW)

enum status sandbox_enter(struct error *error)
{
    struct sock_filter rules[] = {
        LOAD(arch),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        LOAD(nr),
        ALLOW(brk),
        ALLOW(mmap),
        ALLOW(mremap),
        ALLOW(munmap),
        ALLOW(mprotect),
        ALLOW(madvise),
        ALLOW(write),
        ALLOW(pwrite64),
        ALLOW(close),
        ALLOW(clone),
        ALLOW(futex),
        ALLOW(set_robust_list),
        ALLOW(sched_yield),
        ALLOW(sched_getaffinity),
        ALLOW(getpid),
        ALLOW(gettid),
#ifdef SYS_rseq
        ALLOW(rseq),
#endif
#ifdef SYS_clone3
        /* ENOSYS makes the C library use clone instead. */
        RETURN_FOR(clone3, SECCOMP_RET_ERRNO | ENOSYS),
#endif
        ALLOW(rt_sigaction),
        ALLOW(rt_sigprocmask),
        ALLOW(rt_sigreturn),
        ALLOW(sigaltstack),
        ALLOW(clock_gettime),
        ALLOW(gettimeofday),
        ALLOW(times),
        ALLOW(getrusage),
        /* NVRTC does not check whether these two succeed, and would use uninitialised results. */
        ALLOW(getcwd),
        ALLOW(prlimit64),
        ALLOW(getrandom),
        ALLOW(sysinfo),
        ALLOW(exit),
        ALLOW(exit_group),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOENT),
    };
    const struct sock_fprog filter = {sizeof rules / sizeof rules[0], rules};

    if (chdir("/") < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
        return failure_errno(error, "the daemon cannot confine its compiler with seccomp");
    return STATUS_OK;
}
