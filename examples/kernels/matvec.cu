// Multiplies one matrix by several vectors in turn: sensitive to the L2 cache.
//
// The default matrix is 512 KB: too large for the L1 caches, and in the middle
// of an L2 swept from 12 x 16 KB to 12 x 80 KB. Each launch reads all of it,
// from L2 if it stayed there and from DRAM if not.
//
// Usage: matvec [ROWS]

#include "harness.h"

constexpr int VECTORS = 3;
constexpr int GROUPS = 8;  // of four columns: 16-byte loads move many bytes in few instructions
constexpr int COLUMNS = 4 * GROUPS;
constexpr int THREADS = 128;

// One thread a row. Each group of columns is stored whole, so a warp's loads coalesce.
__global__ void matvec(const int4 *matrix, const int4 *x, int *y, int rows) {
    int row = blockIdx.x * THREADS + threadIdx.x;
    if (row >= rows) return;
    int sum = 0;
    for (int group = 0; group < GROUPS; group++) {
        int4 a = matrix[group * rows + row], b = x[group];
        sum += a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w;
    }
    y[row] = sum;
}

int main(int argc, char **argv) {
    long rows = size_argument(argc, argv, "ROWS", 4096, 1000000);

    std::vector<int> matrix(rows * COLUMNS), x(VECTORS * COLUMNS), y(VECTORS * rows);
    for (size_t i = 0; i < matrix.size(); i++) matrix[i] = i % 251;
    for (size_t i = 0; i < x.size(); i++) x[i] = i + 1;

    int4 *d_matrix, *d_x;
    int *d_y;
    check(cudaMalloc(&d_matrix, matrix.size() * sizeof(int)));
    check(cudaMalloc(&d_x, x.size() * sizeof(int)));
    check(cudaMalloc(&d_y, y.size() * sizeof(int)));
    check(cudaMemcpy(d_matrix, matrix.data(), matrix.size() * sizeof(int), cudaMemcpyHostToDevice));
    check(cudaMemcpy(d_x, x.data(), x.size() * sizeof(int), cudaMemcpyHostToDevice));
    int blocks = (rows + THREADS - 1) / THREADS;
    for (int v = 0; v < VECTORS; v++)
        matvec<<<blocks, THREADS>>>(d_matrix, d_x + v * GROUPS, d_y + v * rows, rows);
    check(cudaDeviceSynchronize());  // waits for the simulator's statistics too, so our output follows them
    check(cudaMemcpy(y.data(), d_y, y.size() * sizeof(int), cudaMemcpyDeviceToHost));

    for (int v = 0; v < VECTORS; v++) {
        for (int row = 0; row < rows; row++) {
            int expected = 0;
            for (int c = 0; c < COLUMNS; c++)
                expected += matrix[(c / 4 * rows + row) * 4 + c % 4] * x[v * COLUMNS + c];
            if (y[v * rows + row] != expected) {
                printf("FAILED: row %d of product %d is %d, expected %d\n",
                       row, v, y[v * rows + row], expected);
                return 1;
            }
        }
    }
    puts("PASSED");
    return 0;
}
