// Two kernels that touch each element once: bound by DRAM bandwidth.
//
// The kernels share no array and nothing is read twice, so no cache can help.
// Each thread moves 16 bytes an access, which fills the memory system with few
// instructions to simulate.
//
// Usage: stream [FLOATS_PER_ARRAY]

#include "harness.h"

constexpr int THREADS = 128;
constexpr float FACTOR = 3.0f;
constexpr int EVICT_FLOATS = 1 << 19;  // 2 MB, over twice a GTX480's L2

__global__ void scale(float4 *a, int quads) {
    int i = blockIdx.x * THREADS + threadIdx.x;
    if (i >= quads) return;
    float4 v = a[i];
    a[i] = make_float4(FACTOR * v.x, FACTOR * v.y, FACTOR * v.z, FACTOR * v.w);
}

__global__ void add(float4 *b, const float4 *c, int quads) {
    int i = blockIdx.x * THREADS + threadIdx.x;
    if (i >= quads) return;
    float4 u = b[i], v = c[i];
    b[i] = make_float4(u.x + v.x, u.y + v.y, u.z + v.z, u.w + v.w);
}

static float4 *upload(const std::vector<float> &host) {
    float4 *device;
    check(cudaMalloc(&device, host.size() * sizeof(float)));
    check(cudaMemcpy(device, host.data(), host.size() * sizeof(float), cudaMemcpyHostToDevice));
    return device;
}

static std::vector<float> download(const float4 *device, size_t n) {
    std::vector<float> host(n);
    check(cudaMemcpy(host.data(), device, n * sizeof(float), cudaMemcpyDeviceToHost));
    return host;
}

int main(int argc, char **argv) {
    long floats = size_argument(argc, argv, "FLOATS_PER_ARRAY", 65536, 16777216);
    int quads = (floats + 3) / 4;
    size_t n = 4 * quads;

    // Small whole numbers, so that the results are exact.
    std::vector<float> a(n), b(n), c(n);
    for (size_t i = 0; i < n; i++) {
        a[i] = i % 251 + 1;
        b[i] = i % 241;
        c[i] = i % 239 + 1;
    }

    float4 *d_a = upload(a), *d_b = upload(b), *d_c = upload(c);
    // A copy leaves its data in L2. One more pushes the inputs out, so that they come from DRAM.
    upload(std::vector<float>(EVICT_FLOATS));
    int blocks = (quads + THREADS - 1) / THREADS;
    scale<<<blocks, THREADS>>>(d_a, quads);
    add<<<blocks, THREADS>>>(d_b, d_c, quads);
    check(cudaDeviceSynchronize());  // waits for the simulator's statistics too, so our output follows them
    std::vector<float> scaled = download(d_a, n), sum = download(d_b, n);

    for (size_t i = 0; i < n; i++) {
        if (scaled[i] != FACTOR * a[i] || sum[i] != b[i] + c[i]) {
            printf("FAILED: element %zu is %g and %g, expected %g and %g\n",
                   i, scaled[i], sum[i], FACTOR * a[i], b[i] + c[i]);
            return 1;
        }
    }
    puts("PASSED");
    return 0;
}
