// Hashes with three unrolled loops of different lengths: bound by the instruction cache.
//
// The loops hold about 1.5, 3 and 6 KB of code, so each doubling of L1I keeps one more of
// them from being fetched again on every pass. Few warps run, and so none hides the misses.
//
// Usage: unrolled [PASSES]

#include "harness.h"

constexpr int BLOCKS = 30;
constexpr int THREADS = 8;

template <int ROUNDS>
__host__ __device__ unsigned mix(unsigned state, int passes) {
    unsigned other = ~state;  // a second chain, so that the arithmetic is not all waiting
#pragma unroll 1
    for (int pass = 0; pass < passes; pass++) {
#pragma unroll
        for (unsigned round = 0; round < ROUNDS; round++) {
            state = (state ^ other) + 0x9e3779b9u * (round + 1);
            other = other * 5 + state;
        }
    }
    return state ^ other;
}

// Shared with the CPU check.
__host__ __device__ unsigned hash(unsigned thread, int passes) {
    return mix<256>(mix<128>(mix<64>(thread, passes), passes), passes);
}

__global__ void unrolled(unsigned *results, int passes) {
    unsigned thread = blockIdx.x * THREADS + threadIdx.x;
    results[thread] = hash(thread, passes);
}

int main(int argc, char **argv) {
    long passes = size_argument(argc, argv, "PASSES", 4, 1000000);

    std::vector<unsigned> results(BLOCKS * THREADS);
    size_t bytes = results.size() * sizeof(unsigned);
    unsigned *d_results;
    check(cudaMalloc(&d_results, bytes));
    unrolled<<<BLOCKS, THREADS>>>(d_results, passes);
    check(cudaDeviceSynchronize());
    check(cudaMemcpy(results.data(), d_results, bytes, cudaMemcpyDeviceToHost));

    for (unsigned i = 0; i < results.size(); i++) {
        unsigned expected = hash(i, passes);
        if (results[i] != expected) {
            printf("FAILED: result %u is %u, expected %u\n", i, results[i], expected);
            return 1;
        }
    }
    puts("PASSED");
    return 0;
}
