// Sums randomly chosen rows of a small table: sensitive to the L1 data cache.
//
// The table is 16 KB and every core reads all of it, so the hit rate follows
// the share that fits in L1D. A random order makes that a gradual curve; a
// repeated scan would miss on every row until the whole table fitted.
//
// Usage: lookup [LOOKUPS_PER_WARP]

#include "harness.h"

constexpr int ROW_BITS = 7;
constexpr int ROWS = 1 << ROW_BITS;
constexpr int WARP = 32;    // one row is a word per lane: a 128-byte cache line
constexpr int BLOCKS = 15;  // one for each core of a GTX480
constexpr int THREADS = 256;

// Shared with the CPU check. The lanes of a warp pick the same rows, so their loads coalesce.
__host__ __device__ unsigned sum_rows(const unsigned *table, unsigned thread, int lookups) {
    const unsigned *column = table + thread % WARP;
    unsigned state = thread / WARP * 2654435761u;
    unsigned sum = 0;
    for (int i = 0; i < lookups; i++) {
        state = state * 1664525u + 1013904223u;
        sum += column[(state >> (32 - ROW_BITS)) * WARP];  // the high bits are the random ones
    }
    return sum;
}

__global__ void lookup(const unsigned *table, unsigned *sums, int lookups) {
    unsigned thread = blockIdx.x * THREADS + threadIdx.x;
    sums[thread] = sum_rows(table, thread, lookups);
}

int main(int argc, char **argv) {
    long lookups = size_argument(argc, argv, "LOOKUPS_PER_WARP", 64, 1000000);

    std::vector<unsigned> table(ROWS * WARP), sums(BLOCKS * THREADS);
    for (size_t i = 0; i < table.size(); i++) table[i] = i * i + 1;
    size_t table_bytes = table.size() * sizeof(unsigned);
    size_t sums_bytes = sums.size() * sizeof(unsigned);

    unsigned *d_table, *d_sums;
    check(cudaMalloc(&d_table, table_bytes));
    check(cudaMalloc(&d_sums, sums_bytes));
    check(cudaMemcpy(d_table, table.data(), table_bytes, cudaMemcpyHostToDevice));
    lookup<<<BLOCKS, THREADS>>>(d_table, d_sums, lookups);
    check(cudaDeviceSynchronize());  // waits for the simulator's statistics too, so our output follows them
    check(cudaMemcpy(sums.data(), d_sums, sums_bytes, cudaMemcpyDeviceToHost));

    for (unsigned i = 0; i < sums.size(); i++) {
        unsigned expected = sum_rows(table.data(), i, lookups);
        if (sums[i] != expected) {
            printf("FAILED: sum %u is %u, expected %u\n", i, sums[i], expected);
            return 1;
        }
    }
    puts("PASSED");
    return 0;
}
