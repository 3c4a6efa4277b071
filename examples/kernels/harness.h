// What the programs in this folder share.

#include <cstdio>
#include <cstdlib>
#include <vector>

inline void check(cudaError_t status) {
    if (status == cudaSuccess) return;
    printf("FAILED: %s\n", cudaGetErrorString(status));
    exit(1);
}

// Each program takes one optional argument: its size.
inline long size_argument(int argc, char **argv, const char *name, long usual, long most) {
    char *end = nullptr;
    long size = argc > 1 ? strtol(argv[1], &end, 10) : usual;
    if (argc > 2 || (end && *end) || size < 1 || size > most) {
        fprintf(stderr, "usage: %s [%s, 1 to %ld]\n", argv[0], name, most);
        exit(2);
    }
    return size;
}
