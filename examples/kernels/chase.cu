// Follows a chain through a table in constant memory: bound by the constant cache.
//
// The table is 12 KB, and each step's address comes from the step before, so a warp waits
// out every miss. The lanes of a warp read one word, as constant memory is meant to be used.
//
// Usage: chase [STEPS]

#include "harness.h"

constexpr int WORDS = 3072;
constexpr int WARP = 32;
constexpr int BLOCKS = 60;
constexpr int THREADS = 32;

__constant__ unsigned d_table[WORDS];

// Shared with the CPU check.
__host__ __device__ unsigned follow(const unsigned *table, unsigned thread, int steps) {
    unsigned state = thread / WARP * 2654435761u;
    for (int i = 0; i < steps; i++) state = state * 1664525u + table[(state >> 16) * WORDS >> 16];
    return state + thread;
}

__global__ void chase(unsigned *results, int steps) {
    unsigned thread = blockIdx.x * THREADS + threadIdx.x;
    results[thread] = follow(d_table, thread, steps);
}

int main(int argc, char **argv) {
    long steps = size_argument(argc, argv, "STEPS", 96, 1000000);

    std::vector<unsigned> table(WORDS);
    for (unsigned i = 0; i < WORDS; i++) table[i] = (i + 1) * 2246822519u;
    check(cudaMemcpyToSymbol(d_table, table.data(), WORDS * sizeof(unsigned)));

    std::vector<unsigned> results(BLOCKS * THREADS);
    size_t bytes = results.size() * sizeof(unsigned);
    unsigned *d_results;
    check(cudaMalloc(&d_results, bytes));
    chase<<<BLOCKS, THREADS>>>(d_results, steps);
    check(cudaDeviceSynchronize());
    check(cudaMemcpy(results.data(), d_results, bytes, cudaMemcpyDeviceToHost));

    for (unsigned i = 0; i < results.size(); i++) {
        unsigned expected = follow(table.data(), i, steps);
        if (results[i] != expected) {
            printf("FAILED: result %u is %u, expected %u\n", i, results[i], expected);
            return 1;
        }
    }
    puts("PASSED");
    return 0;
}
