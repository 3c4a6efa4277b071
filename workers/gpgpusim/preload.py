"""The libraries that are loaded ahead of the simulator. None is part of a run's name."""

import ctypes.util
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

from warpsweep.workers.gpgpusim.log import DYNAMIC_SHARED_TEXT
from warpsweep.workers.job import HostError
from warpsweep.workers.text import cause_in

HOOKS_NAME = ".warpsweep-hooks.so"
NO_SHORTCUTS = "WARPSWEEP_NO_SHORTCUTS"
_FLAGS = ("-O", "-std=gnu11", "-shared", "-fPIC")

_HOOKS = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *find(const char *name) {
    return dlsym(RTLD_NEXT, name) ?: dlsym(dlopen("libcudart.so", RTLD_LAZY), name);
}
static void *original(const char *name) {
    void *found = find(name);
    if (!found) { printf("symbol lookup error: the simulator has no %s\n", name); exit(127); }
    return found;
}
#define NEXT(call) ({ static __typeof__(call) *next; next ? next : (next = original(__func__)); })

// The simulator forgets the dynamic shared memory that a launch asks for, so it is printed here.
typedef struct { unsigned x, y, z; } dim3;
#define REPORT(call) int call(dim3 grid, dim3 block, size_t bytes, void *stream) { \
    printf("\n" TEXT "%zu\n", bytes); \
    return NEXT(call)(grid, block, bytes, stream); \
}
REPORT(__cudaPushCallConfiguration)
REPORT(cudaConfigureCall)

#if defined __x86_64__ && (__GNUC__ > 4 || __clang__)  // The shortcuts rely on its layouts.
// People edit the simulator and swap its builds, so the loaded one must say that it is unedited.
static _Bool is_stock(void) {
    static _Atomic int answer = -1;
    if (answer < 0) {
        const char **build = getenv(NO_SHORTCUTS) ? NULL : find("g_gpgpusim_build_string");
        answer = build && !fnmatch("*-commit-667834c*_modified_0.0", *build, 0);
    }
    return answer;
}

// Calls on the default stream each wait for their end. The order of others hangs on the threads'
// timing, which is therefore left alone once the program makes a stream.
static _Atomic _Bool has_streams;
void _ZN14stream_manager10add_streamEP11CUstream_st(void *streams, void *stream) {
    if (is_stock() && !has_streams) { has_streams = 1; usleep(5000); }  // for the last nap to end
    NEXT(_ZN14stream_manager10add_streamEP11CUstream_st)(streams, stream);
}

// Between kernels its thread asks this without pause, and takes a core. Here it naps up to 1 ms.
static _Atomic unsigned long idle = 2;  // answers of "empty" in a row; the second follows the block
_Bool _ZN14stream_manager15empty_protectedEv(void *streams) {
    _Bool answer = NEXT(_ZN14stream_manager15empty_protectedEv)(streams);
    if (is_stock()) idle = answer ? idle + 1 : 0;
    if (idle > 100 && !has_streams) usleep(idle < 1100 ? idle - 100 : 1000);
    return answer;
}

// The program waits for this. If it went on while memory drains, two launches might become one.
_Bool _ZN14stream_manager5emptyEv(void *streams) {
    return NEXT(_ZN14stream_manager5emptyEv)(streams) && (idle >= 2 || has_streams);
}

// CACTI lists each candidate six times, under wire types that it ignores. Its switch asks for one.
// That is the same only for a search by energy and delay: the weighted one skips its second entry.
void _Z5solveP9uca_org_t(void *result) {
    enum { WIRE_TYPE = 38, ONE_WIRE_TYPE = 39, BY_ENERGY_AND_DELAY = 73 };  // words of its input
    int *in = is_stock() ? *(int **)original("g_ip") : NULL;
    _Bool once = in && in[BY_ENERGY_AND_DELAY] == 2 && !in[WIRE_TYPE] && !in[ONE_WIRE_TYPE];
    if (once) in[ONE_WIRE_TYPE] = 1;
    NEXT(_Z5solveP9uca_org_t)(result);
    if (once) in[ONE_WIRE_TYPE] = 0;
}

// The register banks' arbiter searches a whole matrix in every cycle, mostly with no read waiting.
// Its priority need not turn meanwhile: each bank has one request at most, so none compete.
typedef struct list { struct list *next, *previous; size_t size; } list;
typedef struct { unsigned banks, collectors; void *granted; list *waiting; } arbiter;
#define ALLOCATE_READS _ZN14opndcoll_rfu_t9arbiter_t14allocate_readsB5cxx11Ev
list *ALLOCATE_READS(list *reads, arbiter *self) {
    _Bool is_idle = is_stock();
    for (unsigned n = 0; is_idle && n < self->banks; n++) is_idle = !self->waiting[n].size;
    if (!is_idle) return NEXT(ALLOCATE_READS)(reads, self);
    *reads = (list){reads, reads, 0};
    return reads;
}
#endif
"""


def loads(library: str) -> bool:
    """The loader's complaint would land in ptxas's output, which the simulator then rejects."""
    tried = subprocess.run(["env", f"LD_PRELOAD={library}", "true"], capture_output=True)
    return not (tried.returncode or tried.stderr)


@functools.cache
def allocator() -> str | None:
    """The simulator allocates memory for every instruction, which mimalloc does faster."""
    return name if (name := ctypes.util.find_library("mimalloc")) and loads(name) else None


@functools.cache
def hooks() -> bytes:
    """The library, kept in memory alone, where nobody else can change it. A failure is not kept."""
    if not (compiler := shutil.which("cc") or shutil.which("gcc")):
        raise HostError("this host has none")
    texts = [f'-DTEXT="{DYNAMIC_SHARED_TEXT}"', f'-DNO_SHORTCUTS="{NO_SHORTCUTS}"']
    try:
        with tempfile.TemporaryDirectory() as folder:
            library = Path(folder, HOOKS_NAME)
            words = [compiler, *_FLAGS, *texts, "-xc", "-", "-ldl", "-o", str(library)]
            done = subprocess.run(words, input=_HOOKS.encode(), capture_output=True, timeout=60)
            if done.returncode:
                raise OSError(cause_in(done.stderr.decode(errors="replace")))
            return library.read_bytes()
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HostError(f"{compiler} fails here ({error})") from None
