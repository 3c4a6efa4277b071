"""The hooks, loaded ahead of a small library that has the simulator's names."""

import os
import platform
import shutil
import subprocess

import pytest

from warpsweep.workers.gpgpusim import preload

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("cc"), reason="it takes cc on x86-64"
)

STOCK = "gpgpu-sim_git-commit-667834cf_modified_0.0"
LIBRARY = """
#include <stdio.h>
int input[100] = {[73] = 2}, *g_ip = input;
_Bool has_work;
_Bool _ZN14stream_manager15empty_protectedEv(void *streams) { return !has_work; }
_Bool _ZN14stream_manager5emptyEv(void *streams) { return !has_work; }
void _ZN14stream_manager10add_streamEP11CUstream_st(void *streams, void *stream) {}
void _Z5solveP9uca_org_t(void *result) { printf("%d", g_ip[39]); }
void *_ZN14opndcoll_rfu_t9arbiter_t14allocate_readsB5cxx11Ev(long *reads, void *arbiter) {
    reads[2] = 7;
    return reads;
}
"""
PROGRAM = """
#include <stdio.h>
extern int *g_ip;
extern _Bool has_work;
#define POLL _ZN14stream_manager15empty_protectedEv
#define MAY_GO_ON _ZN14stream_manager5emptyEv
#define ADD_STREAM _ZN14stream_manager10add_streamEP11CUstream_st
#define SOLVE _Z5solveP9uca_org_t
_Bool POLL(void *), MAY_GO_ON(void *);
#define ALLOCATE _ZN14opndcoll_rfu_t9arbiter_t14allocate_readsB5cxx11Ev
void ADD_STREAM(void *, void *), SOLVE(void *), *ALLOCATE(long *, void *);
#define SAY(number) printf("%d", number)
int main(void) { BODY }
"""


@pytest.fixture
def output(tmp_path):
    def run(body, version=STOCK, **variables):
        (tmp_path / "hooks.so").write_bytes(preload.hooks())
        said = f'const char *g_gpgpusim_build_string = "{version}";' if version else ""
        (tmp_path / "sim.c").write_text(LIBRARY + said)
        (tmp_path / "main.c").write_text(PROGRAM.replace("BODY", body))
        build = "cc -shared -fPIC sim.c -o sim.so && cc main.c ./sim.so -o main"
        subprocess.run(build, shell=True, cwd=tmp_path, check=True)
        env = os.environ | variables | {"LD_PRELOAD": "./hooks.so"}
        return subprocess.check_output(["./main"], cwd=tmp_path, env=env, text=True)

    return run


def test_the_program_waits_until_a_kernel_has_drained_and_is_reported(output):
    steps = ["", "has_work = 1; POLL(0);", "has_work = 0;", "POLL(0);", "POLL(0);"]
    assert output("".join(f"{step} SAY(MAY_GO_ON(0));" for step in steps)) == "10001"


def test_a_program_with_streams_of_its_own_is_not_held_back(output):
    assert (
        output("ADD_STREAM(0, 0); has_work = 1; POLL(0); has_work = 0; SAY(MAY_GO_ON(0));") == "1"
    )


def test_the_napping_thread_still_sees_new_work(output):
    assert output("for (int n = 0; n < 150; n++) POLL(0); has_work = 1; SAY(POLL(0));") == "0"


@pytest.mark.parametrize(
    ("change", "forced"),
    [
        ("", "10"),
        ("g_ip[38] = 4;", "00"),  # another wire type
        ("g_ip[73] = 0;", "00"),  # the weighted search
    ],
)
def test_cacti_is_asked_for_one_wire_type(output, change, forced):
    assert output(f"{change} SOLVE(0); SAY(g_ip[39]);") == forced


ARBITRATE = """
    long reads[3] = {1, 1, 1}, waiting[2][3] = {0}, arbiter[] = {2, 0, (long)waiting};
    for (; waiting[1][2] < 2; waiting[1][2]++) ALLOCATE(reads, arbiter), SAY((int)reads[2]);
"""


def test_the_arbiter_is_asked_only_if_a_read_waits(output):
    assert output(ARBITRATE) == "07"


@pytest.mark.parametrize(
    ("build", "variables"),
    [
        (STOCK.replace("0.0", "1.0"), {}),
        (STOCK.replace("0.0", "0.2"), {}),  # the edits are staged
        (STOCK.replace("667834cf", "0123abcd"), {}),
        (None, {}),
        (STOCK, {preload.NO_SHORTCUTS: "1"}),
    ],
)
def test_only_an_unedited_simulator_takes_shortcuts(output, build, variables):
    steps = f"SOLVE(0); has_work = 1; POLL(0); has_work = 0; SAY(MAY_GO_ON(0)); {ARBITRATE}"
    assert output(steps, build, **variables) == "0177"
