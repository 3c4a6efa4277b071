# Builds the example programs into bin/ with your own CUDA compiler:
#
#     make NVCC=/usr/local/cuda-11.0/bin/nvcc
#
# Use the CUDA major version that the simulator was built with: it refuses any other.

NVCC ?= nvcc
# The simulator executes PTX, so the binary has to carry it.
ARCH ?= compute_50
NVCCFLAGS ?= -O2
BIN ?= bin

PROGRAMS := chase lookup matvec smooth stream unrolled

all: $(addprefix $(BIN)/,$(PROGRAMS))

# The simulator stands in for libcudart.so, and nvcc links that statically unless told not to.
$(BIN)/%: %.cu harness.h
	@mkdir -p $(BIN)
	$(NVCC) $(NVCCFLAGS) --cudart shared -gencode arch=$(ARCH),code=$(ARCH) -o $@ $<

clean:
	rm -f $(addprefix $(BIN)/,$(PROGRAMS))

.PHONY: all clean
