// Smooths short periodic signals with a 1-2-1 filter: sensitive to shared memory.
//
// A block keeps its signal in 2 KB of shared memory and has only two warps,
// which mostly wait. The size of shared memory decides how many blocks a core
// holds at once, and so how much of that waiting overlaps.
//
// Usage: smooth [SIGNALS]

#include "harness.h"

constexpr int LENGTH = 512;  // 2 KB of int
constexpr int THREADS = 64;

// Shared with the CPU check.
__host__ __device__ int filter(const int *signal, unsigned i) {
    return signal[(i + LENGTH - 1) % LENGTH] + 2 * signal[i] + signal[(i + 1) % LENGTH];
}

// One block a signal. The copy in shared memory is what lets it work in place.
__global__ void smooth(int *signals) {
    __shared__ int copy[LENGTH];
    int *signal = signals + blockIdx.x * LENGTH;
    for (int i = 0; i < LENGTH; i += THREADS) copy[i + threadIdx.x] = signal[i + threadIdx.x];
    __syncthreads();
    for (int i = 0; i < LENGTH; i += THREADS) signal[i + threadIdx.x] = filter(copy, i + threadIdx.x);
}

int main(int argc, char **argv) {
    // By default, eight blocks for each of 15 cores.
    long signals = size_argument(argc, argv, "SIGNALS", 120, 65535);

    std::vector<int> input(signals * LENGTH), output(input.size());
    for (size_t i = 0; i < input.size(); i++) input[i] = i * i % 1009;
    size_t bytes = input.size() * sizeof(int);

    int *d_signals;
    check(cudaMalloc(&d_signals, bytes));
    check(cudaMemcpy(d_signals, input.data(), bytes, cudaMemcpyHostToDevice));
    smooth<<<signals, THREADS>>>(d_signals);
    check(cudaDeviceSynchronize());  // waits for the simulator's statistics too, so our output follows them
    check(cudaMemcpy(output.data(), d_signals, bytes, cudaMemcpyDeviceToHost));

    for (size_t i = 0; i < output.size(); i++) {
        int expected = filter(&input[i / LENGTH * LENGTH], i % LENGTH);
        if (output[i] != expected) {
            printf("FAILED: sample %zu is %d, expected %d\n", i, output[i], expected);
            return 1;
        }
    }
    puts("PASSED");
    return 0;
}
