# The everyday commands. CMake does the building; docs/testing.md describes the rest.

BUILD ?= build
PREFIX ?= /usr/local
PYTHON ?= python3
JOBS ?= $(shell nproc)
# Many tests only wait for a time limit to run out.
TEST_JOBS ?= $(shell expr $(JOBS) + 2)
CMAKE_OPTIONS ?=
PYTEST_OPTIONS ?=
PROGRAMS ?=
FUZZ ?= $(patsubst tests/fuzz/%.fuzz.c,%,$(wildcard tests/fuzz/*.fuzz.c))
FUZZ_SECONDS ?= 10
STRESS_SECONDS ?= 60
GPU_CLANG ?= clang-14
GPU_PTX ?= src/datatype/gpu_kernels.ptx
export PREFIX

# Packages are built against the headers and the C library of RHEL 8, which conda-forge has.
CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
MACHINE := $(shell uname -m)
FETCHED_SYSROOT = $(abspath $(BUILD))/rhel8/$(MACHINE)-conda-linux-gnu/sysroot
SYSROOT ?= $(if $(CONDA),$(FETCHED_SYSROOT))
SYSROOT_OPTIONS = -DCMAKE_TOOLCHAIN_FILE=cmake/sysroot.cmake -DCMAKE_SYSROOT=$(abspath $(SYSROOT)) --no-warn-unused-cli
PACKAGE_BUILD = $(BUILD)$(if $(SYSROOT),-rhel8)

VENV ?= $(BUILD)/venv
LINT_PACKAGES = ruff==0.17.8 mypy==2.5.0 mpi4py 'pytest>=8'
TEST_PACKAGES = 'pytest>=8' pytest-timeout 'pytest-xdist>=3.8' mpi4py
C_FILES = $(shell find src tools tests bench examples -name '*.[ch]')
LEGACY_FILES = $(wildcard src/abi/legacy/*.c)
AARCH64_OPTIONS = -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake -DDUNLIN_DROP_INS=OFF -DDUNLIN_FORTRAN=OFF \
	-DDUNLIN_UCX=OFF -DDUNLIN_OFI=OFF --no-warn-unused-cli
PYTEST = TEST_BUILD=$(BUILD) $(VENV)/bin/python -m pytest -q -n $(TEST_JOBS) --dist loadfile --no-loadscope-reorder
TIDY = clang-tidy --quiet --extra-arg=-w --extra-arg=-fno-caret-diagnostics

# The generator can be chosen only once for each build folder.
GENERATOR = $(if $(wildcard $(BUILD)/CMakeCache.txt),,$(if $(shell command -v ninja),-G Ninja))
CMAKE_BUILD = cmake --build $(BUILD) --parallel $(JOBS) --target
MAKEFLAGS += --no-print-directory

.PHONY: all configure core programs demo bench test test-long test-guest test-fabrics stress test-aarch64 lint format \
	fuzz fuzz-build aarch64-build package-build install package test-package gpu-kernels gpu-stand-in check-gpu clean
.NOTPARALLEL:

all: configure
	$(CMAKE_BUILD) product

configure:
	cmake -S . -B $(BUILD) $(GENERATOR) --log-level=WARNING -DDUNLIN_TESTS=ON $(CMAKE_OPTIONS)

core: configure
	$(CMAKE_BUILD) mpi_abi mpicc mpiexec

programs: configure
	$(CMAKE_BUILD) all

demo: core
	$(BUILD)/bin/mpicc -O2 examples/heat.c -o $(BUILD)/heat -lm
	$(BUILD)/bin/mpiexec -n 4 $(BUILD)/heat

bench: core
	$(BUILD)/bin/mpicc -O2 -pthread bench/bench.c -o $(BUILD)/bench
ifeq ($(RANKS)$(CASES),)
	$(PYTHON) bench/report.py $(BUILD) $(SECTIONS) $(BENCH_OPTIONS)
else
	$(BUILD)/bin/mpiexec -n $(or $(RANKS),2) $(BUILD)/bench $(CASES)
endif

test: programs $(VENV)/test-packages
	$(PYTEST) $(PYTEST_OPTIONS)

test-long: programs $(VENV)/test-packages
	$(PYTEST) --long -m long $(PYTEST_OPTIONS)

test-guest: programs $(VENV)/test-packages
	$(PYTEST) --guest $(PYTEST_OPTIONS)

ON_FABRICS = $(addprefix tests/,p2p coll rma dynamic fault)

# Guests take a core each, so their tests run one at a time.
test-fabrics: programs $(VENV)/test-packages
	$(PYTEST) -m program --ucx $(PYTEST_OPTIONS)
	$(PYTEST) -m program --ofi $(PYTEST_OPTIONS)
	$(PYTEST) -n 0 -m program --verbs --ucx $(ON_FABRICS) $(PYTEST_OPTIONS)
	$(PYTEST) -n 0 -m program --verbs --ofi $(ON_FABRICS) $(PYTEST_OPTIONS)
	TEST_KILLS=2 $(PYTEST) -n 0 --guest --long -m long $(PYTEST_OPTIONS)

stress: configure $(VENV)/test-packages
	$(CMAKE_BUILD) mpi_abi mpiexec dunlin stress_stress
	TEST_BUILD=$(BUILD) PYTHONPATH=tests/support $(VENV)/bin/python tests/stress/drive.py $(STRESS_JOBS) \
		--seconds=$(STRESS_SECONDS) $(STRESS_ROUNDS:%=--rounds=%) $(TEST_SEED:%=--seed=%)

aarch64-build:
	$(MAKE) configure BUILD=$(BUILD)-aarch64 CMAKE_OPTIONS='$(CMAKE_OPTIONS) $(AARCH64_OPTIONS)'
	cmake --build $(BUILD)-aarch64 --parallel $(JOBS) --target $(or $(subst /,_,$(PROGRAMS)),all)

test-aarch64: configure aarch64-build $(VENV)/test-packages
	$(CMAKE_BUILD) mpiexec
	TEST_BUILD=$(BUILD)-aarch64 TEST_MPIEXEC=$(BUILD)/bin/mpiexec $(VENV)/bin/python -m pytest -q -n $(JOBS) \
		-m program $(PROGRAMS:%=tests/%.c) $(PYTEST_OPTIONS)

lint: configure $(VENV)/lint-packages
	@clang-format --dry-run -Werror $(C_FILES) src/datatype/gpu_kernels.cu
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	@printf '%s\n' $(filter-out %.h $(LEGACY_FILES),$(C_FILES)) | xargs -P $(JOBS) -n 8 $(TIDY) -p $(BUILD)
	@$(TIDY) $(LEGACY_FILES) -- -D_GNU_SOURCE -DABI_IS_MPICH -Isrc -I$(BUILD)/generated-mpich

gpu-stand-in: configure
	$(CMAKE_BUILD) gpu-stand-in

# A machine with a GPU often has no network, so this installs nothing. The benchmark runs even if a test fails.
IS_STAND_IN = $(filter stand-in,$(TEST_GPU))
GPU_PYTHON = $(if $(wildcard $(VENV)/test-packages),$(VENV)/bin/python,$(PYTHON))
GPU_PARALLEL = $(if $(shell $(GPU_PYTHON) -c 'import xdist' 2>&1),,-n 4 --dist loadfile)
GPU_DRIVER = $(if $(IS_STAND_IN),LD_LIBRARY_PATH=$(abspath $(BUILD))/gpu-stand-in)

check-gpu:
	$(if $(IS_STAND_IN),,@$(GPU_PYTHON) tests/gpu/find_gpu.py)
	$(MAKE) configure
	$(CMAKE_BUILD) product gpu_tests
	-$(GPU_DRIVER) $(BUILD)/bin/dunlin doctor
	TEST_GPU=$(or $(IS_STAND_IN),real) TEST_BUILD=$(BUILD) $(GPU_PYTHON) -m pytest -q $(GPU_PARALLEL) tests/gpu \
		$(PYTEST_OPTIONS); status=$$?; \
		$(GPU_DRIVER) $(GPU_PYTHON) -B bench/gpu_report.py $(BUILD) $(if $(IS_STAND_IN),--trial) && exit $$status

gpu-kernels:
	$(GPU_CLANG) -x cuda --cuda-device-only --cuda-gpu-arch=sm_50 -nocudainc -nocudalib -O2 -ffp-contract=off \
		-Wall -Wextra -Werror -Wno-c99-designator -Wno-unknown-cuda-version -Isrc -S src/datatype/gpu_kernels.cu -o $(GPU_PTX)

format: $(VENV)/lint-packages
	@clang-format -i $(C_FILES) src/datatype/gpu_kernels.cu
	$(VENV)/bin/ruff format

fuzz: fuzz-build
	printf '%s\n' $(FUZZ) | xargs -P $(JOBS) -n 1 tests/fuzz/run $(BUILD)-fuzz $(FUZZ_SECONDS)

fuzz-build:
	$(MAKE) configure BUILD=$(BUILD)-fuzz \
		CMAKE_OPTIONS='-DCMAKE_C_COMPILER=clang -DDUNLIN_SANITIZE=fuzzer-no-link,address,undefined'
	cmake --build $(BUILD)-fuzz --parallel $(JOBS) --target fuzzers

install: all
	cmake --install $(BUILD) --prefix "$$PREFIX"

package-build: $(SYSROOT)
	$(MAKE) all BUILD=$(PACKAGE_BUILD) CMAKE_OPTIONS='$(CMAKE_OPTIONS) $(if $(SYSROOT),$(SYSROOT_OPTIONS))'

package: package-build $(VENV)/wheel-packages
	rm -rf $(BUILD)/packages
	packaging/make-packages $(PACKAGE_BUILD) $(BUILD)/packages
	PATH="$(abspath $(VENV))/bin:$$PATH" packaging/make-wheel $(PACKAGE_BUILD) $(BUILD)/packages
	@[ -n "$(SYSROOT)" ] || echo "These packages need this machine's glibc. Ones for RHEL 8 need micromamba or SYSROOT." >&2

test-package: package $(VENV)/test-packages
	TEST_BUILD=$(PACKAGE_BUILD) TEST_PACKAGE_FOLDER=$(BUILD)/packages $(VENV)/bin/python -m pytest -q --package \
		$(PYTEST_OPTIONS)

$(FETCHED_SYSROOT):
	$(CONDA) create -q -y -p $(abspath $(BUILD))/rhel8 --override-channels -c conda-forge \
		sysroot_linux-$(MACHINE:x86_64=64)=2.28

clean:
	rm -rf $(BUILD) $(BUILD)-fuzz $(BUILD)-aarch64 $(BUILD)-rhel8

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV) || { rm -f $@; exit 1; }

$(VENV)/test-packages: Makefile | $(VENV)/pyvenv.cfg
	$(VENV)/bin/python -m pip install -q $(TEST_PACKAGES) && touch $@

$(VENV)/wheel-packages: Makefile | $(VENV)/pyvenv.cfg
	$(VENV)/bin/python -m pip install -q 'pip>=23' 'auditwheel>=6.2' patchelf && touch $@

$(VENV)/lint-packages: Makefile | $(VENV)/pyvenv.cfg
	$(VENV)/bin/python -m pip install -q $(LINT_PACKAGES) && touch $@
